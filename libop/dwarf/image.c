// SPDX-License-Identifier: GPL-2.0-or-later
#include "libop/dwarf/image.h"

#include "libop/dwarf/units.h"
#include "libop/symbols/symbol_table.h"

#define MAX_PACKED_MODULE_SIZE (128 << 20)

static struct op_error *open_elf(const struct op_image_source *source, struct op_elf **elf)
{
	OP_AUTO_BUFFER struct op_buffer packed = { 0 };
	char piece[1 << 14];
	ssize_t got = pread(source->fd, piece, sizeof(piece), 0);

	if (source->origin != OP_ORIGIN_MODULE || got < 0 || !op_is_xz(piece, (size_t)got))
		return op_elf_open(source->fd, source->search.path, source->embedded_offset, elf);
	while (got > 0 && packed.size < MAX_PACKED_MODULE_SIZE && !packed.failed) {
		op_buffer_append(&packed, piece, (size_t)got);
		got = pread(source->fd, piece, sizeof(piece), (off_t)packed.size);
	}
	OP_TRY(op_buffer_check(&packed));
	return op_elf_open_copy(packed.bytes, packed.size, source->search.path, elf);
}

static struct op_error *check_identity(const struct op_image *image, const char *wanted)
{
	struct op_identity actual;

	if (!wanted || !*wanted)
		return NULL;
	OP_TRY(op_identity_read(image->elf->fd, image->elf->path, 0, &actual));
	if (!strcmp(actual.text, wanted))
		return NULL;
	return op_error_create(OP_ERROR_INVALID,
			       "%s is another build (%s) than the one that was profiled (%s)",
			       image->elf->path, actual.text, wanted);
}

static struct op_error *note_stext(void *address, const struct op_raw_symbol *symbol)
{
	if (!strcmp(symbol->name, "_stext"))
		*(uint64_t *)address = symbol->address;
	return NULL;
}

static struct op_error *lay_out_kernel(struct op_image *image)
{
	uint64_t stext = UINT64_MAX;

	OP_TRY(op_symbol_reader_run(image->elf, note_stext, &stext));
	if (stext == UINT64_MAX && op_image_debug_file(image))
		OP_TRY(op_symbol_reader_run(image->debug, note_stext, &stext));
	if (stext == UINT64_MAX)
		return op_error_create(OP_ERROR_INVALID,
				       "%s has no symbol _stext; name an unstripped vmlinux",
				       image->elf->path);
	return op_layout_of_kernel(&image->layout, image->elf, stext);
}

static struct op_error *lay_out(struct op_image *image, const struct op_image_source *source)
{
	if (source->origin == OP_ORIGIN_KERNEL)
		return lay_out_kernel(image);
	if (source->origin == OP_ORIGIN_MODULE) {
		if (image->elf->header.e_type != ET_REL)
			return op_error_create(OP_ERROR_INVALID, "%s is not a kernel module",
					       source->search.path);
		return op_layout_of_module(&image->layout, image->elf);
	}
	return op_layout_of_file(&image->layout, image->elf, source->segments,
				 source->segment_count);
}

struct op_error *op_image_open(const struct op_image_source *source, struct op_image **image)
{
	OP_AUTO(op_image_destroy) struct op_image *opened = calloc(1, sizeof(*opened));

	if (!opened)
		return op_error_no_memory();
	opened->search = source->search;
	opened->search.warning = &opened->warning;
	opened->objdump_input = -1;
	OP_TRY(open_elf(source, &opened->elf));
	OP_TRY(check_identity(opened, source->identity));
	OP_TRY(lay_out(opened, source));
	*image = op_steal(opened);
	return NULL;
}

void op_image_destroy(struct op_image *image)
{
	if (!image)
		return;
	op_units_destroy(image->units);
	op_symbols_destroy(image->symbols);
	op_elf_destroy(image->debug);
	op_layout_deinit(&image->layout);
	op_elf_destroy(image->elf);
	op_close(&image->objdump_input);
	op_error_destroy(image->warning.first);
	free(image);
}

struct op_elf *op_image_debug_file(struct op_image *image)
{
	if (!image->tried_debug && !op_elf_has_dwarf(image->elf))
		image->debug = op_debug_file_find(&image->search, image->elf);
	image->tried_debug = true;
	return image->debug;
}

bool op_image_has_debug_info(struct op_image *image)
{
	return op_image_debug_file(image) || op_elf_has_dwarf(image->elf);
}

struct op_symbols *op_image_symbols(struct op_image *image)
{
	if (!image->tried_symbols)
		op_warning_check(&image->warning,
				 op_symbols_build(image->elf, op_image_debug_file(image),
						  &image->layout, true, &image->warning,
						  &image->symbols));
	image->tried_symbols = true;
	return image->symbols;
}
