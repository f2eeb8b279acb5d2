/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Where an image's code lies, by the offsets that a session stores. */
#ifndef OP_ELF_LAYOUT_H
#define OP_ELF_LAYOUT_H

#include "libop/base/vector.h"
#include "libop/elf/segments.h"

struct op_elf;

/* An executable section, or a segment of a file that has no sections. */
struct op_region {
	struct op_segment place;
	const char *name;
	/* NULL in a debug file. */
	const unsigned char *bytes;
};

/* All zeros is an empty layout. It points into the file that it was made from. */
struct op_layout {
	OP_VECTOR(struct op_segment) segments;
	OP_VECTOR(struct op_region) regions;
};

void op_layout_deinit(struct op_layout *layout);

/* With a `count` of 0, the file's own segments are used. */
OP_MUST_CHECK struct op_error *op_layout_of_file(struct op_layout *layout, const struct op_elf *elf,
						 const struct op_segment *segments, size_t count);
OP_MUST_CHECK struct op_error *op_layout_of_kernel(struct op_layout *layout,
						   const struct op_elf *elf, uint64_t stext);
OP_MUST_CHECK struct op_error *op_layout_of_module(struct op_layout *layout,
						   const struct op_elf *elf);

const struct op_region *op_layout_at_offset(const struct op_layout *layout, uint64_t offset);

/* Overlays share addresses, as do a module's sections. `section`, if not NULL, chooses one. */
const struct op_region *op_layout_at_address(const struct op_layout *layout, const char *section,
					     uint64_t address);

static inline uint64_t op_region_offset(const struct op_region *region, uint64_t address)
{
	return region->place.offset + (address - region->place.address);
}

static inline uint64_t op_region_address(const struct op_region *region, uint64_t offset)
{
	return region->place.address + (offset - region->place.offset);
}

static inline uint64_t op_region_left(const struct op_region *region, uint64_t offset)
{
	return region->place.size - (offset - region->place.offset);
}

#endif
