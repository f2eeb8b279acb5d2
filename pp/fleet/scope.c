// SPDX-License-Identifier: GPL-2.0-or-later
/* Which of the fleet's runs and slices a report takes, as a condition for the server. */
#include "pp/fleet/query.h"

#include <inttypes.h>

#include "cli/message.h"
#include "pp/load/session.h"

struct choice {
	struct pp_origins *origins;
	struct pp_spec *spec;
	size_t seen;
};

static bool have_same_key(const char *label, const char *other)
{
	return !strncmp(label, other, strcspn(label, "=") + 1);
}

/* Values with one key are alternatives, and each key must be met. */
static bool has_labels(const struct pp_term *term, struct pp_texts labels)
{
	op_vector_for_each(value, &term->values) {
		bool met = false;

		op_vector_for_each(other, &term->values) {
			for (size_t i = 0; i < labels.count; i++)
				met = met || (have_same_key(value->text, other->text) &&
					      pp_pattern_matches(other->text, labels.items[i]));
		}
		if (!met)
			return false;
	}
	return true;
}

static struct op_error *judge(struct pp_spec *spec, const struct pp_origin_row *row, bool *chosen)
{
	const struct pp_term *terms = spec->terms;
	bool found[PP_TAGS] = { false };

	OP_TRY(pp_spec_offer(spec, PP_TAG_HOST, row->run.host, found));
	OP_TRY(pp_spec_offer(spec, PP_TAG_SESSION, row->session, found));
	OP_TRY(pp_spec_offer(spec, PP_TAG_SESSION_EXCLUDE, row->session, found));
	for (size_t i = 0; i < row->labels.count; i++) {
		bool asked = !op_text_after(row->labels.items[i], "host=");

		/* A thousand hosts would crowd the other labels out of an error's list. */
		op_vector_for_each(value, &terms[PP_TAG_LABEL].values)
			asked = asked || have_same_key(value->text, row->labels.items[i]);
		if (asked)
			OP_TRY(pp_spec_offer(spec, PP_TAG_LABEL, row->labels.items[i], found));
	}
	*chosen = (found[PP_TAG_HOST] || !terms[PP_TAG_HOST].values.count) &&
		  (found[PP_TAG_SESSION] || !terms[PP_TAG_SESSION].values.count) &&
		  !found[PP_TAG_SESSION_EXCLUDE] && has_labels(&terms[PP_TAG_LABEL], row->labels);
	return NULL;
}

/* Until the server has merged them, a run has a row for each state that it was sent in. */
static struct op_error *take_origin(void *state, void *record)
{
	struct choice *choice = state;
	struct pp_origins *origins = choice->origins;
	const struct pp_origin_row *row = record;
	bool chosen, added;

	choice->seen++;
	OP_TRY(judge(choice->spec, row, &chosen));
	origins->all &= chosen;
	if (!chosen)
		return NULL;

	struct pp_origin_row *known = op_table_insert(&origins->chosen, &row->entry.key, &added);

	if (!known || !op_table_insert(&origins->runs, &row->run_key, NULL))
		return op_error_no_memory();
	if (added || strlen(row->run.notes) + row->run.finished >
			     strlen(known->run.notes) + known->run.finished)
		*known = *row;
	return NULL;
}

/* Matches host:, label:, session: and session-exclude:. An empty choice is an error. */
static struct op_error *choose_origins(struct pp_origins *origins, struct pp_server *server,
				       struct pp_spec *spec, struct op_arena *arena)
{
	static const enum pp_tag tags[] = { PP_TAG_HOST, PP_TAG_LABEL, PP_TAG_SESSION };
	struct choice choice = { origins, spec, 0 };
	struct pp_selection selection = { .row = &(struct pp_origin_row){ .run_key = 0 },
					  .arena = arena,
					  .visit = take_origin,
					  .state = &choice };

	*origins = (struct pp_origins){ OP_TABLE_INIT_KEYED(struct pp_origin_row, entry.key),
					PP_KEYS_INIT, true };
	OP_TRY(pp_server_read(server, PP_TABLE_ORIGINS, NULL, selection));
	if (!choice.seen)
		return op_error_create(
			OP_ERROR_NOT_FOUND,
			"the fleet at %s has no samples yet; send some with 'opexport --push=URL'",
			server->access.url);
	for (size_t i = 0; i < OP_COUNT_OF(tags); i++)
		OP_TRY(pp_spec_check_term(spec, tags[i]));
	if (!origins->chosen.count)
		return op_error_create(
			OP_ERROR_NOT_FOUND,
			"no run in the fleet meets host:, label: and session: together; try with fewer of them");
	return NULL;
}

/* A slice is filed under the day of its start, which for a range's first may be the one before. */
#define LONGEST_SLICE_SECONDS PP_SECONDS_PER_DAY
/* The same midpoint as decides for a local session. */
#define MIDDLE "start_ns + intDiv(end_ns - start_ns, 2)"
#define MOST_NOTED_RUNS 3

struct bounds {
	int64_t first_second;
	int64_t last_second;
};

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
	OP_VECTOR(struct pp_time_span) spans;
	OP_VECTOR(struct pp_keyed_run) runs;
	/* All that the origins have recorded, once it is known. */
	struct pp_time_span recorded;
	struct op_buffer matches;
	/* Of the first session that has slices in the scope. */
	const char *uuid;
};

static void survey_deinit(struct survey *survey)
{
	op_vector_deinit(&survey->spans);
	op_vector_deinit(&survey->runs);
	op_buffer_deinit(&survey->matches);
}

void pp_scope_deinit(struct pp_scope *scope)
{
	op_table_deinit(&scope->origins.chosen);
	op_table_deinit(&scope->origins.runs);
	op_buffer_deinit(&scope->by_slice);
	op_buffer_deinit(&scope->by_batch);
	op_vector_deinit(&scope->run_keys);
}

struct pp_selection pp_scope_selection(const struct pp_scope *scope, struct pp_key_set more)
{
	if (scope->origins.all)
		return (struct pp_selection){ .sets = { more } };
	return (struct pp_selection){
		.sets = { { "chosen_origins", &scope->origins.chosen },
			  { "chosen_runs", &scope->origins.runs },
			  more },
	};
}

static struct pp_selection select_span(const struct pp_scope *scope, struct pp_time_span *span)
{
	static const struct pp_field fields[] = { PP_FIELD(pp_time_span, start_ns, I64),
						  PP_FIELD(pp_time_span, end_ns, I64),
						  { 0 } };
	struct pp_selection selection = pp_scope_selection(scope, (struct pp_key_set){ 0 });

	selection.fields = fields;
	selection.row = span;
	return selection;
}

static struct op_error *find_recorded(struct survey *survey)
{
	const struct pp_scope *scope = survey->scope;
	struct pp_selection selection = select_span(scope, &survey->recorded);

	if (survey->recorded.end_ns)
		return NULL;
	return pp_server_select(
		scope->server, &selection, "SELECT min(start_ns), max(end_ns) FROM `%s`.slices%s%s",
		scope->server->access.database, scope->server->suffix,
		scope->origins.all ? "" : " WHERE run IN chosen_runs AND origin IN chosen_origins");
}

static struct op_error *resolve_times(struct survey *survey)
{
	op_vector_for_each(value, &survey->times->values) {
		/* This query reads all days, and a range between two dates can do without it. */
		if (value->time.from.kind != PP_MOMENT_DATE ||
		    value->time.to.kind != PP_MOMENT_DATE)
			OP_TRY(find_recorded(survey));
		OP_TRY(op_vector_push(&survey->spans,
				      pp_time_range_resolve(&value->time, survey->recorded)));
	}
	return NULL;
}

static struct bounds bounds_of(const struct survey *survey)
{
	struct bounds bounds = { survey->spans.count ? INT64_MAX : 0,
				 survey->spans.count ? 0 : UINT32_MAX };

	op_vector_for_each(span, &survey->spans) {
		bounds.first_second =
			OP_MIN(bounds.first_second,
			       span->start_ns / OP_NS_PER_SECOND - LONGEST_SLICE_SECONDS);
		bounds.last_second = OP_MAX(bounds.last_second, span->end_ns / OP_NS_PER_SECOND);
	}
	return (struct bounds){ OP_MIN(OP_MAX(bounds.first_second, 0), UINT32_MAX),
				OP_MIN(bounds.last_second, UINT32_MAX) };
}

static void append_span(struct op_buffer *sql, const char *time, const struct pp_time_span *span)
{
	op_buffer_printf(sql, "(%s >= %" PRId64 " AND %s < %" PRId64 ")", time, span->start_ns,
			 time, span->end_ns);
}

/* Appends the conditions that let the server skip whole days and runs. */
static void append_bounds(struct op_buffer *sql, const struct pp_scope *scope, struct bounds bounds)
{
	op_buffer_printf(sql,
			 "day >= toDate(%" PRId64 ") AND day <= toDate(%" PRId64
			 ") AND second >= %" PRId64 " AND second <= %" PRId64 "%s",
			 bounds.first_second / PP_SECONDS_PER_DAY,
			 bounds.last_second / PP_SECONDS_PER_DAY, bounds.first_second,
			 bounds.last_second, scope->origins.all ? "" : " AND run IN chosen_runs");
}

/*
 * This query keeps samples from counting twice. Two slices of a run are apart, or one holds the
 * other: it is the same one sent again, or the recorder has merged it with its neighbours. So each
 * sequence number goes to the widest slice that has it, and a slice counts if it gets its own
 * first. The batch's number settles ties, so that a batch which was sent twice wins or loses whole.
 *
 * Each shard evaluates this on its own table, and reads that only once: a slice that arrived
 * between two readings could count beside those that it holds.
 */
static void append_winners(struct op_buffer *sql, const struct survey *survey, bool with_batches)
{
	const struct pp_scope *scope = survey->scope;

	op_buffer_printf(
		sql,
		"SELECT argMax(slice, standing) AS winner%s FROM (SELECT run, slice, batch, batch_size,"
		" toUInt64(last_sequence - first_sequence) AS width,"
		" bitOr(bitShiftLeft(width, 40), bitShiftRight(batch, 24)) AS standing,"
		" arrayJoin(range(width + 1)) AS step, first_sequence + toInt64(step) AS number,"
		" step = 0%s",
		with_batches ?
			", argMax(batch, standing) AS home, argMax(batch_size, standing) AS size" :
			"",
		scope->origins.all ? "" : " AND origin IN chosen_origins");
	op_vector_for_each(span, &survey->spans) {
		op_buffer_append_text(sql, span == survey->spans.items ? " AND (" : " OR ");
		append_span(sql, MIDDLE, span);
	}
	op_buffer_printf(sql, "%s AS wanted FROM `%s`.slices WHERE ",
			 survey->spans.count ? ")" : "", scope->server->access.database);
	append_bounds(sql, scope, bounds_of(survey));
	op_buffer_append_text(sql, ") GROUP BY run, number HAVING argMax(wanted, standing) = 1");
}

static struct op_error *build_conditions(struct survey *survey, struct bounds rows)
{
	struct op_buffer *by_slice = &survey->scope->by_slice;
	struct op_buffer *by_batch = &survey->scope->by_batch;

	op_buffer_truncate(by_slice, 0);
	append_bounds(by_slice, survey->scope, rows);
	op_buffer_append_text(by_slice, " AND slice IN (");
	op_buffer_truncate(by_batch, 0);
	op_buffer_printf(
		by_batch,
		"%sSELECT arrayJoin(if(count() = any(size), [home], groupArray(winner))) FROM (",
		op_buffer_text(by_slice));
	append_winners(by_slice, survey, false);
	op_buffer_append_text(by_slice, ")");
	append_winners(by_batch, survey, true);
	op_buffer_append_text(by_batch, ") GROUP BY home)");
	return op_error_first(op_buffer_check(by_slice), op_buffer_check(by_batch));
}

static struct op_error *take_extent(void *state, void *row)
{
	struct survey *survey = state;
	const struct extent *extent = row;
	const struct pp_origin_row *origin =
		op_table_find(&survey->scope->origins.chosen, &extent->origin);

	/* An unknown origin has sent its first slices since we asked for the origins. */
	if (!origin || extent->start_ns < 0 || extent->end_ns < extent->start_ns)
		return NULL;

	struct op_run run = origin->run;

	if (!survey->uuid)
		survey->uuid = origin->uuid;
	survey->scope->many_sessions |= strcmp(survey->uuid, origin->uuid) != 0;
	run.wall_start_ns = extent->start_ns;
	run.duration_ns = extent->end_ns - extent->start_ns;
	for (size_t i = 0; i < extent->matches.count && i < survey->times->values.count; i++)
		survey->times->values.items[i].matched |= extent->matches.items[i] != 0;
	return op_vector_push(&survey->runs, (struct pp_keyed_run){ run, origin->run_key });
}

static int compare_runs(const void *left, const void *right)
{
	const struct op_run *a = &((const struct pp_keyed_run *)left)->run;
	const struct op_run *b = &((const struct pp_keyed_run *)right)->run;

	return a->wall_start_ns != b->wall_start_ns ?
		       OP_COMPARE(a->wall_start_ns, b->wall_start_ns) :
		       strcmp(a->host, b->host);
}

static struct op_error *find_runs(struct survey *survey)
{
	static const struct pp_field fields[] = { PP_FIELD(extent, origin, U64),
						  PP_FIELD(extent, start_ns, I64),
						  PP_FIELD(extent, end_ns, I64),
						  PP_FIELD(extent, matches, WORDS),
						  { 0 } };
	const struct pp_scope *scope = survey->scope;
	struct pp_selection selection = pp_scope_selection(scope, (struct pp_key_set){ 0 });

	op_vector_for_each(span, &survey->spans) {
		op_buffer_append_text(&survey->matches, "countIf");
		append_span(&survey->matches, MIDDLE, span);
		op_buffer_append_text(&survey->matches, ", ");
	}
	OP_TRY(op_buffer_check(&survey->matches));
	selection.fields = fields;
	selection.row = &(struct extent){ 0 };
	selection.arena = &survey->profile->arena;
	selection.visit = take_extent;
	selection.state = survey;
	OP_TRY(pp_server_select(scope->server, &selection,
				"SELECT origin, min(start_ns), max(end_ns), [%scount()]"
				" FROM `%s`.slices%s WHERE %s GROUP BY origin",
				op_buffer_text(&survey->matches), scope->server->access.database,
				scope->server->suffix, scope->by_slice.bytes));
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
	struct pp_selection selection = select_span(scope, &cut);
	OP_AUTO_BUFFER struct op_buffer text = { 0 };

	append_bounds(&text, scope, bounds_of(survey));
	OP_TRY(op_buffer_check(&text));
	OP_TRY(pp_server_select(
		scope->server, &selection,
		"SELECT min(start_ns), max(end_ns) FROM `%s`.slices%s WHERE %s%s"
		" AND end_ns - start_ns > %" PRId64 " AND ((start_ns < %" PRId64
		" AND end_ns > %" PRId64 ") OR (start_ns < %" PRId64 " AND end_ns > %" PRId64 "))",
		scope->server->access.database, scope->server->suffix, text.bytes,
		scope->origins.all ? "" : " AND origin IN chosen_origins", PP_NOTABLE_OVERHANG_NS,
		span.start_ns, span.start_ns, span.end_ns, span.end_ns));
	if (!cut.end_ns)
		return NULL;
	op_buffer_truncate(&text, 0);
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

		OP_TRY(note_coarse_cut(survey, value->text,
				       survey->spans.items[value - survey->times->values.items]));
		if (value->matched)
			continue;
		OP_TRY(find_recorded(survey));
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
				 .profile = profile };

	scope->server = server;
	OP_TRY(choose_origins(&scope->origins, server, spec, &profile->arena));
	OP_TRY(resolve_times(&survey));

	struct bounds bounds = bounds_of(&survey);

	OP_TRY(build_conditions(&survey, bounds));
	OP_TRY(find_runs(&survey));
	OP_TRY(check_matches(&survey));
	OP_TRY(limit_notes(profile));
	/* Now that the first slice is known, the day of slack before it can go. */
	bounds.first_second = profile->runs.items->wall_start_ns / OP_NS_PER_SECOND;
	return build_conditions(&survey, bounds);
}
