/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Briefs from .eh_frame, in one pass over a function's instructions: libdw runs them anew for each
 * address. What this does not understand is left to libdw.
 */
#ifndef OP_UNWIND_COMPACT_ROWS_H
#define OP_UNWIND_COMPACT_ROWS_H

#include "libop/elf/eh_frame.h"
#include "libop/unwind/compact.h"

typedef void op_compact_row_visitor(void *state, struct op_unwind_stretch row,
				    struct op_compact_row brief);

/* Visits the rows that have a brief, cut to the link-time addresses from `start` up to `end`. */
void op_compact_rows_visit(struct op_eh_frame *frame, const struct op_arch *machine, uint64_t start,
			   uint64_t end, op_compact_row_visitor *visit, void *state);

#endif
