// SPDX-License-Identifier: GPL-2.0-or-later
#include "libop/symbols/symbol_table.h"

#include "libop/elf/eh_frame.h"
#include "libop/symbols/arm_functions.h"

#define EXIDX_ENTRY_SIZE 8
#define EXIDX_CANNOT_UNWIND 1
#define EXIDX_INLINE (UINT32_C(1) << 31)
#define USUAL_ENTRY_SIZE 64

static struct op_error *add_bound(const struct op_layout *layout, uint64_t address, uint64_t size,
				  op_bounds *bounds)
{
	const struct op_region *region = op_layout_at_address(layout, NULL, address);

	if (!region || !size)
		return NULL;

	uint64_t offset = op_region_offset(region, address);

	return op_vector_push(
		bounds, (struct op_bound){ offset, OP_MIN(size, op_region_left(region, offset)) });
}

static struct op_error *read_eh_frame(const struct op_elf *elf, const struct op_layout *layout,
				      op_bounds *bounds)
{
	struct op_eh_frame frame = op_eh_frame_of(elf);
	struct op_eh_function function;

	if (!frame.index_count) {
		for (Dwarf_Off at = 0; op_eh_frame_next(&frame, &at, &function);)
			OP_TRY(add_bound(layout, function.address, function.size, bounds));
		return NULL;
	}
	/* The index lets the pages that have been read be released on the way. */
	OP_TRY(op_vector_reserve(bounds, frame.index_count));
	for (size_t place = 0; place < frame.index_count; place++) {
		if (op_eh_frame_at(&frame, place, &function))
			OP_TRY(add_bound(layout, function.address, function.size, bounds));
		if ((place + 1) % (OP_ELF_MOST_RESIDENT / USUAL_ENTRY_SIZE) == 0)
			op_elf_release_pages(elf);
	}
	return NULL;
}

static void sort_and_trim(op_bounds *bounds)
{
	op_vector_sort(bounds, op_compare_keys);
	for (size_t i = 1; i < bounds->count; i++) {
		struct op_bound *earlier = &bounds->items[i - 1], *later = earlier + 1;

		/* Of two with one start, the shorter holds. */
		if (earlier->offset == later->offset)
			later->size = OP_MIN(later->size, earlier->size);
		earlier->size = OP_MIN(earlier->size, later->offset - earlier->offset);
	}
}

/*
 * An entry has no size: it reaches to the next one. Only an entry that points to a table of its own
 * is one function. A linker merges the others, so each of those is merely where a function starts.
 */
static struct op_error *read_arm_index(const struct op_elf *elf, const struct op_layout *layout,
				       op_bounds *bounds, op_arm_addresses *starts)
{
	GElf_Phdr segment;
	size_t index = 0;
	uint32_t previous = 0;
	bool is_previous_whole = false;

	if (!op_elf_next_segment(elf, PT_ARM_EXIDX, &index, &segment))
		return NULL;

	struct op_cursor entries = op_elf_range(elf, segment.p_offset, segment.p_filesz);

	while (op_cursor_left(&entries) >= EXIDX_ENTRY_SIZE) {
		uint64_t place = segment.p_vaddr + entries.offset;
		uint32_t address =
			(uint32_t)(place + (uint64_t)op_signed_field(op_cursor_u32(&entries), 31)) &
			~1U;
		uint32_t content = op_cursor_u32(&entries);

		if (is_previous_whole)
			OP_TRY(add_bound(layout, previous, address - previous, bounds));
		OP_TRY(op_vector_push(starts, address));
		previous = address;
		is_previous_whole = content != EXIDX_CANNOT_UNWIND && !(content & EXIDX_INLINE);
	}
	return NULL;
}

/* Adds the functions that lie outside the bounds so far. */
static struct op_error *add_arm_functions(const struct op_elf *elf, const struct op_layout *layout,
					  bool is_stripped, op_bounds *bounds)
{
	OP_SCOPED(op_vector_deinit) op_arm_addresses starts = { 0 };

	OP_TRY(read_arm_index(elf, layout, bounds, &starts));
	sort_and_trim(bounds);
	/* Only the code of the old big-endian form is not little-endian. */
	if (!is_stripped || (op_elf_big_endian(elf) && !(elf->header.e_flags & EF_ARM_BE8)))
		return NULL;
	op_vector_for_each(region, &layout->regions)
		if (region->bytes && !op_region_is_plt(region))
			OP_TRY(op_arm_functions_find(region, &starts));
	OP_TRY(op_vector_push(&starts, (uint32_t)elf->header.e_entry & ~1U));

	size_t known = bounds->count;

	op_vector_for_each(start, &starts) {
		const struct op_region *region = op_layout_at_address(layout, NULL, *start);
		uint64_t offset = region ? op_region_offset(region, *start) : 0;
		size_t before =
			op_count_up_to(bounds->items, known, sizeof(*bounds->items), offset);
		struct op_bound last = before ? bounds->items[before - 1] : (struct op_bound){ 0 };

		if (offset - last.offset >= last.size)
			OP_TRY(add_bound(layout, *start, UINT64_MAX, bounds));
	}
	return NULL;
}

struct op_error *op_unwind_bounds_read(const struct op_elf *elf, const struct op_layout *layout,
				       bool is_stripped, op_bounds *bounds)
{
	/* A module's tables are not relocated yet. */
	if (elf->header.e_type == ET_REL)
		return NULL;
	OP_TRY(read_eh_frame(elf, layout, bounds));
	if (elf->arch->has_exidx)
		OP_TRY(add_arm_functions(elf, layout, is_stripped, bounds));
	sort_and_trim(bounds);
	return NULL;
}
