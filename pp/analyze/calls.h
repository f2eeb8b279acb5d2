/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Callers and callees, derived from the model's stacks. */
#ifndef OP_PP_ANALYZE_CALLS_H
#define OP_PP_ANALYZE_CALLS_H

#include "pp/analyze/report.h"

/*
 * Gives each function on a stack a row, and fills in its callers and its callees, with its own
 * samples among those. However often recursion brings a sample by, it counts once for a row and
 * once for its list.
 */
OP_MUST_CHECK struct op_error *pp_calls_count(struct pp_report *report);

#endif
