/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * A report without addresses or callers sees all counts of a function as one. Summing those first
 * spares most counts their way into the model.
 */
#ifndef OP_PP_LOAD_BY_NAME_H
#define OP_PP_LOAD_BY_NAME_H

#include "pp/load/import.h"

/* All zeros is empty. */
struct pp_by_name {
	/* Each has the stack of the first count that went into it. */
	op_count_list sums;
	/* By name: its last sum, with 1 for the first, and what that one's stacks hang below. */
	OP_VECTOR(struct pp_last_sum) last;
};

void pp_by_name_deinit(struct pp_by_name *by_name);

/* False if the count has to be imported by itself. */
bool pp_by_name_add(struct pp_by_name *by_name, const struct pp_import *import,
		    const struct op_count *count);

#endif
