// SPDX-License-Identifier: GPL-2.0-or-later
#include "libop/store/backlog.h"

#include "libop/store/counts.h"
#include "libop/store/database.h"
#include "libop/store/logs.h"
#include "libop/store/recording.h"

void op_backlog_deinit(struct op_backlog *backlog)
{
	op_profile_destroy(op_steal(backlog->profile));
	op_vector_deinit(&backlog->slices);
}

static struct op_error *take_slice(void *state, struct op_sql_row *row)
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

static struct op_error *load_content(sqlite3 *database, struct op_profile *profile,
				     struct op_backlog_slice *slice)
{
	OP_SCOPED(op_table_deinit) struct op_table counts = OP_COUNTS_INIT;
	struct op_sql_value first = OP_SQL_INT(slice->first_sequence);

	OP_TRY(op_sql_query(database, "SELECT data FROM slices WHERE first_sequence = ?",
			    OP_SQL_WITH(first), op_counts_add_packed, &counts));
	op_table_for_each(struct op_count, count, &counts)
		OP_TRY(op_vector_push(&profile->counts, *count));
	OP_TRY(op_sql_query(database,
			    "SELECT coalesce(event, -1), cause, total(samples) FROM losses"
			    " WHERE sequence BETWEEN ? AND ? GROUP BY event, cause",
			    OP_SQL_WITH(first, OP_SQL_INT(slice->last_sequence)),
			    op_profile_take_loss, profile));
	slice->counts_end = profile->counts.count;
	slice->losses_end = profile->losses.count;
	return NULL;
}

static struct op_error *read_slices(const char *folder, int64_t after, int64_t through,
				    bool content, struct op_backlog *backlog)
{
	OP_AUTO(sqlite3_close) sqlite3 *database = NULL;
	struct op_profile *profile = backlog->profile = calloc(1, sizeof(*profile));

	if (!profile)
		return op_error_no_memory();
	OP_TRY(op_recording_begin_reading(folder, profile, &database));
	/* The inner query finds, by the index, a merged slice that starts before `after`. */
	OP_TRY(op_sql_query(
		database,
		"SELECT first_sequence, last_sequence, run, start_ns, end_ns, samples FROM slices"
		" WHERE last_sequence > ?1 AND first_sequence BETWEEN (SELECT"
		"  coalesce(max(first_sequence), 0) FROM slices WHERE first_sequence <= ?1) AND ?2"
		" ORDER BY first_sequence",
		OP_SQL_WITH(OP_SQL_INT(after), OP_SQL_INT(through)), take_slice, backlog));
	if (!content)
		return NULL;
	OP_TRY(op_logs_load(database, profile));
	op_vector_for_each(slice, &backlog->slices)
		OP_TRY(load_content(database, profile, slice));
	return op_profile_check_counts(profile);
}

static struct op_error *name_session(const char *folder, struct op_error *error)
{
	return error ? op_error_prefix(error, "cannot read the session %s", folder) : NULL;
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
