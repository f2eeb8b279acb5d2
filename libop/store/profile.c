// SPDX-License-Identifier: GPL-2.0-or-later
/* Reads a session in one transaction: its totals, its slices in periods, or its backlog. */
#include "libop/store/profile.h"

#include "libop/base/clock.h"
#include "libop/base/text.h"
#include "libop/store/internal.h"

typedef OP_VECTOR(struct op_slice_span) slice_spans;

void op_profile_deinit(struct op_profile *profile)
{
	op_vector_deinit(&profile->runs);
	op_vector_deinit(&profile->events);
	op_vector_deinit(&profile->images);
	op_vector_deinit(&profile->contexts);
	op_vector_deinit(&profile->frames);
	op_vector_deinit(&profile->stacks);
	op_vector_deinit(&profile->names);
	op_vector_deinit(&profile->frame_names);
	op_vector_deinit(&profile->periods);
	op_vector_deinit(&profile->counts);
	op_vector_deinit(&profile->losses);
	op_vector_deinit(&profile->dropped);
	op_buffer_deinit(&profile->name_log);
	op_arena_deinit(&profile->arena);
}

void op_profile_destroy(struct op_profile *profile)
{
	if (profile)
		op_profile_deinit(profile);
	free(profile);
}

static struct op_error *append_loss(struct op_profile *profile, struct op_loss loss)
{
	loss.cause = op_arena_strdup(&profile->arena, loss.cause);
	return loss.cause ? op_vector_push(&profile->losses, loss) : op_error_no_memory();
}

struct op_error *op_profile_add_loss(struct op_profile *profile, struct op_loss loss)
{
	op_vector_for_each(known, &profile->losses) {
		if (known->event == loss.event && !strcmp(known->cause, loss.cause)) {
			known->samples += loss.samples;
			return NULL;
		}
	}
	return append_loss(profile, loss);
}

/* total() cannot overflow, and is exact up to 2^53. */
#define SELECT_LOSSES "SELECT coalesce(event, -1), cause, total(samples) FROM losses"

static struct op_loss read_loss(struct op_sql_row *row)
{
	struct op_loss loss = { .event = (uint32_t)op_sql_int(row) };

	loss.cause = op_sql_text(row);
	loss.samples = (uint64_t)op_sql_int(row);
	return loss;
}

static struct op_error *list_loss(void *profile, struct op_sql_row *row)
{
	return append_loss(profile, read_loss(row));
}

static struct op_error *sum_loss(void *profile, struct op_sql_row *row)
{
	return op_profile_add_loss(profile, read_loss(row));
}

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

	run->notes = notes ? op_arena_strdup(&profile->arena, notes) : NULL;
	return run->notes ? NULL : op_error_no_memory();
}

/* Loads the plain tables, and tells a run being recorded from those that were cut short. */
static struct op_error *begin_reading(const char *folder, struct op_profile *profile,
				      sqlite3 **database)
{
	bool locked = op_recording_is_locked(folder);

	OP_TRY(op_database_begin_reading(folder, database));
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

static struct op_error *check_counts(const struct op_profile *profile)
{
	op_vector_for_each(count, &profile->counts) {
		if (count->event >= profile->events.count || !profile->runs.count ||
		    count->context >= profile->contexts.count || count->stack < OP_STACK_ROOTS ||
		    count->stack >= profile->stacks.count)
			return op_sql_damaged("a count refers to something that is missing");
	}
	op_vector_for_each(loss, &profile->losses) {
		if (loss->event != OP_NONE && loss->event >= profile->events.count)
			return op_sql_damaged("losses");
	}
	return NULL;
}

static struct op_error *load_totals(sqlite3 *database, struct op_profile *profile)
{
	OP_TRY(op_totals_list(database, &profile->counts));
	return op_sql_query(database, SELECT_LOSSES " GROUP BY event, cause ORDER BY 3 DESC",
			    OP_SQL_NO_VALUES, list_loss, profile);
}

/* Appends the summed counts of the commits `first` to `last`, and visits their losses. */
static struct op_error *load_commits(sqlite3 *database, int64_t first, int64_t last,
				     op_sql_visitor *take_loss, struct op_profile *profile)
{
	OP_SCOPED(op_table_deinit) struct op_table counts = OP_COUNTS_INIT;

	OP_TRY(op_timeline_sum(database, first, last, &counts));
	op_table_for_each(struct op_count, count, &counts)
		OP_TRY(op_vector_push(&profile->counts, *count));
	return op_sql_query(database,
			    SELECT_LOSSES " WHERE sequence BETWEEN ? AND ? GROUP BY event, cause",
			    OP_SQL_WITH(OP_SQL_INT(first), OP_SQL_INT(last)), take_loss, profile);
}

static struct op_error *take_span(void *spans, struct op_sql_row *row)
{
	struct op_slice_span slice = { .period = OP_NONE };

	slice.first_sequence = op_sql_int(row);
	slice.last_sequence = op_sql_int(row);
	slice.run = (uint32_t)op_sql_int(row);
	slice.start_ns = op_sql_int(row);
	slice.end_ns = op_sql_int(row);
	return op_vector_push((slice_spans *)spans, slice);
}

static struct op_error *load_periods(sqlite3 *database, const struct op_period_plan *plan,
				     struct op_profile *profile)
{
	OP_SCOPED(op_vector_deinit) slice_spans spans = { 0 };

	OP_TRY(op_sql_query(database,
			    "SELECT first_sequence, last_sequence, run, start_ns, end_ns"
			    " FROM slices ORDER BY 1",
			    OP_SQL_NO_VALUES, take_span, &spans));
	op_vector_for_each(slice, &spans)
		if (slice->run >= profile->runs.count || slice->start_ns < 0 ||
		    slice->end_ns < slice->start_ns)
			return op_sql_damaged("slices");
	OP_TRY(plan->assign(plan->state, profile, spans.items, spans.count));

	for (size_t start = 0, end = 0; start < spans.count; start = end) {
		const struct op_slice_span *first = &spans.items[start];

		while (end < spans.count && spans.items[end].period == first->period)
			end++;
		if (first->period == OP_NONE)
			continue;

		int64_t last = end < spans.count ? spans.items[end].first_sequence - 1 : INT64_MAX;
		int64_t end_ns = OP_MAX(first->end_ns, spans.items[end - 1].end_ns);

		OP_TRY(load_commits(database, first->first_sequence, last, sum_loss, profile));
		OP_TRY(op_vector_push(&profile->periods,
				      (struct op_period){ first->run, first->start_ns, end_ns,
							  profile->counts.count }));
	}
	return NULL;
}

static struct op_error *name_session(const char *label, struct op_error *error)
{
	return error ? op_error_prefix(error, "cannot read the session %s", label) : NULL;
}

static struct op_error *read_session(const char *folder, const struct op_period_plan *plan,
				     struct op_profile *profile)
{
	OP_AUTO(sqlite3_close) sqlite3 *database = NULL;

	OP_TRY(begin_reading(folder, profile, &database));
	OP_TRY(op_logs_load(database, profile));
	OP_TRY(plan ? load_periods(database, plan, profile) : load_totals(database, profile));
	return check_counts(profile);
}

static struct op_error *load(const char *folder, const char *label,
			     const struct op_period_plan *plan, struct op_profile **result)
{
	OP_AUTO(op_profile_destroy) struct op_profile *profile = calloc(1, sizeof(*profile));

	if (!profile)
		return op_error_no_memory();
	OP_TRY(name_session(label, read_session(folder, plan, profile)));
	OP_TRY(op_profile_link_names(profile));
	*result = op_steal(profile);
	return NULL;
}

struct op_error *op_profile_load(const char *folder, struct op_profile **profile)
{
	return load(folder, folder, NULL, profile);
}

struct op_error *op_profile_load_as(const char *folder, const char *label,
				    struct op_profile **profile)
{
	return load(folder, label, NULL, profile);
}

struct op_error *op_profile_load_periods(const char *folder, const struct op_period_plan *plan,
					 struct op_profile **profile)
{
	return load(folder, folder, plan, profile);
}

void op_backlog_deinit(struct op_backlog *backlog)
{
	op_profile_destroy(op_steal(backlog->profile));
	op_vector_deinit(&backlog->slices);
}

static struct op_error *take_backlog_slice(void *state, struct op_sql_row *row)
{
	struct op_backlog *backlog = state;
	struct op_backlog_slice slice = { .first_sequence = op_sql_int(row) };

	slice.last_sequence = op_sql_int(row);
	slice.run = (uint32_t)op_sql_int(row);
	slice.start_ns = op_sql_int(row);
	slice.end_ns = op_sql_int(row);
	slice.samples = (uint64_t)op_sql_int(row);
	if (slice.run >= backlog->profile->runs.count || slice.first_sequence < 1 ||
	    slice.last_sequence < slice.first_sequence || slice.start_ns < 0 ||
	    slice.end_ns < slice.start_ns)
		return op_sql_damaged("slices");
	return op_vector_push(&backlog->slices, slice);
}

static struct op_error *read_slices(const char *folder, int64_t after, int64_t through,
				    bool content, struct op_backlog *backlog)
{
	OP_AUTO(sqlite3_close) sqlite3 *database = NULL;
	struct op_profile *profile = backlog->profile = calloc(1, sizeof(*profile));

	if (!profile)
		return op_error_no_memory();
	OP_TRY(begin_reading(folder, profile, &database));
	/* The inner query finds, by the index, a merged slice that starts before `after`. */
	OP_TRY(op_sql_query(
		database,
		"SELECT first_sequence, last_sequence, run, start_ns, end_ns, samples FROM slices"
		" WHERE last_sequence > ?1 AND first_sequence BETWEEN (SELECT"
		"  coalesce(max(first_sequence), 0) FROM slices WHERE first_sequence <= ?1) AND ?2"
		" ORDER BY first_sequence",
		OP_SQL_WITH(OP_SQL_INT(after), OP_SQL_INT(through)), take_backlog_slice, backlog));
	if (!content)
		return NULL;
	OP_TRY(op_logs_load(database, profile));
	op_vector_for_each(slice, &backlog->slices) {
		OP_TRY(load_commits(database, slice->first_sequence, slice->last_sequence,
				    list_loss, profile));
		slice->counts_end = profile->counts.count;
		slice->losses_end = profile->losses.count;
	}
	return check_counts(profile);
}

struct op_error *op_backlog_list(const char *folder, int64_t after, struct op_backlog *backlog)
{
	return name_session(folder, read_slices(folder, after, INT64_MAX, false, backlog));
}

struct op_error *op_backlog_load(const char *folder, int64_t after, int64_t through,
				 struct op_backlog *backlog)
{
	OP_TRY(name_session(folder, read_slices(folder, after, through, true, backlog)));
	return op_profile_link_names(backlog->profile);
}
