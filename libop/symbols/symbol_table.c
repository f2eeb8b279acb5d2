// SPDX-License-Identifier: GPL-2.0-or-later
/*
 * Builds the table in order of trust: symbols with a size, symbols without one, PLT stubs, and
 * last the unwind tables' bounds. Each step only fills what the earlier ones left open.
 */
#include "libop/symbols/symbol_table.h"

#include <ctype.h>

#include "libop/base/file.h"
#include "libop/base/text.h"

#define VERSION_CHARACTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_."
#define SYNTHETIC UINT32_MAX

struct candidate {
	uint64_t offset;
	uint64_t size;
	uint32_t name;
	/* Among aliases, the one of lowest rank gives the name. */
	uint32_t rank;
	bool dynamic;
};

struct builder {
	const struct op_elf *image;
	const struct op_layout *layout;
	bool for_disassembly;
	struct op_symbols *table;
	OP_VECTOR(struct candidate) candidates;
	/* True if the file is not stripped, or has a debug file. */
	bool has_local_symbols;
	op_bounds bounds;
};

static void builder_deinit(struct builder *builder)
{
	op_symbols_destroy(builder->table);
	op_vector_deinit(&builder->candidates);
	op_vector_deinit(&builder->bounds);
}

/* Where "@VERSION" or "@@VERSION" starts, or else the name's end. */
static const char *find_version(const char *name)
{
	const char *at = strchrnul(name, '@');

	if (!*at)
		return at;

	const char *version = at + strspn(at, "@");

	if (at == name || version[strspn(version, VERSION_CHARACTERS)] ||
	    !isupper((unsigned char)*version))
		return at + strlen(at);
	return at;
}

/* People know the name that they call: exported, current, with the fewest underscores, short. */
static uint32_t rank_name(const struct op_raw_symbol *symbol, const char *name)
{
	uint32_t underscores = 0;

	while (underscores < 7 && name[underscores] == '_')
		underscores++;
	return (uint32_t)!symbol->indirect << 31 | (uint32_t)!symbol->function << 30 |
	       (uint32_t)symbol->local << 29 | underscores << 26 |
	       (uint32_t)symbol->superseded << 25 | (uint32_t)symbol->weak << 24 |
	       (uint32_t)strnlen(name, 0xffffff);
}

static struct op_error *add_mark(struct builder *builder, uint64_t offset, enum op_content content)
{
	if (!builder->for_disassembly)
		return NULL;
	return op_vector_push(&builder->table->marks, (struct op_mark){ offset, content });
}

/* Finds the region and address of the symbol's code, through its descriptor if it has one. */
static const struct op_region *locate(const struct builder *builder,
				      const struct op_raw_symbol *symbol, uint64_t *address)
{
	const struct op_elf *image = builder->image;
	const struct op_layout *layout = builder->layout;
	const char *descriptors = image->arch->descriptor_section;
	const struct op_region *region;

	*address = symbol->address;
	if (image->arch->has_thumb && symbol->function)
		*address &= ~UINT64_C(1);
	if (descriptors && !strcmp(symbol->section, descriptors)) {
		struct op_cursor descriptor = op_elf_loaded(image, *address);

		*address = op_cursor_u64(&descriptor);
		return descriptor.failed ? NULL : op_layout_at_address(layout, NULL, *address);
	}
	if (!symbol->in_code)
		return NULL;
	region = op_layout_at_address(layout, symbol->section, *address);
	/* An image without section headers can still have a debug file with them. */
	return region || image->header.e_shoff ? region :
						 op_layout_at_address(layout, NULL, *address);
}

/* Stores `length` bytes of the text and the suffix. check_names() reports a failure. */
static uint32_t add_name(struct op_symbols *table, const char *text, size_t length,
			 const char *suffix)
{
	size_t name = table->names.size;

	op_buffer_append(&table->names, text, length);
	op_buffer_append_string(&table->names, suffix);
	return (uint32_t)name;
}

static struct op_error *check_names(const struct op_symbols *table)
{
	if (table->names.size >= SYNTHETIC)
		return op_error_create(OP_ERROR_INVALID, "its symbols' names take more than 4 GB");
	return op_buffer_check(&table->names);
}

static struct op_error *add_variable(struct builder *builder, const struct op_raw_symbol *symbol)
{
	if (!builder->for_disassembly || !symbol->object)
		return NULL;
	return op_spans_add(&builder->table->variables, symbol->address, symbol->size,
			    add_name(builder->table, symbol->name, strlen(symbol->name), ""));
}

static struct op_error *add_candidate(void *context, const struct op_raw_symbol *symbol)
{
	struct builder *builder = context;
	const struct op_arch *arch = builder->image->arch;
	const char *name = symbol->name;
	uint64_t address;
	const struct op_region *region = locate(builder, symbol, &address);

	if (!region || symbol->object)
		return add_variable(builder, symbol);

	uint64_t offset = op_region_offset(region, address);

	if (arch->is_mapping_symbol && arch->is_mapping_symbol(name))
		return add_mark(builder, offset, (enum op_content)name[1]);
	if (op_text_after(name, ".L"))
		return NULL;
	if (arch->has_thumb && symbol->function)
		OP_TRY(add_mark(builder, offset,
				symbol->address & 1 ? OP_CONTENT_THUMB : OP_CONTENT_ARM));

	/* The name is kept as people know it, without a linker's prefix or a version. */
	bool is_stub = false;

	if (arch->skip_symbol_prefix)
		name = arch->skip_symbol_prefix(name, &is_stub);

	uint32_t kept = add_name(builder->table, name, (size_t)(find_version(name) - name),
				 is_stub ? "@plt" : "");

	builder->has_local_symbols |= symbol->local && symbol->function && !symbol->dynamic;
	OP_TRY(check_names(builder->table));
	return op_vector_push(&builder->candidates,
			      (struct candidate){
				      .offset = offset,
				      .size = OP_MIN(symbol->size, op_region_left(region, offset)),
				      .name = kept,
				      .rank = rank_name(symbol, builder->table->names.bytes + kept),
				      .dynamic = symbol->dynamic,
			      });
}

static struct op_error *read_mini_debug_info(struct builder *builder)
{
	const struct op_elf *image = builder->image;
	OP_AUTO(op_elf_destroy) struct op_elf *mini = NULL;
	struct op_section section;

	if (!op_elf_find_section(image, ".gnu_debugdata", &section))
		return NULL;

	struct op_cursor packed = op_elf_content(image, &section);
	OP_AUTO_FREE char *label = op_text_format("the MiniDebugInfo of %s", image->path);

	if (!label)
		return op_error_no_memory();
	OP_TRY(op_elf_open_copy(packed.bytes, packed.size, label, &mini));
	return op_symbol_reader_run(mini, add_candidate, builder);
}

/* Whether `a` is the better of two candidates at one offset. */
static bool is_better(const char *names, const struct candidate *a, const struct candidate *b)
{
	if (a->size != b->size)
		return a->size > b->size;
	if (a->rank != b->rank)
		return a->rank < b->rank;
	return a->dynamic != b->dynamic ? b->dynamic : strcmp(names + a->name, names + b->name) < 0;
}

/* Leaves the best candidate for each offset, in order. */
static void read_candidates(struct builder *builder, const struct op_elf *debug,
			    struct op_warning *warning)
{
	size_t kept = 0;

	op_warning_check(warning, op_symbol_reader_run(builder->image, add_candidate, builder));
	op_warning_check(warning, debug ? op_symbol_reader_run(debug, add_candidate, builder) :
					  read_mini_debug_info(builder));
	op_vector_sort(&builder->candidates, op_compare_keys);
	op_vector_for_each(candidate, &builder->candidates) {
		struct candidate *last = kept ? &builder->candidates.items[kept - 1] : NULL;

		if (!last || last->offset != candidate->offset)
			builder->candidates.items[kept++] = *candidate;
		else if (is_better(builder->table->names.bytes, candidate, last))
			*last = *candidate;
	}
	builder->candidates.count = kept;
}

/* Functions whose name is SYNTHETIC must be added in order of offset. */
static struct op_error *add_function(struct op_symbols *table, uint64_t offset, uint64_t size,
				     uint32_t name)
{
	if (name != SYNTHETIC)
		return op_spans_add(&table->spans, offset, size, name);
	if (!table->unnamed.count)
		table->unnamed_start = offset;
	offset -= table->unnamed_start;
	if (offset + size > UINT32_MAX)
		return NULL;
	return op_vector_push(&table->unnamed, offset << 32 | size);
}

/* The candidate that starts at `address`, or NULL. */
static const char *name_at(const struct builder *builder, uint64_t address)
{
	if (builder->image->arch->has_thumb)
		address &= ~UINT64_C(1);

	const struct op_region *region = op_layout_at_address(builder->layout, NULL, address);
	uint64_t offset = region ? op_region_offset(region, address) : 0;
	size_t count = region ? op_vector_count_up_to(&builder->candidates, offset) : 0;

	if (!count || builder->candidates.items[count - 1].offset != offset)
		return NULL;
	return builder->table->names.bytes + builder->candidates.items[count - 1].name;
}

static int compare_targets(const void *left, const void *right)
{
	const struct op_stub *a = left, *b = right;

	return OP_COMPARE((uintptr_t)a->target, (uintptr_t)b->target);
}

static struct op_error *read_stubs(struct builder *builder)
{
	OP_SCOPED(op_vector_deinit) op_stubs stubs = { 0 };
	uintptr_t released = 0;

	OP_TRY(op_plt_read(builder->image, builder->layout, &stubs));
	/* In the order of their names in the file, whose pages can then be released in turn. */
	op_vector_sort(&stubs, compare_targets);
	op_vector_for_each(stub, &stubs) {
		if ((uintptr_t)stub->target - released > OP_ELF_MOST_RESIDENT) {
			op_elf_release_pages(builder->image);
			released = (uintptr_t)stub->target;
		}

		const char *target = stub->target ? stub->target : name_at(builder, stub->resolver);

		if (!target)
			continue;

		/* The target may point into the table's names, which move as they grow. */
		OP_AUTO_FREE char *copy = strdup(target);

		if (!copy)
			return op_error_no_memory();
		OP_TRY(op_spans_add(&builder->table->spans, stub->offset, stub->size,
				    add_name(builder->table, copy, strlen(copy), "@plt")));
	}
	op_elf_release_pages(builder->image);
	return NULL;
}

/*
 * Assembly often states no size. The unwind table may; failing that, the function reaches to the
 * next known start, unless only exports are known and anything could lie in between.
 */
static uint64_t infer_size(const struct builder *builder, const struct candidate *candidate)
{
	const op_bounds *bounds = &builder->bounds;
	const struct op_region *region = op_layout_at_offset(builder->layout, candidate->offset);
	uint64_t size = op_region_left(region, candidate->offset);
	size_t next = op_vector_count_up_to(bounds, candidate->offset);

	if (op_region_is_plt(region))
		return 0;
	if (next && bounds->items[next - 1].offset == candidate->offset)
		size = bounds->items[next - 1].size;
	else if (candidate->dynamic)
		return 0;
	else if (next < bounds->count)
		size = OP_MIN(size, bounds->items[next].offset - candidate->offset);
	if (candidate + 1 < builder->candidates.items + builder->candidates.count)
		size = OP_MIN(size, candidate[1].offset - candidate->offset);
	return size;
}

static struct op_error *add_candidates(struct builder *builder)
{
	uint64_t covered = 0;

	op_vector_for_each(candidate, &builder->candidates) {
		uint64_t size = candidate->size;

		/* A symbol without a size inside another function is a mere label. */
		if (!size && candidate->offset >= covered)
			size = infer_size(builder, candidate);
		if (!size)
			continue;
		covered = OP_MAX(covered, candidate->offset + size);
		OP_TRY(add_function(builder->table, candidate->offset, size, candidate->name));
	}
	return NULL;
}

/* A pass through the first `known` spans, which are in order. */
struct sweep {
	size_t known;
	size_t next;
	/* The furthest end of the spans before `next`. */
	uint64_t covered;
};

/* Adds the parts of `bound` that the spans leave open. One sweep takes its bounds in order. */
static struct op_error *fill_gaps(struct op_symbols *table, struct sweep *sweep,
				  struct op_bound bound, uint32_t name)
{
	uint64_t end = bound.offset + bound.size;

	for (uint64_t at = bound.offset; at < end;) {
		const struct op_span *spans = table->spans.items;

		for (; sweep->next < sweep->known && spans[sweep->next].start <= at; sweep->next++)
			sweep->covered = OP_MAX(sweep->covered,
						spans[sweep->next].start + spans[sweep->next].size);
		if (at < sweep->covered) {
			at = sweep->covered;
			continue;
		}

		uint64_t stop =
			sweep->next < sweep->known ? OP_MIN(end, spans[sweep->next].start) : end;

		OP_TRY(add_function(table, at, stop - at, name));
		at = stop;
	}
	return NULL;
}

static struct op_error *add_unnamed(struct builder *builder)
{
	const struct op_layout *layout = builder->layout;
	struct op_symbols *table = builder->table;
	struct sweep sweep = { .known = table->spans.count };

	op_spans_index(&table->spans);
	op_vector_for_each(region, &layout->regions) {
		if (!op_region_is_plt(region))
			continue;

		uint32_t name = add_name(table, region->name, strlen(region->name), "");

		OP_TRY(fill_gaps(table, &(struct sweep){ .known = sweep.known },
				 (struct op_bound){ region->place.offset, region->place.size },
				 name));
	}

	op_vector_for_each(bound, &builder->bounds) {
		if (!op_region_is_plt(op_layout_at_offset(layout, bound->offset)))
			OP_TRY(fill_gaps(table, &sweep, *bound, SYNTHETIC));
	}
	op_spans_index(&table->spans);
	return NULL;
}

static struct op_error *prepare_synthetic_names(struct builder *builder)
{
	const struct op_elf *image = builder->image;
	struct op_symbols *table = builder->table;
	const char *soname = op_elf_soname(image);
	GElf_Phdr first;
	size_t index = 0;

	if (op_elf_next_segment(image, PT_LOAD, &index, &first))
		table->base = first.p_vaddr;
	op_vector_for_each(segment, &builder->layout->segments)
		OP_TRY(op_vector_push(&table->segments, *segment));
	table->synthetic_name =
		op_text_format("%s" OP_LONGEST_DISTANCE,
			       op_file_base_name(soname && *soname ? soname : image->path));
	return table->synthetic_name ? NULL : op_error_no_memory();
}

struct op_error *op_symbols_build(const struct op_elf *image, const struct op_elf *debug,
				  const struct op_layout *layout, bool for_disassembly,
				  struct op_warning *warning, struct op_symbols **symbols)
{
	OP_SCOPED(builder_deinit)
	struct builder builder = { image, layout, for_disassembly,
				   .table = calloc(1, sizeof(*builder.table)) };

	if (!builder.table)
		return op_error_no_memory();
	OP_TRY(prepare_synthetic_names(&builder));
	read_candidates(&builder, debug, warning);
	OP_TRY(read_stubs(&builder));
	OP_TRY(op_unwind_bounds_read(image, layout, !builder.has_local_symbols, &builder.bounds));
	op_elf_release_pages(image);
	OP_TRY(add_candidates(&builder));
	op_vector_deinit(&builder.candidates);
	OP_TRY(add_unnamed(&builder));
	OP_TRY(check_names(builder.table));
	op_vector_sort(&builder.table->marks, op_compare_keys);
	op_spans_index(&builder.table->variables);
	*symbols = op_steal(builder.table);
	return NULL;
}
