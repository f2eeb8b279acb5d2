/* SPDX-License-Identifier: GPL-2.0-or-later */
/* One event per another, such as instructions per cycle. Time counts in milliseconds. */
#ifndef OP_PP_ANALYZE_RATIO_H
#define OP_PP_ANALYZE_RATIO_H

#include "pp/model/model.h"

/* All zeros is none. */
struct pp_ratio {
	const struct pp_column *numerator;
	const struct pp_column *denominator;
	/* The indexes of those two. */
	size_t above;
	size_t below;
};

/* Whether the model's columns are two events that have a ratio without the user's choice. */
bool pp_ratio_is_obvious(const struct pp_model *model);

/* `text` is "EVENT/EVENT", or has no names to divide one of two events by the more like time. */
OP_MUST_CHECK struct op_error *pp_ratio_choose(const struct pp_model *model, const char *text,
					       struct pp_ratio *ratio);

/* Of a row's amounts. False if too few samples are there to divide by. */
bool pp_ratio_of(const struct pp_ratio *ratio, const struct pp_amount *amounts, double *value);

#endif
