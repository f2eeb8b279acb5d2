// SPDX-License-Identifier: GPL-2.0-or-later
/* opreport --fail-on-regression: turns the changes of cost into a verdict, and explains it. */
#include "pp/analyze/cost.h"

#include <math.h>

#include "cli/message.h"
#include "libop/base/clock.h"

/* A fall of the total by more points than this may be a real improvement. */
#define CLEAR_FALL 2.0

/* The check of one column of a report. */
struct check {
	const struct pp_report *report;
	size_t column;
	const struct pp_costs *costs;
	const struct pp_cost_column *measured;
	const struct op_stored_event *event;
	/* The points lost by [unsampled] and by vanished, perhaps renamed, functions. */
	double gone;
};

static void describe_totals(const struct check *check)
{
	const struct pp_cost *total = check->measured->costs;
	OP_AUTO_BUFFER struct op_buffer text = { 0 };

	for (size_t side = PP_SIDES; side--;) {
		const struct pp_cost_side *about = &check->measured->sides[side];

		op_buffer_append_text(&text, side == PP_OLD ? "from " : " to ");
		if (check->event->timed)
			op_buffer_printf(&text, "%.1f ms",
					 total->weight[side] / (double)OP_NS_PER_MS);
		else
			op_buffer_printf(&text, "%.0f", total->weight[side]);
		op_buffer_printf(&text, " (%.0f run%s", about->runs, about->runs == 1 ? "" : "s");
		if (!check->costs->per_run)
			op_buffer_printf(&text, ", %.1f s", about->seconds);
		op_buffer_append_text(&text, ")");
	}
	cli_note("%s per %s went %s: %+.2f points, with a noise of %.2f", check->event->name,
		 check->costs->per_run ? "run" : "second", op_buffer_text(&text), total->points,
		 total->noise);
}

/* Any function's work moves into [unsampled] as tasks get shorter, and back as they get longer. */
static bool is_unsampled(const struct pp_cost *cost)
{
	return cost->row && cost->row->image->stored->kind == OP_IMAGE_UNKNOWN &&
	       !strcmp(cost->row->image->stored->path, OP_UNSAMPLED_PATH);
}

static void describe_growth(const struct check *check, const char *opening,
			    const struct pp_cost *cost)
{
	double old = 100 * cost->weight[PP_OLD] / check->measured->costs->weight[PP_OLD];

	if (cost->row)
		cli_note(
			"%s: %s in %s grew from %.2f%% to %.2f%% of the old total of %s, by %.2f points with a noise of %.2f",
			opening, cost->row->symbol->name,
			(is_unsampled(cost) ? cost->row->application : cost->row->image)
				->short_name,
			old, old + cost->points, check->event->name, cost->points, cost->noise);
	else
		cli_note("%s: the total of %s grew by %.2f points, with a noise of %.2f", opening,
			 check->event->name, cost->points, cost->noise);
}

static void explain_gaps(const struct check *check, size_t side)
{
	const struct pp_cost_side *about = &check->measured->sides[side];
	const char *name = side == PP_OLD ? "old" : "new";

	if (about->lost > PP_HEAVY_LOSS)
		cli_note(
			"too little data to tell: the %s profile lost %.0f%% of its %s samples; record it again, as the warning above advises",
			name, 100 * about->lost, check->event->name);
	else if (about->unfinished)
		cli_note(
			"too little data to tell: a run in the %s profile is still recording or was cut short, so it has only part of its cost; wait for it, or record it again",
			name);
	else if (about->has_gaps)
		cli_note(
			"too little data to tell: the %s profile lacks an unknown number of samples, as a note above says; record it again at a lower rate, with fewer events, or on a quieter machine",
			name);
}

static void explain_lack_of_samples(const struct check *check, const struct pp_cost *cost,
				    const char *name)
{
	double old = (double)check->report->old->rows.totals[check->column].samples;
	double current = (double)check->report->rows.totals[check->column].samples;
	double lost = check->measured->lost_points;
	double times = fmax(pow((cost->noise - lost) / (check->costs->limit - lost), 2), 2);
	/* Two sides of this size have the noise of the two that there are. */
	double needed = times * 2 * old * current / (old + current);
	double unit = pow(10, fmax(floor(log10(needed)) - 1, 0));

	cli_note(
		"too few samples to tell: %s changed by %+.2f points with a noise of %.2f, which could hide a growth of %g; that takes about %.0f %s samples on each side, from longer runs, more runs or a higher rate, and there are %.0f and %.0f",
		name, cost->points, cost->noise, check->costs->limit, ceil(needed / unit) * unit,
		check->event->name, old, current);
}

static void explain_uncertainty(const struct check *check, const struct pp_cost *cost)
{
	const char *name = cost->row ? cost->row->symbol->name : "the total";
	const char *why;

	if (cost->finding == PP_GREW)
		why = "it may have taken over work from functions that became cheaper; record five or more runs of each side, in turns, to see whether the total has changed";
	else if (cost->may_be_machine && !check->measured->is_repeated)
		why = "with one run on a side, a slower or busier machine could look the same; record five or more runs of each side, in turns";
	else if (cost->may_be_machine && !check->costs->alternate)
		why = "the machine's speed can drift by as much between one side's runs and the other's; record the two sides in turns";
	else if (check->measured->lost_points > fmin(cost->noise / 2, 0.9 * check->costs->limit))
		why = "lost samples make up much of that noise; record again, as the warning above advises";
	else if (cost->lacks_samples && !cost->may_be_machine)
		why = NULL;
	else if (check->measured->is_repeated)
		why = "it differs too much from run to run; record more runs of each side, in turns, or use a quieter machine";
	else
		why = "its noise is too large; record five or more runs of each side, in turns";
	if (why)
		cli_note(
			"too little data to tell: %s changed by %+.2f points of %s with a noise of %.2f, and %s",
			name, cost->points, check->event->name, cost->noise, why);
	else
		explain_lack_of_samples(check, cost, name);
}

static double growth_of(const struct check *check, const struct pp_cost *cost)
{
	double growth = cost->points - (cost->row ? check->gone : 0);

	return is_unsampled(cost) ? fmin(growth, check->measured->costs->points) : growth;
}

/* What is gone counts twice here, since its cost under a new name has a noise of its own. */
static bool has_regressed(const struct check *check, const struct pp_cost *cost)
{
	const struct pp_cost *total = check->measured->costs;

	if (is_unsampled(cost) && total->points <= total->noise)
		return false;
	return cost->finding == PP_GREW &&
	       growth_of(check, cost) - (cost->row ? check->gone : 0) > check->costs->limit;
}

/* 0 if a growth beyond the limit is ruled out. */
static double uncertainty_of(const struct check *check, const struct pp_cost *cost)
{
	double growth = growth_of(check, cost), limit = check->costs->limit;

	if (growth > limit || (cost->noise > limit && growth + cost->noise > limit))
		return fmax(growth, 0) + cost->noise;
	return 0;
}

static enum pp_verdict judge_column(struct check *check)
{
	const struct pp_cost *total = check->measured->costs, *end = total + check->costs->count;
	const struct pp_cost *least_certain = total;
	/* Work that has moved to a function is no regression, if the program gains by the move. */
	bool improved = total->finding == PP_SHRANK;
	bool may_have_improved = total->points < -fmin(check->costs->limit, CLEAR_FALL);
	bool regressed = false;

	describe_totals(check);
	if (check->measured->is_incomplete) {
		explain_gaps(check, PP_OLD);
		explain_gaps(check, PP_CURRENT);
		return PP_VERDICT_UNDECIDED;
	}
	for (const struct pp_cost *cost = total + 1; cost < end; cost++) {
		if (cost->finding == PP_SHRANK && (!cost->weight[PP_CURRENT] || is_unsampled(cost)))
			check->gone -= cost->points;
	}
	/* In a single run, the gain may be a quiet moment of the machine, and the growth real. */
	for (const struct pp_cost *cost = total; !check->measured->is_repeated && cost < end;
	     cost++)
		improved &= growth_of(check, cost) <= check->costs->limit;
	for (const struct pp_cost *cost = total; cost < end; cost++) {
		if (has_regressed(check, cost) && improved) {
			describe_growth(check, "outweighed by gains elsewhere", cost);
		} else if (has_regressed(check, cost) && !may_have_improved) {
			describe_growth(check, "regression", cost);
			regressed = true;
		}
		if (uncertainty_of(check, cost) > uncertainty_of(check, least_certain))
			least_certain = cost;
	}
	if (regressed)
		return PP_VERDICT_REGRESSION;
	if (improved || !uncertainty_of(check, least_certain))
		return PP_VERDICT_PASS;
	explain_uncertainty(check, least_certain);
	return PP_VERDICT_UNDECIDED;
}

void pp_gate_judge(const struct pp_report *report)
{
	struct pp_costs *costs = report->costs;

	for (size_t column = 0; column < report->columns; column++) {
		enum pp_verdict verdict = judge_column(
			&(struct check){ report, column, costs, &costs->columns[column],
					 report->model->columns.items[column].event->stored, 0 });

		if (verdict != PP_VERDICT_PASS && costs->verdict != PP_VERDICT_REGRESSION)
			costs->verdict = verdict;
	}
	if (costs->verdict == PP_VERDICT_PASS)
		cli_note("no regression of more than %g points", costs->limit);
}
