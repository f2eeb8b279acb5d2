/* SPDX-License-Identifier: GPL-2.0-or-later */
/* How far a share may be from the truth. docs/confidence.md gives the method. */
#ifndef OP_PP_MODEL_NOISE_H
#define OP_PP_MODEL_NOISE_H

#include "pp/model/report.h"

/* Of an interval that misses, and of any false alarm in one report. */
#define PP_CHANCE 0.05
/* From here on Student's distribution is taken for the normal one. */
#define PP_NORMAL_FREEDOM 128

/* In percent. */
struct pp_interval {
	double low;
	double high;
};

/* The 95% interval of `tallies` as a share of `whole`. The model has batches. */
struct pp_interval pp_share_interval(const struct pp_model *model, const struct pp_tally *tallies,
				     const struct pp_tally *whole, size_t column);

/* The value of Student's t that is exceeded, in either direction, with probability `chance`. */
double pp_student_limit(unsigned int freedom, double chance);

/* A change of share in a differential. All but `significant` are in percentage points. */
struct pp_difference {
	double before;
	double after;
	double noise;
	bool significant;
};

/* Counts the comparisons that the noise is corrected for, so it precedes any threshold. */
void pp_report_count_comparisons(struct pp_report *report);

/* With `times` as many samples as were recorded. False for a share that one side cannot have. */
bool pp_row_difference(const struct pp_report *report, const struct pp_row *row, size_t column,
		       double times, struct pp_difference *difference);

bool pp_row_changed(const struct pp_report *report, const struct pp_row *row, size_t column);

/* Says on stderr when the recording is too short to show how its shares vary. */
void pp_noise_explain(const struct pp_model *model);

#endif
