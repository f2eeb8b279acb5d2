/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The executable mappings of one process. All zeros is an empty address space. */
#ifndef OP_DAEMON_PROCESS_ADDRESS_SPACE_H
#define OP_DAEMON_PROCESS_ADDRESS_SPACE_H

#include "daemon/process/image.h"
#include "libop/base/vector.h"

struct mapping {
	uint64_t start;
	uint64_t end;
	/* In the image, of `start`. */
	uint64_t offset;
	struct image *image;
	/* Of the file, as the kernel named it. The inode is 0 for plain memory. */
	uint64_t device;
	uint64_t inode;
};

struct address_space {
	/* In order, and without overlaps. Each holds its image. */
	OP_VECTOR(struct mapping) mappings;
	/* Only spaces with the same mappings have the same. */
	uint64_t version;
};

void address_space_deinit(struct address_space *space);

/* As with mmap, the new mapping replaces whatever it overlaps. Without an image it leaves a gap. */
OP_MUST_CHECK struct op_error *address_space_map(struct address_space *space,
						 struct mapping mapping);

/* `copy` starts empty. */
OP_MUST_CHECK struct op_error *address_space_copy(const struct address_space *space,
						  struct address_space *copy);

static inline size_t address_space_first_ending_above(const struct address_space *space,
						      uint64_t address)
{
	size_t first = 0;

	/* Without a branch on the comparison, which could not be predicted. */
	for (size_t count = space->mappings.count; count; count /= 2)
		first += (count - count / 2) &
			 -(size_t)(space->mappings.items[first + count / 2].end <= address);
	return first;
}

static inline struct mapping *address_space_find(const struct address_space *space,
						 uint64_t address)
{
	size_t index = address_space_first_ending_above(space, address);

	if (index == space->mappings.count || space->mappings.items[index].start > address)
		return NULL;
	return &space->mappings.items[index];
}

struct address_gap {
	uint64_t start;
	uint64_t size;
};

/* What lies between the mappings on either side of an address that is in none. */
struct address_gap address_space_gap(const struct address_space *space, uint64_t address);

#endif
