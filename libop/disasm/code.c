// SPDX-License-Identifier: GPL-2.0-or-later
#include "libop/disasm/code.h"

#include <inttypes.h>

#include "libop/disasm/disassembler.h"

#define ARM_CONDITION_ALWAYS 0xe
#define WORDS_TO_JUDGE 16

void op_listing_deinit(struct op_listing *listing)
{
	op_vector_deinit(&listing->instructions);
	op_arena_deinit(&listing->texts);
	*listing = (struct op_listing){ 0 };
}

const unsigned char *op_image_code(const struct op_image *image, uint64_t offset, uint64_t size)
{
	const struct op_region *region = op_layout_at_offset(&image->layout, offset);

	if (!region || !region->bytes || size > op_region_left(region, offset))
		return NULL;
	return region->bytes + (offset - region->place.offset);
}

struct op_error *op_disassembly_add(const struct op_disassembly *job, uint64_t address,
				    const struct op_buffer *text)
{
	OP_TRY(op_buffer_check(text));

	const char *copy = op_arena_strdup(&job->listing->texts, op_buffer_text(text));

	if (!copy)
		return op_error_no_memory();
	return op_vector_push(
		&job->listing->instructions,
		(struct op_instruction){ op_region_offset(job->region, address), address, copy });
}

static const char *find_name(const struct op_disassembly *job, uint64_t address, uint64_t *distance)
{
	struct op_symbols *symbols = op_image_symbols(job->image);
	const struct op_layout *layout = &job->image->layout;
	const struct op_region *region = op_layout_at_address(layout, job->region->name, address);
	struct op_symbol symbol;

	/* In a module, an address means nothing outside its own section. */
	if (!symbols || (!region && job->image->elf->header.e_type == ET_REL))
		return NULL;
	if (!region)
		region = op_layout_at_address(layout, NULL, address);
	if (region && op_symbols_find(symbols, op_region_offset(region, address), &symbol)) {
		*distance = op_region_offset(region, address) - symbol.offset;
		return symbol.name;
	}

	const struct op_span *variable =
		region ? NULL : op_spans_find(&symbols->variables, address);

	if (!variable)
		return NULL;
	*distance = address - variable->start;
	return symbols->names.bytes + variable->item;
}

bool op_disassembly_name_address(const struct op_disassembly *job, uint64_t address,
				 struct op_buffer *text)
{
	uint64_t distance;
	const char *name = find_name(job, address, &distance);

	if (!name)
		return false;
	op_buffer_printf(text, "%" PRIx64 " <", address);
	op_demangle(text, name, job->options->demangling);
	if (distance)
		op_buffer_printf(text, "+0x%" PRIx64, distance);
	op_buffer_append_text(text, ">");
	return true;
}

/*
 * Stripped code has no mapping symbols. Most ARM instructions have the condition "always" in their
 * top four bits, and few pairs of Thumb instructions look as if they did.
 */
static enum op_content guess_instruction_set(const struct op_disassembly *job)
{
	size_t count = (size_t)OP_MIN(job->size / 4, WORDS_TO_JUDGE);
	const unsigned char *bytes = op_image_code(job->image, job->offset, job->size);
	size_t unconditional = 0;

	for (size_t i = 0; i < count; i++)
		unconditional += bytes[4 * i + 3] >> 4 == ARM_CONDITION_ALWAYS;
	return job->offset % 4 || 2 * unconditional <= count ? OP_CONTENT_THUMB : OP_CONTENT_ARM;
}

enum op_content op_disassembly_content(const struct op_disassembly *job, uint64_t offset)
{
	const struct op_arch *arch = job->image->elf->arch;

	if (!arch->has_data_in_code)
		return 0;

	struct op_symbols *symbols = op_image_symbols(job->image);
	size_t count = symbols ? op_vector_count_up_to(&symbols->marks, offset) : 0;
	struct op_symbol function;

	/* An exported function's instruction set says nothing of the unnamed code behind it. */
	if (count && (!op_symbols_find(symbols, offset, &function) || !function.synthetic ||
		      symbols->marks.items[count - 1].offset >= function.offset))
		return symbols->marks.items[count - 1].content;
	return arch->has_thumb ? guess_instruction_set(job) : OP_CONTENT_AARCH64;
}

struct op_error *op_image_disassemble(struct op_image *image, uint64_t offset, uint64_t size,
				      const struct op_listing_options *options,
				      struct op_listing *listing)
{
	const struct op_region *region = op_layout_at_offset(&image->layout, offset);

	op_listing_deinit(listing);
	if (!region || !region->bytes)
		return op_error_create(OP_ERROR_NOT_FOUND, "%s holds no code at offset 0x%" PRIx64,
				       image->elf->path, offset);
	listing->section = op_arena_strdup(&listing->texts, region->name);
	if (!listing->section)
		return op_error_no_memory();

	struct op_disassembly job = { image,   region,
				      offset,  OP_MIN(size, op_region_left(region, offset)),
				      options, listing };

	if (!options->objdump_words || !options->objdump_words[0]) {
		struct op_error *error = op_disassemble_in_process(&job);

		if (!error || error->kind != OP_ERROR_UNSUPPORTED)
			return error;
		op_error_destroy(error);
	}
	return op_disassemble_by_objdump(&job);
}
