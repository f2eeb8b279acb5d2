// SPDX-License-Identifier: GPL-2.0-or-later
/* Which hours a report reads from sums and which from slices, as conditions for the server. */
#include "pp/fleet/query.h"

#include <inttypes.h>

#include "libop/base/clock.h"

/* A slice is filed under its start, and one that reaches into a range can start this much earlier.
 */
#define LONGEST_SLICE_SECONDS PP_SECONDS_PER_DAY
/* The same midpoint as decides for a local session. */
#define MIDDLE "start_ns + intDiv(end_ns - start_ns, 2)"
/* Bounds a condition's length. The last of so many ranges takes in all later ones. */
#define MOST_RANGES 32

struct range {
	int64_t first;
	int64_t last;
};

typedef OP_VECTOR(struct range) range_list;

struct pp_selection pp_scope_selection(const struct pp_scope *scope,
				       const struct op_buffer *condition, struct pp_key_set more)
{
	struct pp_selection selection = { 0 };
	struct pp_key_set *set = selection.sets;

	if (condition == &scope->by_sum) {
		*set++ = (struct pp_key_set){ "chosen_sums", &scope->sums };
	} else if (condition) {
		*set++ = (struct pp_key_set){ "open_hours", &scope->open_hours };
		*set++ = (struct pp_key_set){ "open_runs", &scope->open_runs };
	} else if (!scope->origins.all) {
		*set++ = (struct pp_key_set){ "chosen_runs", &scope->origins.runs };
	}
	if (condition != &scope->by_sum && !scope->origins.all)
		*set++ = (struct pp_key_set){ "chosen_origins", &scope->origins.chosen };
	*set = more;
	return selection;
}

void pp_append_in_span(struct op_buffer *sql, struct pp_time_span span)
{
	op_buffer_printf(sql, "(" MIDDLE " >= %" PRId64 " AND " MIDDLE " < %" PRId64 ")",
			 span.start_ns, span.end_ns);
}

bool pp_span_holds_sums(struct pp_time_span span, const struct pp_sums_row *sums)
{
	return span.start_ns <= sums->start_ns && sums->end_ns <= span.end_ns &&
	       sums->last_start_ns < span.end_ns;
}

/* Sums serve if each range takes all of their slices or touches none, and one takes them. */
static bool can_use(const struct pp_scope *scope, const struct pp_sums_row *sums)
{
	bool taken = !scope->spans.count;

	op_vector_for_each(span, &scope->spans) {
		if (pp_span_holds_sums(*span, sums))
			taken = true;
		else if (sums->start_ns < span->end_ns &&
			 (sums->end_ns > span->start_ns || sums->last_start_ns >= span->start_ns))
			return false;
	}
	return taken;
}

/* A slice that holds another lasts at least as long, so this never takes only the narrower one. */
static void append_overlap(struct op_buffer *sql, const struct pp_scope *scope)
{
	op_vector_for_each(span, &scope->spans)
		op_buffer_printf(sql,
				 "%s((end_ns > %" PRId64 " OR second >= %" PRId64
				 ") AND second <= %" PRId64 ")",
				 span == scope->spans.items ? " AND (" : " OR ", span->start_ns,
				 span->start_ns / OP_NS_PER_SECOND,
				 (OP_MAX(span->end_ns, 1) - 1) / OP_NS_PER_SECOND);
	op_buffer_append_text(sql, scope->spans.count ? ")" : "");
}

static struct op_error *take_hour(void *state, void *row)
{
	return op_vector_push(&((struct pp_scope *)state)->hours, *(struct pp_hour *)row);
}

static int compare_hours(const void *left, const void *right)
{
	const struct pp_hour *a = left, *b = right;

	return OP_ORDER_BY(OP_COMPARE(a->run, b->run),
			   OP_COMPARE(a->first_second, b->first_second));
}

/* Where the ranges leave out some of an hour's slices, its mark is not that of its sums. */
static void find_sums(struct pp_scope *scope)
{
	struct pp_hour *hours = scope->hours.items;

	for (size_t first = 0, end; first < scope->hours.count; first = end) {
		uint32_t day = hours[first].first_second / PP_SECONDS_PER_DAY;
		uint64_t mark = 0;
		bool whole = true;

		for (end = first; end < scope->hours.count && hours[end].run == hours[first].run &&
				  hours[end].first_second / PP_SECONDS_PER_DAY == day;
		     end++) {
			const struct pp_sums_row *sums =
				op_table_find(&scope->known_sums, &hours[end].mark);

			hours[end].sums = sums && can_use(scope, sums) ? sums : NULL;
			whole = whole && hours[end].sums;
			mark += hours[end].mark;
		}
		for (size_t i = first; whole && i < end; i++)
			hours[i].day_sums = op_table_find(&scope->known_sums, &mark);
	}
}

struct op_error *pp_scope_survey(struct pp_scope *scope)
{
	static const struct pp_field fields[] = { PP_FIELD(pp_hour, run, U64),
						  PP_FIELD(pp_hour, first_second, U32),
						  PP_FIELD(pp_hour, last_second, U32),
						  PP_FIELD(pp_hour, mark, U64),
						  { 0 } };
	struct pp_server *server = scope->server;
	struct pp_selection selection = pp_scope_selection(scope, NULL, (struct pp_key_set){ 0 });
	struct range range = { scope->spans.count ? INT64_MAX : 0,
			       scope->spans.count ? 0 : UINT32_MAX };
	OP_AUTO_BUFFER struct op_buffer where = { 0 };
	OP_AUTO_BUFFER struct op_buffer first_test = { 0 };

	op_vector_for_each(span, &scope->spans) {
		range.first = OP_MIN(range.first,
				     span->start_ns / OP_NS_PER_SECOND - LONGEST_SLICE_SECONDS);
		range.last = OP_MAX(range.last, span->end_ns / OP_NS_PER_SECOND);
	}
	pp_append_seconds(&where,
			  OP_MAX(range.first, (int64_t)server->first_day * PP_SECONDS_PER_DAY),
			  range.last);
	op_buffer_append_text(&where, scope->origins.all ? "" : " AND run IN chosen_runs");
	append_overlap(&where, scope);
	/* Of the day before the ranges, only this column is then read. */
	if (scope->spans.count)
		op_buffer_printf(&first_test, "PREWHERE end_ns >= %" PRId64,
				 (range.first + LONGEST_SLICE_SECONDS) * OP_NS_PER_SECOND);
	OP_TRY(op_buffer_check(&first_test));
	OP_TRY(op_buffer_check(&where));
	selection.fields = fields;
	selection.row = &(struct pp_hour){ 0 };
	selection.visit = take_hour;
	selection.state = scope;
	OP_TRY(pp_server_select(server, &selection,
				"SELECT any(run), min(second), max(second), sum(slice)"
				" FROM `%s`.slices%s %s WHERE %s GROUP BY " PP_HOUR_KEY,
				server->access.database, server->suffix,
				op_buffer_text(&first_test), where.bytes));
	op_vector_sort(&scope->hours, compare_hours);
	if (server->has_sums && scope->hours.count) {
		OP_TRY(pp_sums_read(server, selection, where.bytes, &scope->known_sums));
		find_sums(scope);
	}
	return pp_scope_plan(scope, PP_SECONDS_PER_DAY);
}

static int compare_ranges(const void *left, const void *right)
{
	return OP_COMPARE(((const struct range *)left)->first,
			  ((const struct range *)right)->first);
}

/* Appends a condition that takes at least these seconds. There must be some. */
static void append_ranges(struct op_buffer *sql, range_list *ranges)
{
	size_t written = 0;

	op_vector_sort(ranges, compare_ranges);
	for (size_t next = 0; next < ranges->count;) {
		struct range joined = ranges->items[next];

		for (written++;
		     next < ranges->count &&
		     (ranges->items[next].first <= joined.last + 1 || written == MOST_RANGES);
		     next++)
			joined.last = OP_MAX(joined.last, ranges->items[next].last);
		op_buffer_append_text(sql, written == 1 ? "((" : ") OR (");
		pp_append_seconds(sql, joined.first, joined.last);
	}
	op_buffer_append_text(sql, "))");
}

/* `is_sparse`: the ranges also span hours that are read from sums. */
static struct op_error *build_slice_conditions(struct pp_scope *scope, range_list *ranges,
					       bool is_sparse)
{
	OP_AUTO_BUFFER struct op_buffer bounds = { 0 };
	OP_AUTO_BUFFER struct op_buffer wanted = { 0 };

	/* Debian's server would not choose to test the time first, and reads whole days of columns.
	 */
	op_buffer_append_text(&bounds, "PREWHERE ");
	append_ranges(&bounds, ranges);
	op_buffer_append_text(&bounds, is_sparse ? " AND " PP_HOUR_KEY " IN open_hours" : "");
	op_buffer_append_text(&bounds, " WHERE run IN open_runs");
	op_buffer_printf(&scope->candidates, "%s AND " PP_HOUR_KEY " IN open_hours",
			 op_buffer_text(&bounds));
	append_overlap(&scope->candidates, scope);
	op_buffer_append_text(&wanted, scope->origins.all ? "" : " AND origin IN chosen_origins");
	op_vector_for_each(span, &scope->spans) {
		op_buffer_append_text(&wanted, span == scope->spans.items ? " AND (" : " OR ");
		pp_append_in_span(&wanted, *span);
	}
	op_buffer_append_text(&wanted, scope->spans.count ? ")" : "");
	OP_TRY(op_buffer_check(&bounds));
	OP_TRY(op_buffer_check(&wanted));
	OP_TRY(op_buffer_check(&scope->candidates));

	struct pp_contest contest = { scope->server->access.database, scope->candidates.bytes,
				      op_buffer_text(&wanted), false };

	op_buffer_printf(&scope->by_slice, "%s AND ", bounds.bytes);
	pp_append_winners(&scope->by_slice, contest);
	contest.batches = true;
	op_buffer_printf(&scope->by_batch, "%s AND ", bounds.bytes);
	pp_append_winners(&scope->by_batch, contest);
	return op_error_first(op_buffer_check(&scope->by_slice), op_buffer_check(&scope->by_batch));
}

static struct op_error *add_key(struct op_table *keys, uint64_t key)
{
	return op_table_insert(keys, &key, NULL) ? NULL : op_error_no_memory();
}

static void forget_plan(struct pp_scope *scope)
{
	op_table_deinit(&scope->sums);
	op_table_deinit(&scope->open_hours);
	op_table_deinit(&scope->open_runs);
	scope->sums = scope->open_hours = scope->open_runs = PP_KEYS_INIT;
	op_buffer_truncate(&scope->by_sum, 0);
	op_buffer_truncate(&scope->candidates, 0);
	op_buffer_truncate(&scope->by_slice, 0);
	op_buffer_truncate(&scope->by_batch, 0);
}

struct op_error *pp_scope_plan(struct pp_scope *scope, uint32_t longest)
{
	OP_SCOPED(op_vector_deinit) range_list open = { 0 };
	/* The hours since 1970 in which any run is read from slices, and from sums. */
	OP_SCOPED(op_table_deinit) struct op_table open_times = PP_KEYS_INIT;
	OP_SCOPED(op_table_deinit) struct op_table summed_times = PP_KEYS_INIT;
	struct range summed = { INT64_MAX, 0 };

	forget_plan(scope);
	op_vector_for_each(hour, &scope->hours) {
		const struct pp_sums_row *sums =
			hour->day_sums && hour->day_sums->seconds <= longest ? hour->day_sums :
									       hour->sums;
		bool is_open = !sums || sums->seconds > longest;

		OP_TRY(add_key(is_open ? &open_times : &summed_times,
			       hour->first_second / PP_SECONDS_PER_HOUR));
		if (is_open) {
			OP_TRY(add_key(&scope->open_runs, hour->run));
			OP_TRY(add_key(&scope->open_hours,
				       hour->run + hour->first_second / PP_SECONDS_PER_HOUR));
			OP_TRY(op_vector_push(
				&open, (struct range){ hour->first_second, hour->last_second }));
		} else if (op_table_find(&scope->origins.chosen, &sums->origin)) {
			OP_TRY(add_key(&scope->sums, sums->stamp.slice));
			summed.first = OP_MIN(summed.first, sums->stamp.second);
			summed.last = OP_MAX(summed.last, sums->stamp.second);
		}
	}
	if (scope->sums.count) {
		op_buffer_append_text(&scope->by_sum, "WHERE ");
		pp_append_seconds(&scope->by_sum, summed.first, summed.last);
		op_buffer_append_text(&scope->by_sum, " AND slice IN chosen_sums");
	}
	OP_TRY(op_buffer_check(&scope->by_sum));

	bool is_sparse = open_times.count > MOST_RANGES;

	op_table_for_each(const uint64_t, time, &open_times)
		is_sparse |= op_table_find(&summed_times, time) != NULL;
	return open.count ? build_slice_conditions(scope, &open, is_sparse) : NULL;
}
