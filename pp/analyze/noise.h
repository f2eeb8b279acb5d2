/* SPDX-License-Identifier: GPL-2.0-or-later */
/* How far a share may be from the truth. docs/internals/statistics.md gives the method. */
#ifndef OP_PP_ANALYZE_NOISE_H
#define OP_PP_ANALYZE_NOISE_H

#include "pp/analyze/report.h"

/* The probability that an interval misses, and that a report has any false alarm. */
#define PP_CHANCE 0.05
/* From this many degrees of freedom on, Student's distribution is taken for the normal one. */
#define PP_NORMAL_FREEDOM 128
/* A row with fewer samples on both sides together is not tested, as it cannot be significant. */
#define PP_LEAST_COMPARED_SAMPLES 10
/* With fewer degrees of freedom, batches hardly show how much a function varies. */
#define PP_LEAST_FREEDOM 3
/* Samples are lost where a program is busiest, so beyond this fraction the rest says little. */
#define PP_HEAVY_LOSS 0.1

/* The variance of an estimate, and the degrees of freedom of that variance. */
struct pp_spread {
	double variance;
	double freedom;
};

/*
 * `residuals` has, for each batch, how far it pulls the estimate. Batches `in_sequence` follow one
 * another in time, and so may be correlated. Fewer than two batches give zeros.
 */
struct pp_spread pp_spread_of(const double *residuals, size_t count, bool in_sequence);

/* A confidence interval of a share, in percent. */
struct pp_interval {
	double low;
	double high;
};

/* The 95% interval of `amounts` as a share of `whole`. The model has batches. */
struct pp_interval pp_share_interval(const struct pp_model *model, const struct pp_amount *amounts,
				     const struct pp_amount *whole, size_t column);

/* The value of Student's t that is exceeded, in either direction, with probability `chance`. */
double pp_student_limit(unsigned int freedom, double chance);

enum pp_finding {
	/* Any change is known to be small. */
	PP_WITHIN_NOISE,
	/* No change is proven, and a large one is not ruled out. */
	PP_TOO_LITTLE_DATA,
	PP_GREW,
	PP_SHRANK,
};

/* The finding's name in JSON and on the HTML page. */
const char *pp_finding_name(enum pp_finding finding);

/* A change of share in a differential. All but `finding` are in percentage points. */
struct pp_difference {
	double before;
	double after;
	double noise;
	enum pp_finding finding;
};

/* The fraction of the event's samples that was lost. What a filter left out is no loss. */
double pp_lost_fraction(const struct pp_model *model, const struct pp_event *event);

/* Counts the comparisons that the noise is corrected for. Call it before any row is hidden. */
void pp_report_count_comparisons(struct pp_report *report);

/* False for a share that one side cannot have. */
bool pp_row_difference(const struct pp_report *report, const struct pp_row *row, size_t column,
		       struct pp_difference *difference);

enum pp_finding pp_row_finding(const struct pp_report *report, const struct pp_row *row,
			       size_t column);

/* Says on stderr when the recording is too short to show how its shares vary. */
void pp_noise_explain(const struct pp_model *model);

#endif
