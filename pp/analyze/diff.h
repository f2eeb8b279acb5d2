/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * --diff compares what each row costs, in time or events per run or per second. A share also moves
 * when other rows change, and a cost does not.
 */
#ifndef OP_PP_ANALYZE_DIFF_H
#define OP_PP_ANALYZE_DIFF_H

#include "pp/analyze/cost.h"

/* In events or nanoseconds. */
struct pp_change {
	double cost[PP_SIDES];
	/* The 95% noise of the difference, or NAN if it is unknown. */
	double noise;
	/* The change is no larger than its noise or, where that is unknown, than sampling's alone.
	 */
	bool is_within_noise;
	/* It is larger, but the machine's speed, or chance among so many rows, could explain it. */
	bool is_unproven;
};

static inline double pp_change_size(const struct pp_change *change)
{
	return change->cost[PP_CURRENT] - change->cost[PP_OLD];
}

/* As pp_costs_measure(), unless that has been called. Sets the current report's `diff`. */
OP_MUST_CHECK struct op_error *pp_diff_measure(struct pp_report *const reports[PP_SIDES],
					       const struct pp_specs *specs);

/* Without a row, the change of the total. */
struct pp_change pp_diff_change(const struct pp_report *report, const struct pp_row *row,
				size_t column);

/* Whether the row has changed by at least `points`, which are percent of the old total. */
bool pp_diff_reaches(const struct pp_report *report, const struct pp_row *row, size_t column,
		     double points);

/* Hides the rows that reach `points` in no column. */
void pp_diff_apply_threshold(struct pp_report *report, double points);

/* Puts the largest changes of a column first, or with `reverse` last. Ties keep their order. */
OP_MUST_CHECK struct op_error *pp_diff_sort(struct pp_report *report, size_t column, bool reverse);

#endif
