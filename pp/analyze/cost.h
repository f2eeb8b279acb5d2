/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * A differential by cost: weight per run of a command, or else per second. Unlike a share, a
 * function's cost does not depend on the other functions, but it does on the machine's speed.
 * Points are percent of the old total. docs/internals/statistics.md gives the method.
 */
#ifndef OP_PP_ANALYZE_COST_H
#define OP_PP_ANALYZE_COST_H

#include "pp/analyze/noise.h"

struct pp_extent {
	double runs;
	/* Seconds without a sample count too. */
	double seconds;
};

/*
 * How many runs and seconds a model's samples were taken in, which is what turns their weight into
 * a cost. The parts of a recording that a step of the wall clock has split are one run.
 */
struct pp_exposure {
	/* Groups of runs, or stretches of time if the runs cannot be told apart. */
	size_t batches;
	bool batches_are_runs;
	/* The batch of each of the model's periods. */
	uint32_t *batch_of;
	/* By column and batch. A run that has only other columns' samples is left out. */
	struct pp_extent (*extents)[PP_MOST_BATCHES];
	/* When the first and the last run started, in seconds on the wall clock. */
	double first_start;
	double last_start;
	/* True if any run is so. An open-ended run is not all of a command's life. */
	bool open_ended;
	bool timeless;
	bool unfinished;
	bool has_gaps;
};

/*
 * `exposure` starts as zeros, and lives as long as the report. The report's model has a time line,
 * and was loaded with `spec`.
 */
OP_MUST_CHECK struct op_error *pp_exposure_init(struct pp_exposure *exposure,
						struct pp_report *report,
						const struct pp_spec *spec);

/* These are opreport's exit statuses. */
enum pp_verdict {
	PP_VERDICT_PASS = 0,
	PP_VERDICT_REGRESSION = 2,
	PP_VERDICT_UNDECIDED = 3,
};

/* The verdict's name in JSON and on the HTML page. */
const char *pp_verdict_name(enum pp_verdict verdict);

/* The cost of all rows with one name, or the total cost. */
struct pp_cost {
	/* One of those rows. NULL for the total. */
	const struct pp_row *row;
	double weight[PP_SIDES];
	/* The growth, and its 95% noise. */
	double points;
	double noise;
	/* The noise comes from too few samples, and not from differences between batches. */
	bool lacks_samples;
	/* The change is beyond the noise, but a change of the machine's speed could explain it. */
	bool may_be_machine;
	enum pp_finding finding;
};

struct pp_cost_side {
	double runs;
	double seconds;
	/* The fraction of the samples that was lost. */
	double lost;
	bool unfinished;
	/* An unknown number of samples is missing. */
	bool has_gaps;
};

struct pp_cost_column {
	struct pp_cost_side sides[PP_SIDES];
	/* The points that both sides' lost samples stand for, which are added to each noise. */
	double lost_points;
	/* A side lacks so many samples, or an unknown number, that its costs mean nothing. */
	bool is_incomplete;
	/* Each side has several runs, which the batches tell apart. */
	bool is_repeated;
	/* The total, and then one for each `name_id`. */
	struct pp_cost *costs;
};

struct pp_costs {
	/* The growth that matters, in points. */
	double limit;
	bool per_run;
	/* The runs of the two sides were made in the same stretch of time. */
	bool alternate;
	/* How many costs each column has. */
	size_t count;
	struct pp_cost_column *columns;
	/* Set by pp_gate_judge(). */
	enum pp_verdict verdict;
};

/*
 * The reports are by symbol, have a time line, were loaded with `specs`, and have been compared.
 * Sets the current one's `costs`, which lives as long as that report.
 */
OP_MUST_CHECK struct op_error *pp_costs_measure(struct pp_report *const reports[PP_SIDES],
						const struct pp_specs *specs, double limit);

static inline const struct pp_cost *pp_row_cost(const struct pp_report *report,
						const struct pp_row *row, size_t column)
{
	return &report->costs->columns[column].costs[row->name_id];
}

/* Judges the report's `costs`, notes the verdict there, and gives the reasons on stderr. */
void pp_gate_judge(const struct pp_report *report);

#endif
