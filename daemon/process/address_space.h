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
};

void address_space_deinit(struct address_space *space);

/* As with mmap, the new mapping replaces whatever it overlaps. Without an image it leaves a gap. */
OP_MUST_CHECK struct op_error *address_space_map(struct address_space *space,
						 struct mapping mapping);

/* `copy` starts empty. */
OP_MUST_CHECK struct op_error *address_space_copy(const struct address_space *space,
						  struct address_space *copy);

/* The index of that mapping, or their count. */
size_t address_space_first_ending_above(const struct address_space *space, uint64_t address);

/* Or NULL. */
struct mapping *address_space_find(const struct address_space *space, uint64_t address);

static inline uint64_t mapping_offset_of(const struct mapping *mapping, uint64_t address)
{
	return address - mapping->start + mapping->offset;
}

#endif
