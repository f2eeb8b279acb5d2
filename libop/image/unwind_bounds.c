// SPDX-License-Identifier: GPL-2.0-or-later
#include "libop/image/unwind_bounds.h"

#include "libop/base/radix.h"
#include "libop/image/eh_frame.h"

#define EXIDX_ENTRY_SIZE 8
#define USUAL_ENTRY_SIZE 64

static uint64_t sign_extend(uint64_t value, unsigned int bits)
{
	uint64_t sign = UINT64_C(1) << (bits - 1);

	return ((value & (2 * sign - 1)) ^ sign) - sign;
}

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
	/* These come in order, which saves the memory for sorting them. */
	OP_TRY(op_vector_reserve(bounds, frame.index_count));
	for (size_t place = 0; place < frame.index_count; place++) {
		if (op_eh_frame_at(&frame, place, &function))
			OP_TRY(add_bound(layout, function.address, function.size, bounds));
		if ((place + 1) % (OP_ELF_MOST_RESIDENT / USUAL_ENTRY_SIZE) == 0)
			op_elf_release_pages(elf);
	}
	return NULL;
}

/* An entry has no size: it reaches to the next one. */
static struct op_error *read_arm_index(const struct op_elf *elf, const struct op_layout *layout,
				       op_bounds *bounds)
{
	GElf_Phdr segment;
	size_t index = 0;

	if (!op_elf_next_segment(elf, PT_ARM_EXIDX, &index, &segment))
		return NULL;

	struct op_cursor entries = op_elf_range(elf, segment.p_offset, segment.p_filesz);

	while (op_cursor_left(&entries) >= EXIDX_ENTRY_SIZE) {
		uint64_t address = segment.p_vaddr + entries.offset;

		address += sign_extend(op_cursor_u32(&entries), 31);
		op_cursor_u32(&entries);
		OP_TRY(add_bound(layout, (uint32_t)address & ~1U, UINT64_MAX, bounds));
	}
	return NULL;
}

struct op_error *op_unwind_bounds_read(const struct op_elf *elf, const struct op_layout *layout,
				       op_bounds *bounds)
{
	static const struct op_radix_key order[] = { OP_RADIX_KEY(struct op_bound, offset) };

	/* A module's tables are not relocated yet. */
	if (elf->header.e_type == ET_REL)
		return NULL;
	OP_TRY(read_eh_frame(elf, layout, bounds));
	if (elf->header.e_machine == EM_ARM)
		OP_TRY(read_arm_index(elf, layout, bounds));
	OP_TRY(op_vector_radix_sort(bounds, order));
	for (size_t i = 1; i < bounds->count; i++) {
		struct op_bound *earlier = &bounds->items[i - 1], *later = earlier + 1;

		/* Of two with one start, the shorter holds. */
		if (earlier->offset == later->offset)
			later->size = OP_MIN(later->size, earlier->size);
		earlier->size = OP_MIN(earlier->size, later->offset - earlier->offset);
	}
	return NULL;
}
