/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * The stubs through which an image calls other images. Each is decoded to find the slot that it
 * jumps through, and the slot's relocation says what it calls. Unlike counting entries, that holds
 * for every linker and every kind of table.
 */
#ifndef OP_SYMBOLS_PLT_H
#define OP_SYMBOLS_PLT_H

#include "libop/elf/layout.h"

struct op_stub {
	uint64_t offset;
	uint64_t size;
	/* What it calls. NULL for an indirect function of this image, which `resolver` chooses. */
	const char *target;
	uint64_t resolver;
};

typedef OP_VECTOR(struct op_stub) op_stubs;

bool op_region_is_plt(const struct op_region *region);

OP_MUST_CHECK struct op_error *op_plt_read(const struct op_elf *elf, const struct op_layout *layout,
					   op_stubs *stubs);

#endif
