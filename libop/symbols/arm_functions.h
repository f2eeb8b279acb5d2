/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Finds the functions in stripped 32-bit ARM code by reading its instructions. .ARM.exidx cannot
 * tell them apart: linkers merge neighbouring entries that unwind alike, and a whole C program
 * often has the one entry that says it cannot be unwound.
 */
#ifndef OP_SYMBOLS_ARM_FUNCTIONS_H
#define OP_SYMBOLS_ARM_FUNCTIONS_H

#include "libop/base/cursor.h"
#include "libop/elf/layout.h"

typedef OP_VECTOR(uint32_t) op_arm_addresses;

/* Appends, in order, the address at which each function of the region starts. */
OP_MUST_CHECK struct op_error *op_arm_functions_find(const struct op_region *region,
						     op_arm_addresses *starts);

/*
 * Finds the size, constants included, of the function at `address`, whose bit 0 is set for Thumb
 * code. `code` starts at the function, and nothing beyond `code` is read.
 */
OP_MUST_CHECK struct op_error *op_arm_function_size(struct op_cursor code, uint32_t address,
						    uint64_t *size);

#endif
