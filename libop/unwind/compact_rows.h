/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Makes compact rows from .eh_frame, in one pass over each function's call-frame instructions.
 * libdw would run those instructions again for every address. Code whose instructions are not
 * understood here gets no row, and so is left to libdw.
 */
#ifndef OP_UNWIND_COMPACT_ROWS_H
#define OP_UNWIND_COMPACT_ROWS_H

#include "libop/elf/eh_frame.h"
#include "libop/unwind/compact.h"

typedef void op_compact_row_visitor(void *state, struct op_unwind_stretch stretch,
				    struct op_compact_row row);

/* Visits the rows that fit the compact form, cut to the link-time addresses `start` to `end`. */
void op_compact_rows_visit(struct op_eh_frame *frame, const struct op_arch *arch, uint64_t start,
			   uint64_t end, op_compact_row_visitor *visit, void *state);

#endif
