// SPDX-License-Identifier: GPL-2.0-or-later
#include "pp/gate.h"

#include <math.h>

#include "cli/message.h"
#include "pp/model/noise.h"

/* The row that is furthest from being decided. */
struct doubt {
	const struct pp_row *row;
	size_t column;
	double noise;
	double times;
};

struct op_error *pp_gate_parse(const char *text, double *points)
{
	char *end;

	*points = strtod(text, &end);
	if (end == text || (*end && (*end != '%' || end[1])) ||
	    !(*points >= 0.001 && *points <= 100))
		return op_error_create(
			OP_ERROR_INVALID,
			"--fail-on-regression takes the percentage points by which a share may grow, from 0.001 to 100, not '%s'",
			text);
	return NULL;
}

/* How much longer the recordings must be for the row's noise to fall to `points`. */
static double times_needed(const struct pp_report *report, const struct pp_row *row, size_t column,
			   double points)
{
	struct pp_difference difference;
	double times = 1.25;

	while (pp_row_difference(report, row, column, times, &difference) &&
	       difference.noise > points)
		times *= 1.05;
	return times;
}

static const char *event_of(const struct pp_report *report, size_t column)
{
	return report->model->columns.items[column].event->stored->name;
}

static void explain_doubt(const struct pp_report *report, const struct doubt *doubt, double points)
{
	double old = (double)report->old->rows.totals[doubt->column].samples;
	double current = (double)report->rows.totals[doubt->column].samples;
	/* Two sides of this size have the noise of the two that there are. */
	double needed = doubt->times * 2 * old * current / (old + current);
	double unit = pow(10, fmax(floor(log10(needed)) - 1, 0));

	cli_note(
		"too few samples to tell: the share of %s has a noise of %.2f points, which could hide a growth of %g; that takes about %.0f %s samples on each side, from longer runs or more sessions, and there are %.0f and %.0f",
		doubt->row->symbol->name, fmin(doubt->noise, 100), points,
		ceil(needed / unit) * unit, event_of(report, doubt->column), old, current);
}

/* Returns whether it is a regression. */
static bool judge_row(const struct pp_report *report, const struct pp_row *row, size_t column,
		      double points, struct doubt *doubt)
{
	struct pp_difference change;

	if (!pp_row_difference(report, row, column, 1, &change))
		return false;

	double growth = change.after - change.before;

	if (change.significant && growth > points) {
		cli_note(
			"regression: %s in %s grew from %.2f%% to %.2f%% of %s, by %.2f points with a noise of %.2f",
			row->symbol->name, row->image->short_name, change.before, change.after,
			event_of(report, column), growth, change.noise);
		return true;
	}
	if (growth > points || (change.noise > points && growth + change.noise > points)) {
		double times = times_needed(report, row, column, points);

		if (times > doubt->times)
			*doubt = (struct doubt){ row, column, change.noise, times };
	}
	return false;
}

enum pp_verdict pp_gate_judge(const struct pp_report *report, double points)
{
	struct doubt doubt = { 0 };
	bool regressed = false;

	op_vector_for_each(row, &report->rows.all) {
		for (size_t column = 0; column < report->columns; column++)
			regressed |= judge_row(report, *row, column, points, &doubt);
	}
	if (regressed)
		return PP_VERDICT_REGRESSION;
	if (doubt.row) {
		explain_doubt(report, &doubt, points);
		return PP_VERDICT_UNDECIDED;
	}
	cli_note("no symbol's share has grown by more than %g points", points);
	return PP_VERDICT_PASS;
}
