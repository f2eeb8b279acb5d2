/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The bounds of functions as the unwind tables give them, which stripping leaves in place. */
#ifndef OP_SYMBOLS_UNWIND_BOUNDS_H
#define OP_SYMBOLS_UNWIND_BOUNDS_H

#include "libop/elf/layout.h"

struct op_bound {
	uint64_t offset;
	uint64_t size;
};

typedef OP_VECTOR(struct op_bound) op_bounds;

/*
 * Sorted, and without overlaps. A damaged table yields what precedes the damage. ARM's table is too
 * coarse, so if the file `is_stripped` its code is read too.
 */
OP_MUST_CHECK struct op_error *op_unwind_bounds_read(const struct op_elf *elf,
						     const struct op_layout *layout,
						     bool is_stripped, op_bounds *bounds);

#endif
