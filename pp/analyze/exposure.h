/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * How many runs and seconds a model's samples were taken in, which is what turns their weight into
 * a cost. The parts of a recording that a step of the wall clock has split are one run.
 */
#ifndef OP_PP_ANALYZE_EXPOSURE_H
#define OP_PP_ANALYZE_EXPOSURE_H

#include "pp/load/spec.h"
#include "pp/model/model.h"

struct pp_extent {
	double runs;
	/* Seconds without a sample count too. */
	double seconds;
};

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

/* `exposure` starts as zeros. The model has a time line, and was loaded with `spec`. */
OP_MUST_CHECK struct op_error *pp_exposure_init(struct pp_exposure *exposure,
						const struct pp_model *model,
						const struct pp_spec *spec);
void pp_exposure_deinit(struct pp_exposure *exposure);

#endif
