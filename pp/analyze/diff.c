// SPDX-License-Identifier: GPL-2.0-or-later
#include "pp/analyze/diff.h"

#include <math.h>

#include "cli/message.h"

/* In points. Only the gate's findings depend on the limit, and --diff shows none of those. */
#define ANY_LIMIT 1.0

struct ranked_row {
	double size;
	size_t position;
	struct pp_row *row;
};

/* Runs differ by more than sampling does, and one run cannot show by how much. */
static bool knows_noise(const struct pp_costs *costs, size_t column)
{
	return costs->columns[column].is_repeated || !costs->per_run;
}

static void explain(const struct pp_report *report)
{
	bool lacks_runs = false;

	for (size_t i = 0; i < report->columns; i++) {
		lacks_runs |= !knows_noise(report->diff, i);
		if (report->diff->columns[i].is_incomplete)
			cli_warn(
				"the costs of %s are too low on a side that lost many samples, is still recording or was cut short",
				report->model->columns.items[i].event->stored->name);
	}
	if (lacks_runs)
		cli_note(
			"one run does not show the noise; record each side with 'operf --repeat=5'");
}

struct op_error *pp_diff_measure(struct pp_report *const reports[PP_SIDES],
				 const struct pp_specs *specs)
{
	struct pp_report *report = reports[PP_CURRENT];

	report->diff = report->costs;
	if (report->diff)
		return NULL;
	OP_TRY(pp_costs_measure(reports, specs, ANY_LIMIT));
	report->diff = op_steal(report->costs);
	explain(report);
	return NULL;
}

struct pp_change pp_diff_change(const struct pp_report *report, const struct pp_row *row,
				size_t column)
{
	const struct pp_cost_column *measured = &report->diff->columns[column];
	const struct pp_cost *total = measured->costs;
	struct pp_change change = { { total->weight[0], total->weight[1] }, .noise = NAN };

	for (size_t side = 0; row && side < PP_SIDES; side++) {
		const struct pp_cost_side *about = &measured->sides[side];
		const struct pp_row *own = row->gone ? NULL : row;

		if (side == PP_OLD)
			own = row->gone ? row : row->before;
		change.cost[side] =
			own ? (double)own->amounts[column].weight /
					(report->diff->per_run ? about->runs : about->seconds) :
			      0;
	}
	/* The noise is measured for the samples that fell in a row, and not for its callees'. */
	if (row && (report->has_totals || row->branch))
		return change;

	const struct pp_cost *cost = &total[row ? row->name_id : 0];
	double noise = cost->noise * total->weight[PP_OLD] / 100;

	change.is_within_noise = fabs(pp_change_size(&change)) <= noise;
	change.is_unproven =
		!change.is_within_noise && cost->finding != PP_GREW && cost->finding != PP_SHRANK;
	if (knows_noise(report->diff, column))
		change.noise = noise;
	return change;
}

bool pp_diff_reaches(const struct pp_report *report, const struct pp_row *row, size_t column,
		     double points)
{
	struct pp_change change = pp_diff_change(report, row, column);

	return (change.cost[PP_OLD] > 0 || change.cost[PP_CURRENT] > 0) &&
	       100 * fabs(pp_change_size(&change)) >=
		       points * report->diff->columns[column].costs->weight[PP_OLD];
}

static bool reaches_in_any_column(const struct pp_report *report, const struct pp_row *row,
				  double points)
{
	for (size_t i = 0; i < report->columns; i++) {
		if (pp_diff_reaches(report, row, i, points))
			return true;
	}
	return false;
}

void pp_diff_apply_threshold(struct pp_report *report, double points)
{
	op_vector_keep_if(row, &report->rows.all, reaches_in_any_column(report, *row, points));
}

static int compare_ranks(const void *left, const void *right)
{
	const struct ranked_row *a = left, *b = right;

	return OP_ORDER_BY(OP_COMPARE(b->size, a->size), OP_COMPARE(a->position, b->position));
}

struct op_error *pp_diff_sort(struct pp_report *report, size_t column, bool reverse)
{
	OP_SCOPED(op_vector_deinit) OP_VECTOR(struct ranked_row) ranks = { 0 };

	op_vector_for_each(row, &report->rows.all) {
		struct pp_change change = pp_diff_change(report, *row, column);
		double size = fabs(pp_change_size(&change));

		OP_TRY(op_vector_push(
			&ranks, (struct ranked_row){ reverse ? -size : size, ranks.count, *row }));
	}
	op_vector_sort(&ranks, compare_ranks);
	for (size_t i = 0; i < ranks.count; i++)
		report->rows.all.items[i] = ranks.items[i].row;
	return NULL;
}
