/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The executable mappings of one process. All zeros is an empty address space. */
#ifndef OP_DAEMON_ATTRIBUTE_ADDRESS_SPACE_H
#define OP_DAEMON_ATTRIBUTE_ADDRESS_SPACE_H

#include "daemon/attribute/image.h"
#include "libop/base/vector.h"

struct mapping {
	uint64_t start;
	uint64_t end;
	/* In the image, of `start`. */
	uint64_t offset;
	struct image *image;
};

struct address_space {
	/* In order, and without overlaps. Each holds its image. */
	OP_VECTOR(struct mapping) mappings;
};

void address_space_deinit(struct address_space *space);

/* As with mmap, the new mapping replaces whatever it overlaps. */
OP_MUST_CHECK struct op_error *address_space_map(struct address_space *space,
						 struct mapping mapping);

/* `copy` starts empty. */
OP_MUST_CHECK struct op_error *address_space_copy(const struct address_space *space,
						  struct address_space *copy);

struct mapping *address_space_find(const struct address_space *space, uint64_t address);

struct address_gap {
	uint64_t start;
	uint64_t size;
};

/* What lies between the mappings on either side of an address that is in none. */
struct address_gap address_space_gap(const struct address_space *space, uint64_t address);

#endif
