/* SPDX-License-Identifier: GPL-2.0-or-later */
/* How much a selection cost over time: rows that fit a screen, and the stretch that stands out. */
#ifndef OP_PP_ANALYZE_ACTIVITY_H
#define OP_PP_ANALYZE_ACTIVITY_H

#include "pp/load/spec.h"
#include "pp/model/model.h"

/* A rate is weight a second. For a timed event, 10^9 of that is one CPU or one waiting thread. */
struct pp_activity_row {
	struct pp_time_span span;
	/* How much of the span was recorded and selected. */
	int64_t recorded_ns;
	uint64_t weight;
	double rate;
	/* The highest rate of one period in the row. */
	double peak_rate;
	/* The function with the most weight, its program, and that weight. NULL in an empty row. */
	const struct pp_symbol *symbol;
	const struct pp_image *program;
	uint64_t symbol_weight;
};

struct pp_activity {
	const struct pp_column *column;
	int64_t step_ns;
	OP_VECTOR(struct pp_activity_row) rows;
	/* The median over the recorded time. */
	double usual_rate;
	/* The stretch around the highest rate. Its `rate` is 0 if no stretch stands out. */
	struct pp_activity_row spike;
};

/*
 * For the model's first column, without idle time. The model needs `timeline.on_grid`. `activity`
 * starts as zeros, and needs its deinit even after a failure.
 */
OP_MUST_CHECK struct op_error *pp_activity_measure(const struct pp_model *model,
						   struct pp_activity *activity);
void pp_activity_deinit(struct pp_activity *activity);

#endif
