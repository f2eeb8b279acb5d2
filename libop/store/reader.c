// SPDX-License-Identifier: GPL-2.0-or-later
/* Reads a session in one transaction: all of it, its slices in periods, or its backlog. */
#include "libop/base/clock.h"
#include "libop/base/text.h"
#include "libop/store/internal.h"

/* A writer looks at no more than these for damage, so that its start takes a fixed time. */
#define NEWEST_PIECES "4"

typedef OP_VECTOR(struct op_slice_span) slice_spans;

/* In UTC, since the note can travel to another machine. */
static struct op_error *note_cut_short(struct op_profile *profile, struct op_run *run)
{
	OP_AUTO_FREE char *line = op_text_format(
		"the run from %s was cut short, and has only its first %.1f s: the recorder was killed, the disk was full, or this is a copy that was made meanwhile",
		op_time_text(run->wall_start_ns, gmtime_r, "%FT%TZ").text,
		(double)run->duration_ns / (double)OP_NS_PER_SECOND);

	if (!line)
		return op_error_no_memory();
	if (strstr(run->notes, line))
		return NULL;

	OP_AUTO_FREE char *notes =
		op_text_format("%s%s%s", line, *run->notes ? "\n" : "", run->notes);

	return notes ? op_arena_keep(&profile->arena, notes, &run->notes) : op_error_no_memory();
}

/* Loads the plain tables, and tells a run being recorded from those that were cut short. */
static struct op_error *begin_reading(const char *folder, enum op_reading reading,
				      struct op_profile *profile, sqlite3 **database)
{
	bool locked = op_recording_is_locked(folder);

	OP_TRY(op_schema_begin_reading(folder, reading, database));
	locked = locked || op_recording_is_locked(folder);
	OP_TRY(op_rows_load(*database, profile));
	op_vector_for_each(run, &profile->runs) {
		if (run->finished)
			continue;
		if (locked && run == &profile->runs.items[profile->runs.count - 1])
			profile->recording = true;
		else
			OP_TRY(note_cut_short(profile, run));
	}
	return NULL;
}

static struct op_error *name_session(const char *label, struct op_error *error)
{
	return error ? op_error_prefix(error, "cannot read the session %s", label) : NULL;
}

static struct op_error *read_span(struct op_sql_row *row, const struct op_profile *profile,
				  struct op_slice_span *slice)
{
	slice->first_sequence = op_sql_int(row);
	slice->last_sequence = op_sql_int(row);
	slice->run = (uint32_t)op_sql_int(row);
	slice->start_ns = op_sql_int(row);
	slice->end_ns = op_sql_int(row);
	slice->period = OP_NONE;
	slice->joins_previous = false;
	if (slice->run >= profile->runs.count || slice->first_sequence < 1 ||
	    slice->last_sequence < slice->first_sequence || slice->start_ns < 0 ||
	    slice->end_ns < slice->start_ns)
		return op_sql_damaged("slices");
	return NULL;
}

struct span_list {
	const struct op_profile *profile;
	slice_spans *spans;
};

static struct op_error *take_span(void *state, struct op_sql_row *row)
{
	const struct span_list *list = state;
	struct op_slice_span slice;

	OP_TRY(read_span(row, list->profile, &slice));
	if (list->spans->count &&
	    list->spans->items[list->spans->count - 1].last_sequence >= slice.first_sequence)
		return op_sql_damaged("slices overlap");
	return op_vector_push(list->spans, slice);
}

/* Lists the slices within the plan's bounds, and has the plan choose among them. */
static struct op_error *assign_periods(sqlite3 *database, const struct op_load_plan *plan,
				       const struct op_profile *profile, slice_spans *spans)
{
	int64_t start_ns = INT64_MIN, end_ns = INT64_MAX;

	if (plan->bound)
		plan->bound(plan->state, profile, &start_ns, &end_ns);
	OP_TRY(op_sql_query(
		database,
		"SELECT s.first_sequence, s.last_sequence, run, s.start_ns, s.end_ns"
		" FROM segments AS g CROSS JOIN slices AS s"
		" WHERE g.end_ns >= ?1 AND g.start_ns <= ?2 AND s.end_ns >= ?1 AND +s.start_ns <= ?2"
		"  AND s.first_sequence BETWEEN g.first_sequence AND g.last_sequence"
		" ORDER BY g.id, s.first_sequence",
		OP_SQL_WITH(OP_SQL_INT(start_ns), OP_SQL_INT(end_ns)), take_span,
		&(struct span_list){ profile, spans }));
	return plan->assign(plan->state, profile, spans->items, spans->count);
}

/* Makes a period, and a range of sequence numbers, of each row of slices that is summed. */
static struct op_error *plan_ranges(sqlite3 *database, const struct op_load_plan *plan,
				    struct op_profile *profile, op_range_list *ranges)
{
	OP_SCOPED(op_vector_deinit) slice_spans spans = { 0 };

	if (!plan->assign)
		return op_vector_push(ranges, (struct op_range){ .last = INT64_MAX });
	OP_TRY(assign_periods(database, plan, profile, &spans));
	for (size_t start = 0, end = 1; start < spans.count; start = end++) {
		const struct op_slice_span *first = &spans.items[start], *last = first;

		for (; end < spans.count && last[1].period == first->period &&
		       last[1].first_sequence - 1 == last->last_sequence;
		     end++)
			last++;
		if (first->period == OP_NONE)
			continue;
		OP_TRY(op_vector_push(ranges, (struct op_range){ first->first_sequence,
								 .last = last->last_sequence }));
		OP_TRY(op_vector_push(&profile->periods,
				      (struct op_period){ first->run, first->start_ns,
							  OP_MAX(first->end_ns, last->end_ns), 0,
							  first->joins_previous }));
	}
	return NULL;
}

static struct op_error *read_session(const char *folder, const struct op_load_plan *plan,
				     struct op_profile *profile)
{
	OP_AUTO(sqlite3_close) sqlite3 *database = NULL;
	OP_SCOPED(op_vector_deinit) op_range_list ranges = { 0 };

	OP_TRY(begin_reading(folder, OP_READ_SAMPLES, profile, &database));
	OP_TRY(plan_ranges(database, plan, profile, &ranges));
	OP_TRY(op_ranges_load(
		database,
		(struct op_ranges_options){ .detail = plan->detail,
					    .renamed_since = ranges.count ? ranges.items->first :
									    INT64_MAX },
		&ranges, profile));
	for (size_t i = 0; i < profile->periods.count; i++)
		profile->periods.items[i].counts_end = ranges.items[i].counts_end;
	return NULL;
}

struct op_error *op_profile_load_part(const char *folder, const struct op_load_plan *plan,
				      struct op_profile **result)
{
	OP_AUTO(op_profile_destroy) struct op_profile *profile = calloc(1, sizeof(*profile));

	if (!profile)
		return op_error_no_memory();
	OP_TRY(name_session(folder, read_session(folder, plan, profile)));
	*result = op_steal(profile);
	return NULL;
}

static struct op_error *check_blob(void *unused OP_UNUSED, struct op_sql_row *row)
{
	OP_AUTO_BUFFER struct op_buffer plain = { 0 };

	return op_blob_unpack(row, &plain);
}

static struct op_error *read_runs(const char *folder, struct op_profile *profile, int64_t *sequence)
{
	OP_AUTO(sqlite3_close) sqlite3 *database = NULL;
	OP_SCOPED(op_vector_deinit) op_segment_list newest = { 0 };
	bool is_old;

	OP_TRY(begin_reading(folder, OP_READ_OUTLINE, profile, &database));
	OP_TRY(op_timeline_last_sequence(database, sequence));
	/* Its migration will check every blob. */
	OP_TRY(op_schema_is_old(database, &is_old));
	if (is_old)
		return NULL;
	OP_TRY(op_segments_list(database, *sequence, &newest));
	op_vector_for_each(segment, &newest)
		OP_TRY(op_segment_check(database, segment));
	return op_sql_query(
		database,
		"SELECT data FROM pieces WHERE id IN (SELECT id FROM pieces"
		"  WHERE segment = (SELECT max(id) FROM segments) ORDER BY id DESC LIMIT " NEWEST_PIECES
		")"
		" UNION ALL SELECT data FROM (SELECT data FROM slices ORDER BY rowid DESC LIMIT 1)",
		OP_SQL_NO_VALUES, check_blob, NULL);
}

struct op_error *op_profile_load_runs(const char *folder, const char *label,
				      struct op_profile **result, bool *has_slices)
{
	OP_AUTO(op_profile_destroy) struct op_profile *profile = calloc(1, sizeof(*profile));
	int64_t sequence = 0;

	if (!profile)
		return op_error_no_memory();
	OP_TRY(name_session(label, read_runs(folder, profile, &sequence)));
	if (has_slices)
		*has_slices = sequence;
	*result = op_steal(profile);
	return NULL;
}

static struct op_error *take_identity(void *identities, struct op_sql_row *row)
{
	return op_string_pool_add(identities, op_sql_text(row), &(uint32_t){ 0 });
}

struct op_error *op_store_list_identities(const char *folder, struct op_string_pool *identities)
{
	OP_AUTO(sqlite3_close) sqlite3 *database = NULL;
	struct op_error *error = op_schema_begin_reading(folder, OP_READ_OUTLINE, &database);

	if (!error)
		error = op_sql_query(database, "SELECT identity FROM images", OP_SQL_NO_VALUES,
				     take_identity, identities);
	return name_session(folder, error);
}

void op_backlog_deinit(struct op_backlog *backlog)
{
	op_profile_destroy(op_steal(backlog->profile));
	op_vector_deinit(&backlog->slices);
}

static struct op_error *take_backlog_slice(void *state, struct op_sql_row *row)
{
	struct op_backlog *backlog = state;
	struct op_slice_span span;

	OP_TRY(read_span(row, backlog->profile, &span));
	if (backlog->slices.count &&
	    backlog->slices.items[backlog->slices.count - 1].last_sequence >= span.first_sequence)
		return op_sql_damaged("slices overlap");

	struct op_backlog_slice slice = {
		span.first_sequence, span.last_sequence, span.run,
		span.start_ns,	     span.end_ns,	 .samples = (uint64_t)op_sql_int(row)
	};

	return op_vector_push(&backlog->slices, slice);
}

static struct op_error *load_backlog(sqlite3 *database, int64_t after, struct op_backlog *backlog)
{
	OP_SCOPED(op_vector_deinit) op_range_list ranges = { 0 };

	op_vector_for_each(slice, &backlog->slices)
		OP_TRY(op_vector_push(&ranges, (struct op_range){ slice->first_sequence,
								  .last = slice->last_sequence }));
	OP_TRY(op_ranges_load(
		database,
		(struct op_ranges_options){ .renamed_since = after, .keeps_ranges_apart = true },
		&ranges, backlog->profile));
	for (size_t i = 0; i < ranges.count; i++) {
		backlog->slices.items[i].counts_end = ranges.items[i].counts_end;
		backlog->slices.items[i].losses_end = ranges.items[i].losses_end;
	}
	return NULL;
}

static struct op_error *read_slices(const char *folder, int64_t after, int64_t through,
				    int64_t most, bool content, struct op_backlog *backlog)
{
	OP_AUTO(sqlite3_close) sqlite3 *database = NULL;
	struct op_profile *profile = backlog->profile = calloc(1, sizeof(*profile));

	if (!profile)
		return op_error_no_memory();
	OP_TRY(begin_reading(folder, content ? OP_READ_SAMPLES : OP_READ_OUTLINE, profile,
			     &database));
	/* The inner query finds, by the index, a merged slice that starts before `after`. */
	OP_TRY(op_sql_query(
		database,
		"SELECT first_sequence, last_sequence, run, start_ns, end_ns, samples FROM slices"
		" WHERE last_sequence > ?1 AND first_sequence BETWEEN (SELECT"
		"  coalesce(max(first_sequence), 0) FROM slices WHERE first_sequence <= ?1) AND ?2"
		" ORDER BY first_sequence LIMIT ?3",
		OP_SQL_WITH(OP_SQL_INT(after), OP_SQL_INT(through), OP_SQL_INT(most)),
		take_backlog_slice, backlog));
	return content ? load_backlog(database, after, backlog) : NULL;
}

struct op_error *op_backlog_list(const char *folder, int64_t after, int64_t most,
				 struct op_backlog *backlog)
{
	return name_session(folder, read_slices(folder, after, INT64_MAX, most, false, backlog));
}

struct op_error *op_backlog_load(const char *folder, int64_t after, int64_t through,
				 struct op_backlog *backlog)
{
	return name_session(folder, read_slices(folder, after, through, INT64_MAX, true, backlog));
}
