/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Which of a session's slices a report takes, and how it groups them in time. */
#ifndef OP_PP_LOAD_PERIODS_H
#define OP_PP_LOAD_PERIODS_H

#include "libop/base/clock.h"
#include "pp/load/load.h"

/* Slices of a second are expected to overhang a range by less than this. */
#define PP_NOTABLE_OVERHANG_NS (2 * OP_NS_PER_SECOND)

struct pp_period_request {
	const struct pp_query *query;
	struct pp_spec *spec;
};

/* False if the session's totals will do, which cost less than its slices. */
bool pp_periods_are_needed(const struct pp_period_request *request);

/* An op_period_assigner for a struct pp_period_request. Marks the time: values that it meets. */
OP_MUST_CHECK struct op_error *pp_periods_assign(void *request, const struct op_profile *profile,
						 struct op_slice_span *slices, size_t count);

/* From the start of the first run to the end of the last. */
struct pp_time_span pp_recorded_span(const struct op_profile *profile);

/* After loading: fails if time: took nothing, and warns of a single value that took nothing. */
OP_MUST_CHECK struct op_error *pp_periods_check(const struct pp_sessions *sessions,
						const struct pp_spec *spec);

/* Leaves each slice in only one of a session's copies, and removes a copy that keeps none. */
OP_MUST_CHECK struct op_error *pp_copies_count_once(struct pp_sessions *sessions,
						    struct pp_period_request *request);

#endif
