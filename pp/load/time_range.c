// SPDX-License-Identifier: GPL-2.0-or-later
#include "pp/load/spec.h"

#include "cli/duration.h"
#include "libop/base/text.h"

#define DIGITS "0123456789"
/* Far beyond any recording, and far from overflow. */
#define MOST_SECONDS INT64_C(4000000000)

/* strptime() skips spaces and takes 30 February, so the shape and the date are checked apart. */
static const char *parse_date(const char *text, struct tm *clock)
{
	if (strspn(text, DIGITS) != 4 || text[4] != '-' || strspn(text + 5, DIGITS) != 2 ||
	    text[7] != '-')
		return NULL;

	const char *rest = strptime(text, "%Y-%m-%d", clock);
	struct tm normal = *clock;

	timegm(&normal);
	return normal.tm_mday == clock->tm_mday ? rest : NULL;
}

static const char *parse_time_of_day(const char *text, struct pp_moment *moment)
{
	const char *rest = strptime(text, "%H:%M", &moment->clock);

	if (rest && *rest == ':') {
		rest = strptime(rest, ":%S", &moment->clock);
		if (rest && *rest == '.' && strspn(rest + 1, DIGITS) == 1) {
			moment->elapsed_ns = (rest[1] - '0') * OP_NS_PER_SECOND / 10;
			rest += 2;
		}
	}
	moment->utc = rest && *rest == 'Z';
	return moment->utc ? rest + 1 : rest;
}

static const char *parse_elapsed(const char *text, bool needs_unit, struct pp_moment *moment)
{
	double seconds = 0;
	const char *rest = cli_duration_read(text, needs_unit, &seconds);

	moment->elapsed_ns =
		(int64_t)(OP_MIN(seconds, (double)MOST_SECONDS) * (double)OP_NS_PER_SECOND);
	return rest;
}

/* Returns what follows the moment, or NULL. */
static const char *parse_moment(const char *text, struct pp_moment *moment)
{
	const char *rest = parse_date(text, &moment->clock);

	if (rest) {
		moment->kind = PP_MOMENT_DATE;
		return *rest == 'T' || *rest == ' ' ? parse_time_of_day(rest + 1, moment) : rest;
	}
	if (!*text || *text == '-')
		return text;
	if (text[strspn(text, DIGITS)] == ':') {
		moment->kind = PP_MOMENT_TIME_OF_DAY;
		return parse_time_of_day(text, moment);
	}
	moment->kind = PP_MOMENT_ELAPSED;
	return parse_elapsed(text, false, moment);
}

static int64_t clock_ns(struct tm clock, bool utc)
{
	clock.tm_isdst = -1;

	int64_t seconds = utc ? timegm(&clock) : mktime(&clock);

	return OP_MIN(OP_MAX(seconds, 0), 2 * MOST_SECONDS) * OP_NS_PER_SECOND;
}

/* The moment's time of day, on the day of `near_ns` or so many days after it. */
static int64_t on_day(const struct pp_moment *moment, int64_t near_ns, int days)
{
	time_t seconds = (time_t)(near_ns / OP_NS_PER_SECOND);
	struct tm day = { 0 };

	(moment->utc ? gmtime_r : localtime_r)(&seconds, &day);
	day.tm_mday += days;
	day.tm_hour = moment->clock.tm_hour;
	day.tm_min = moment->clock.tm_min;
	day.tm_sec = moment->clock.tm_sec;
	return clock_ns(day, moment->utc) + moment->elapsed_ns;
}

static int64_t fixed_ns(const struct pp_moment *moment, int64_t start_ns)
{
	if (moment->kind == PP_MOMENT_DATE)
		return clock_ns(moment->clock, moment->utc) + moment->elapsed_ns;
	return start_ns + OP_MIN(moment->elapsed_ns, INT64_MAX - OP_MAX(start_ns, 0));
}

/* `length` follows the word "last". */
static struct op_error *parse_last(const char *text, const char *length, struct pp_moment *moment)
{
	const char *rest = parse_elapsed(length + strspn(length, "- "), false, moment);

	moment->kind = PP_MOMENT_BEFORE_END;
	if (rest && !*rest && moment->elapsed_ns)
		return NULL;
	return op_error_create(
		OP_ERROR_INVALID,
		"'time:%s' is no range; write time:last-5min, with one of the units " CLI_DURATION_UNITS,
		text);
}

struct op_error *pp_time_range_parse(const char *text, struct pp_time_range *range)
{
	*range = (struct pp_time_range){ 0 };
	if (op_text_after(text, "last"))
		return parse_last(text, text + strlen("last"), &range->from);

	const char *rest = parse_moment(text, &range->from);

	rest = rest && *rest == '-' ? parse_moment(rest + 1, &range->to) : NULL;
	if (!rest || *rest)
		return op_error_create(
			OP_ERROR_INVALID,
			"'time:%s' is no range; write time:last-5min, or FROM-TO in seconds from the start (time:10-20, time:5m-), as times of day (time:14:00-14:30) or with a date (time:2030-01-31T14:00-14:30)",
			text);

	/* A range is in one time zone, whichever end has the Z. */
	range->from.utc = range->to.utc = range->from.utc || range->to.utc;

	enum pp_moment_kind kind = range->from.kind;

	if (kind == range->to.kind && (kind == PP_MOMENT_ELAPSED || kind == PP_MOMENT_DATE) &&
	    fixed_ns(&range->from, 0) >= fixed_ns(&range->to, 0))
		return op_error_create(OP_ERROR_INVALID, "'time:%s' must end after it starts",
				       text);
	return NULL;
}

struct pp_time_span pp_time_range_resolve(const struct pp_time_range *range,
					  struct pp_time_span recorded)
{
	struct pp_time_span span = { fixed_ns(&range->from, recorded.start_ns),
				     fixed_ns(&range->to, recorded.start_ns) };

	if (range->from.kind == PP_MOMENT_BEFORE_END)
		span.start_ns = recorded.end_ns - range->from.elapsed_ns;
	if (range->from.kind == PP_MOMENT_TIME_OF_DAY) {
		int64_t limit_ns = range->to.kind == PP_MOMENT_DATE ? span.end_ns : recorded.end_ns;

		span.start_ns = on_day(&range->from, limit_ns, 0);
		if (span.start_ns >= limit_ns)
			span.start_ns = on_day(&range->from, limit_ns, -1);
	}
	if (range->to.kind == PP_MOMENT_TIME_OF_DAY) {
		span.end_ns = on_day(&range->to, span.start_ns, 0);
		if (span.end_ns <= span.start_ns)
			span.end_ns = on_day(&range->to, span.start_ns, 1);
	}
	if (range->to.kind == PP_MOMENT_OPEN)
		span.end_ns = INT64_MAX;
	return span;
}

void pp_time_span_describe(struct pp_time_span span, struct op_buffer *text)
{
	op_buffer_printf(text, "%s to %s", op_time_text(span.start_ns, localtime_r, "%FT%T").text,
			 op_time_text(span.end_ns, localtime_r, "%FT%T").text);
}
