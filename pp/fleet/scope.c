// SPDX-License-Identifier: GPL-2.0-or-later
/* What a report takes of the fleet: its ranges of time, and the runs that have slices in them. */
#include "pp/fleet/query.h"

#include <inttypes.h>

#include "cli/message.h"
#include "pp/load/session.h"

#define MOST_NOTED_RUNS 3

/* An origin's slices in the scope. */
struct extent {
	uint64_t origin;
	int64_t start_ns;
	int64_t end_ns;
	/* For each time: value, and one more, whether it took any. */
	struct pp_words matches;
};

struct survey {
	struct pp_scope *scope;
	struct pp_term *times;
	struct op_profile *profile;
	/* Of struct extent, by origin. */
	struct op_table extents;
	OP_VECTOR(struct pp_keyed_run) runs;
	/* All that the origins have recorded, as far as it is known. */
	struct pp_time_span recorded;
	struct op_buffer matches;
	/* Of the first session that has slices in the scope. */
	const char *uuid;
};

static void survey_deinit(struct survey *survey)
{
	op_table_deinit(&survey->extents);
	op_vector_deinit(&survey->runs);
	op_buffer_deinit(&survey->matches);
}

void pp_scope_deinit(struct pp_scope *scope)
{
	op_table_deinit(&scope->origins.chosen);
	op_table_deinit(&scope->origins.runs);
	op_vector_deinit(&scope->spans);
	op_vector_deinit(&scope->hours);
	op_table_deinit(&scope->known_sums);
	op_table_deinit(&scope->sums);
	op_table_deinit(&scope->open_hours);
	op_table_deinit(&scope->open_runs);
	op_buffer_deinit(&scope->by_sum);
	op_buffer_deinit(&scope->candidates);
	op_buffer_deinit(&scope->by_slice);
	op_buffer_deinit(&scope->by_batch);
	op_vector_deinit(&scope->run_keys);
}

static struct pp_selection select_span(const struct pp_scope *scope,
				       const struct op_buffer *condition, struct pp_time_span *span)
{
	static const struct pp_field fields[] = { PP_FIELD(pp_time_span, start_ns, I64),
						  PP_FIELD(pp_time_span, end_ns, I64),
						  { 0 } };
	struct pp_selection selection =
		pp_scope_selection(scope, condition, (struct pp_key_set){ 0 });

	selection.fields = fields;
	selection.row = span;
	return selection;
}

/* Asks for one end of the span. `end_ns` is zero if the origins have no slices on those days. */
static struct op_error *find_span_of_days(const struct pp_scope *scope, const char *columns,
					  int64_t first, int64_t last, struct pp_time_span *span)
{
	struct pp_selection selection = select_span(scope, NULL, span);

	return pp_server_select(
		scope->server, &selection,
		"SELECT %s FROM `%s`.slices%s WHERE day >= toDate(%" PRId64
		") AND day <= toDate(%" PRId64 ")%s",
		columns, scope->server->access.database, scope->server->suffix,
		OP_MAX(first, scope->server->first_day), OP_MIN(last, PP_LAST_DAY),
		scope->origins.all ? "" : " AND run IN chosen_runs AND origin IN chosen_origins");
}

/* The origins tell on which day to look first. Only if that has no slices are more days read. */
static struct op_error *find_recorded(struct survey *survey, bool with_start)
{
	const struct pp_scope *scope = survey->scope;
	struct pp_time_span span = { 0 };
	int64_t first = PP_LAST_DAY, last = 0;

	op_table_for_each(const struct pp_origin_row, origin, &scope->origins.chosen) {
		first = OP_MIN(first, pp_day_of(origin->run.wall_start_ns));
		last = OP_MAX(last, origin->entry.day);
	}
	first = OP_MAX(first, scope->server->first_day);
	for (int64_t days = 1; !survey->recorded.end_ns && days < 4 * PP_LAST_DAY; days *= 4) {
		OP_TRY(find_span_of_days(scope, "toInt64(0), max(end_ns)", last + 1 - days,
					 PP_LAST_DAY, &span));
		survey->recorded.end_ns = span.end_ns;
	}
	for (int64_t days = 1; with_start && survey->recorded.end_ns &&
			       !survey->recorded.start_ns && days < 4 * PP_LAST_DAY;
	     days *= 4) {
		OP_TRY(find_span_of_days(scope, "min(start_ns), toInt64(count())", 0,
					 first + days - 1, &span));
		survey->recorded.start_ns = span.start_ns;
		with_start = !span.end_ns;
	}
	return NULL;
}

static struct op_error *resolve_times(struct survey *survey)
{
	op_vector_for_each(value, &survey->times->values) {
		enum pp_moment_kind from = value->time.from.kind, to = value->time.to.kind;
		bool needs_start = from == PP_MOMENT_OPEN || from == PP_MOMENT_ELAPSED ||
				   to == PP_MOMENT_ELAPSED;

		if (needs_start || from == PP_MOMENT_TIME_OF_DAY || from == PP_MOMENT_BEFORE_END)
			OP_TRY(find_recorded(survey, needs_start));
		OP_TRY(op_vector_push(&survey->scope->spans,
				      pp_time_range_resolve(&value->time, survey->recorded)));
	}
	return NULL;
}

static struct op_error *take_extent(void *state, void *row)
{
	struct survey *survey = state;
	const struct extent *extent = row;
	bool added;

	/* An unknown origin has sent its first slices since we asked for the origins. */
	if (!op_table_find(&survey->scope->origins.chosen, &extent->origin) ||
	    extent->start_ns < 0 || extent->end_ns < extent->start_ns)
		return NULL;

	struct extent *known = op_table_insert(&survey->extents, &extent->origin, &added);

	if (!known)
		return op_error_no_memory();
	known->start_ns = added ? extent->start_ns : OP_MIN(known->start_ns, extent->start_ns);
	known->end_ns = OP_MAX(known->end_ns, extent->end_ns);
	for (size_t i = 0; i < extent->matches.count && i < survey->times->values.count; i++)
		survey->times->values.items[i].matched |= extent->matches.items[i] != 0;
	return NULL;
}

static struct op_error *find_summed_extents(struct survey *survey)
{
	const struct pp_scope *scope = survey->scope;

	op_vector_for_each(hour, &scope->hours) {
		const struct pp_sums_row *sums = hour->sums;

		if (!sums || !op_table_find(&scope->origins.chosen, &sums->origin))
			continue;
		for (size_t i = 0; i < scope->spans.count; i++)
			survey->times->values.items[i].matched |=
				pp_span_holds_sums(scope->spans.items[i], sums);
		OP_TRY(take_extent(survey, &(struct extent){ .origin = sums->origin,
							     .start_ns = sums->start_ns,
							     .end_ns = sums->end_ns }));
	}
	return NULL;
}

static struct op_error *add_run(struct survey *survey, const struct extent *extent)
{
	const struct pp_origin_row *origin =
		op_table_find(&survey->scope->origins.chosen, &extent->origin);
	struct op_run run = origin->run;

	if (!survey->uuid)
		survey->uuid = origin->uuid;
	survey->scope->many_sessions |= strcmp(survey->uuid, origin->uuid) != 0;
	run.wall_start_ns = extent->start_ns;
	run.duration_ns = extent->end_ns - extent->start_ns;
	return op_vector_push(&survey->runs, (struct pp_keyed_run){ run, origin->run_key });
}

static int compare_runs(const void *left, const void *right)
{
	const struct pp_keyed_run *a = left, *b = right;

	return OP_ORDER_BY(OP_COMPARE(a->run.wall_start_ns, b->run.wall_start_ns),
			   strcmp(a->run.host, b->run.host), OP_COMPARE(a->key, b->key));
}

static struct op_error *find_open_extents(struct survey *survey)
{
	static const struct pp_field fields[] = { PP_FIELD(extent, origin, U64),
						  PP_FIELD(extent, start_ns, I64),
						  PP_FIELD(extent, end_ns, I64),
						  PP_FIELD(extent, matches, WORDS),
						  { 0 } };
	const struct pp_scope *scope = survey->scope;
	struct pp_selection selection =
		pp_scope_selection(scope, &scope->by_slice, (struct pp_key_set){ 0 });

	op_vector_for_each(span, &scope->spans) {
		op_buffer_append_text(&survey->matches, "countIf");
		pp_append_in_span(&survey->matches, *span);
		op_buffer_append_text(&survey->matches, ", ");
	}
	OP_TRY(op_buffer_check(&survey->matches));
	selection.fields = fields;
	selection.row = &(struct extent){ 0 };
	selection.arena = &survey->profile->arena;
	selection.visit = take_extent;
	selection.state = survey;
	return pp_server_select(scope->server, &selection,
				"SELECT origin, min(start_ns), max(end_ns), [%scount()]"
				" FROM `%s`.slices%s %s GROUP BY origin",
				op_buffer_text(&survey->matches), scope->server->access.database,
				scope->server->suffix, scope->by_slice.bytes);
}

static struct op_error *find_runs(struct survey *survey)
{
	OP_TRY(find_summed_extents(survey));
	if (survey->scope->by_slice.size)
		OP_TRY(find_open_extents(survey));
	op_table_for_each(const struct extent, extent, &survey->extents)
		OP_TRY(add_run(survey, extent));
	op_vector_sort(&survey->runs, compare_runs);
	op_vector_for_each(keyed, &survey->runs) {
		OP_TRY(op_vector_push(&survey->profile->runs, keyed->run));
		OP_TRY(op_vector_push(&survey->scope->run_keys, keyed->key));
	}
	return NULL;
}

/* Each machine has its own notes, and a thousand would bury the report. */
static struct op_error *limit_notes(struct op_profile *profile)
{
	OP_SCOPED(op_string_pool_deinit) struct op_string_pool notes = { 0 };
	size_t hidden = 0;

	op_vector_for_each(run, &profile->runs) {
		uint32_t id = 0;

		if (*run->notes)
			OP_TRY(op_string_pool_add(&notes, run->notes, &id));
		if (id >= MOST_NOTED_RUNS) {
			run->notes = "";
			hidden++;
		}
	}
	if (hidden)
		cli_note("the notes of %zu more runs are not shown; choose fewer with host:",
			 hidden);
	return NULL;
}

static struct op_error *note_coarse_cut(const struct survey *survey, const char *term,
					struct pp_time_span span)
{
	const struct pp_scope *scope = survey->scope;
	struct pp_time_span cut = { 0 };
	struct pp_selection selection = select_span(scope, &scope->candidates, &cut);
	OP_AUTO_BUFFER struct op_buffer text = { 0 };

	if (!scope->candidates.size)
		return NULL;
	OP_TRY(pp_server_select(
		scope->server, &selection,
		"SELECT min(start_ns), max(end_ns) FROM `%s`.slices%s %s%s"
		" AND end_ns - start_ns > %" PRId64 " AND ((start_ns < %" PRId64
		" AND end_ns > %" PRId64 ") OR (start_ns < %" PRId64 " AND end_ns > %" PRId64 "))",
		scope->server->access.database, scope->server->suffix, scope->candidates.bytes,
		scope->origins.all ? "" : " AND origin IN chosen_origins", PP_NOTABLE_OVERHANG_NS,
		span.start_ns, span.start_ns, span.end_ns, span.end_ns));
	if (!cut.end_ns)
		return NULL;
	pp_time_span_describe(cut, &text);
	cli_note(
		"some samples from %s are stored in long slices, each of which 'time:%s' takes or leaves out whole",
		op_buffer_text(&text), term);
	return NULL;
}

static struct op_error *check_matches(struct survey *survey)
{
	const char *url = survey->scope->server->access.url;

	op_vector_for_each(value, &survey->times->values) {
		OP_AUTO_BUFFER struct op_buffer when = { 0 };

		OP_TRY(note_coarse_cut(
			survey, value->text,
			survey->scope->spans.items[value - survey->times->values.items]));
		if (value->matched)
			continue;
		OP_TRY(find_recorded(survey, true));
		if (!survey->recorded.end_ns)
			break;
		pp_time_span_describe(survey->recorded, &when);

		struct op_error *error = op_error_create(
			OP_ERROR_NOT_FOUND, "'time:%s' matches nothing; %s has these hosts from %s",
			value->text, url, op_buffer_text(&when));

		if (!survey->profile->runs.count)
			return error;
		cli_warn_of(error);
	}
	if (!survey->profile->runs.count)
		return op_error_create(
			OP_ERROR_NOT_FOUND,
			"%s has no samples of these hosts: they were dropped for their age, or their first push is not complete",
			url);
	return NULL;
}

struct op_error *pp_scope_init(struct pp_scope *scope, struct pp_server *server,
			       struct pp_spec *spec, struct op_profile *profile)
{
	OP_SCOPED(survey_deinit)
	struct survey survey = { .scope = scope,
				 .times = &spec->terms[PP_TAG_TIME],
				 .profile = profile,
				 .extents = OP_TABLE_INIT_KEYED(struct extent, origin) };

	scope->server = server;
	OP_TRY(pp_origins_choose(&scope->origins, server, spec, &profile->arena));
	OP_TRY(resolve_times(&survey));
	OP_TRY(pp_scope_survey(scope));
	OP_TRY(find_runs(&survey));
	OP_TRY(check_matches(&survey));
	return limit_notes(profile);
}
