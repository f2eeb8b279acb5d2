/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The value of a time: term. It is resolved against the times that a session recorded. */
#ifndef OP_PP_LOAD_TIME_RANGE_H
#define OP_PP_LOAD_TIME_RANGE_H

#include <stdbool.h>
#include <stdint.h>
#include <time.h>

#include "libop/base/buffer.h"

enum pp_moment_kind {
	PP_MOMENT_OPEN,
	PP_MOMENT_ELAPSED,
	PP_MOMENT_TIME_OF_DAY,
	PP_MOMENT_DATE,
};

struct pp_moment {
	enum pp_moment_kind kind;
	int64_t elapsed_ns;
	struct tm clock;
	bool utc;
};

struct pp_time_range {
	struct pp_moment from;
	struct pp_moment to;
};

/* Nanoseconds since 1970. */
struct pp_time_span {
	int64_t start_ns;
	int64_t end_ns;
};

OP_MUST_CHECK struct op_error *pp_time_range_parse(const char *text, struct pp_time_range *range);

/* A time without a date is the latest one that `recorded` has reached. */
struct pp_time_span pp_time_range_resolve(const struct pp_time_range *range,
					  struct pp_time_span recorded);

/* In local time, as a time: term takes it. */
void pp_time_span_describe(struct pp_time_span span, struct op_buffer *text);

#endif
