// SPDX-License-Identifier: GPL-2.0-or-later
/* The slices of a session. Old ones are merged on a grid of minutes, and then of hours. */
#include "libop/base/clock.h"
#include "libop/store/internal.h"

#define DAY_SECONDS INT64_C(86400)
/* Bounds the work of one compaction after a long pause. */
#define MOST_MERGES_AT_ONCE 64

static const struct tier {
	int64_t from_seconds;
	int64_t to_seconds;
	int64_t age_seconds;
	/* When room is short. */
	int64_t early_age_seconds;
} tiers[] = {
	{ 1, 60, 2 * DAY_SECONDS, 300 },
	{ 60, 3600, 30 * DAY_SECONDS, 3600 },
};

struct op_error *op_timeline_last_sequence(sqlite3 *database, int64_t *sequence)
{
	return op_sql_number(
		database, "SELECT last_sequence FROM slices ORDER BY first_sequence DESC LIMIT 1",
		OP_SQL_NO_VALUES, sequence);
}

struct op_error *op_timeline_read(sqlite3 *database, int64_t first, int64_t last,
				  op_sql_visitor *visit, void *state)
{
	return op_sql_query(database,
			    "SELECT data FROM slices WHERE first_sequence BETWEEN ? AND ?",
			    OP_SQL_WITH(OP_SQL_INT(first), OP_SQL_INT(last)), visit, state);
}

static struct op_error *pack(op_count_list *counts, struct op_buffer *packed)
{
	OP_AUTO_BUFFER struct op_buffer blob = { 0 };

	op_counts_encode(counts, &blob);
	return op_blob_pack(&blob, packed);
}

struct op_error *op_timeline_append(sqlite3 *database, struct op_new_slice slice,
				    struct op_store_segment *segment)
{
	OP_AUTO_BUFFER struct op_buffer packed = { 0 };
	struct op_sql_value sequence = OP_SQL_INT(++segment->last_sequence);
	uint64_t samples = 0;

	op_vector_for_each(count, &slice.counts)
		samples += count->samples;
	OP_TRY(pack(&slice.counts, &packed));
	segment->bytes += (int64_t)packed.size + OP_ROW_BYTES;
	segment->start_ns = OP_MIN(segment->start_ns, slice.start_ns);
	segment->end_ns = OP_MAX(segment->end_ns, slice.end_ns);
	OP_TRY(op_sql_run(database, "INSERT INTO slices VALUES (?1, ?1, ?2, ?3, ?4, 1, ?5, ?6)",
			  OP_SQL_WITH(sequence, OP_SQL_INT(slice.run), OP_SQL_INT(slice.start_ns),
				      OP_SQL_INT(slice.end_ns), OP_SQL_INT(samples),
				      OP_SQL_BLOB(&packed))));
	for (const struct op_loss *loss = slice.losses; slice.loss_count--; loss++)
		OP_TRY(op_sql_run(database, "INSERT INTO losses VALUES (?, nullif(?, ?), ?, ?)",
				  OP_SQL_WITH(sequence, OP_SQL_INT(loss->event),
					      OP_SQL_INT(OP_NONE), OP_SQL_TEXT(loss->cause),
					      OP_SQL_INT(OP_MIN(loss->samples, INT64_MAX)))));
	return NULL;
}

/* The slices of one run and segment that start in one cell of a grid. They are adjacent. */
struct cell {
	int64_t first_sequence;
	int64_t last_sequence;
};

static struct op_error *take_cell(void *state, struct op_sql_row *row)
{
	struct cell *cell = state;

	cell->first_sequence = op_sql_int(row);
	cell->last_sequence = op_sql_int(row);
	return NULL;
}

/* Leaves `cell` zero unless the oldest one is wholly old enough. */
static struct op_error *find_old_cell(sqlite3 *database, const struct tier *tier, int64_t before_ns,
				      struct cell *cell)
{
	return op_sql_query(
		database,
		"WITH oldest AS (SELECT run, first_sequence AS sequence, start_ns / ?2 * ?2 AS start"
		"  FROM slices WHERE grid_seconds = ?1 ORDER BY start_ns LIMIT 1)"
		" SELECT min(s.first_sequence), max(s.last_sequence)"
		" FROM oldest CROSS JOIN segments AS g CROSS JOIN slices AS s"
		" WHERE start + ?2 <= ?3 AND sequence BETWEEN g.first_sequence AND g.last_sequence"
		"  AND grid_seconds = ?1 AND s.start_ns >= start AND s.start_ns < start + ?2"
		"  AND s.run = oldest.run"
		"  AND +s.first_sequence BETWEEN g.first_sequence AND g.last_sequence",
		OP_SQL_WITH(OP_SQL_INT(tier->from_seconds),
			    OP_SQL_INT(tier->to_seconds * OP_NS_PER_SECOND), OP_SQL_INT(before_ns)),
		take_cell, cell);
}

static struct op_error *merge_losses(sqlite3 *database, struct op_sql_value first,
				     struct op_sql_value last)
{
	int64_t newest_row;

	OP_TRY(op_sql_number(database, "SELECT max(rowid) FROM losses", OP_SQL_NO_VALUES,
			     &newest_row));
	OP_TRY(op_sql_run(database,
			  "INSERT INTO losses SELECT ?1, event, cause, CAST(total(samples) AS INT)"
			  " FROM losses WHERE sequence BETWEEN ?1 AND ?2 GROUP BY event, cause",
			  OP_SQL_WITH(first, last)));
	return op_sql_run(database,
			  "DELETE FROM losses WHERE sequence BETWEEN ? AND ? AND +rowid <= ?",
			  OP_SQL_WITH(first, last, OP_SQL_INT(newest_row)));
}

static struct op_error *merge_cell(sqlite3 *database, const struct tier *tier, struct cell cell)
{
	OP_SCOPED(op_table_deinit) struct op_table counts = OP_COUNTS_INIT;
	OP_AUTO_BUFFER struct op_buffer packed = { 0 };
	struct op_sql_value first = OP_SQL_INT(cell.first_sequence);
	struct op_sql_value last = OP_SQL_INT(cell.last_sequence);

	OP_TRY(op_timeline_read(database, cell.first_sequence, cell.last_sequence,
				op_counts_add_packed, &counts));

	OP_SCOPED(op_vector_deinit) op_count_list list = op_counts_take_list(&counts);

	OP_TRY(pack(&list, &packed));
	OP_TRY(op_sql_run(
		database,
		"UPDATE segments SET bytes = max(0, bytes + ?3 + ?4 - (SELECT"
		"  sum(length(data) + ?4) FROM slices WHERE rowid BETWEEN ?1 AND ?2))"
		" WHERE ?1 BETWEEN first_sequence AND last_sequence",
		OP_SQL_WITH(first, last, OP_SQL_INT(packed.size), OP_SQL_INT(OP_ROW_BYTES))));
	OP_TRY(op_sql_run(
		database,
		"INSERT OR REPLACE INTO slices"
		" SELECT ?1, ?2, min(run), min(start_ns), max(end_ns), ?3, sum(samples), ?4"
		" FROM slices WHERE first_sequence BETWEEN ?1 AND ?2",
		OP_SQL_WITH(first, last, OP_SQL_INT(tier->to_seconds), OP_SQL_BLOB(&packed))));
	OP_TRY(merge_losses(database, first, last));
	return op_sql_run(database,
			  "DELETE FROM slices WHERE first_sequence > ? AND first_sequence <= ?",
			  OP_SQL_WITH(first, last));
}

/* A coarser tier waits until the finer one has caught up. */
static struct op_error *merge_tiers(sqlite3 *database, const int64_t *before_ns, int *merges)
{
	*merges = 0;
	for (size_t i = 0; i < OP_COUNT_OF(tiers) && *merges < MOST_MERGES_AT_ONCE;) {
		struct cell cell = { 0 };

		OP_TRY(find_old_cell(database, &tiers[i], before_ns[i], &cell));
		if (cell.first_sequence) {
			OP_TRY(merge_cell(database, &tiers[i], cell));
			++*merges;
		} else {
			i++;
		}
	}
	return NULL;
}

struct op_error *op_timeline_compact(sqlite3 *database, int64_t now_ns)
{
	int64_t before_ns[OP_COUNT_OF(tiers)];

	for (size_t i = 0; i < OP_COUNT_OF(tiers); i++)
		before_ns[i] = now_ns - tiers[i].age_seconds * OP_NS_PER_SECOND;
	return merge_tiers(database, before_ns, &(int){ 0 });
}

struct op_error *op_timeline_squeeze(sqlite3 *database, int64_t now_ns, int64_t recent_bytes,
				     bool *merged)
{
	int64_t before_ns[OP_COUNT_OF(tiers)], bytes;
	int merges = 0;

	for (size_t i = 0; i < OP_COUNT_OF(tiers); i++) {
		int64_t spared_ns = now_ns - tiers[i].early_age_seconds * OP_NS_PER_SECOND;

		OP_TRY(op_sql_number(
			database,
			"SELECT sum(length(data)) FROM slices WHERE grid_seconds = ? AND start_ns >= ?",
			OP_SQL_WITH(OP_SQL_INT(tiers[i].from_seconds), OP_SQL_INT(spared_ns)),
			&bytes));
		before_ns[i] = bytes <= recent_bytes ? spared_ns : i ? before_ns[i - 1] : now_ns;
	}
	OP_TRY(merge_tiers(database, before_ns, &merges));
	*merged = merges;
	return NULL;
}

static struct op_error *take_span(void *state, struct op_sql_row *row)
{
	struct op_dropped *dropped = state;

	dropped->start_ns = op_sql_int(row);
	dropped->end_ns = op_sql_int(row);
	dropped->samples = (uint64_t)op_sql_int(row);
	dropped->lost = (uint64_t)op_sql_int(row);
	return NULL;
}

struct op_error *op_timeline_drop(sqlite3 *database, int64_t sequence, struct op_dropped *dropped)
{
	struct op_sql_value last = OP_SQL_INT(sequence);

	OP_TRY(op_sql_query(database,
			    "SELECT min(start_ns), max(end_ns), total(samples),"
			    " (SELECT total(samples) FROM losses WHERE sequence <= ?1)"
			    " FROM slices WHERE first_sequence <= ?1",
			    OP_SQL_WITH(last), take_span, dropped));
	OP_TRY(op_sql_run(database, "DELETE FROM slices WHERE first_sequence <= ?",
			  OP_SQL_WITH(last)));
	OP_TRY(op_sql_run(database, "DELETE FROM losses WHERE sequence <= ?", OP_SQL_WITH(last)));
	return op_sql_run(database,
			  "INSERT INTO dropped VALUES (?1, ?2, ?3, ?4, ?5) ON CONFLICT (option) DO"
			  " UPDATE SET samples = samples + ?2, lost = lost + ?3, end_ns = ?5",
			  OP_SQL_WITH(OP_SQL_TEXT(dropped->option), OP_SQL_INT(dropped->samples),
				      OP_SQL_INT(dropped->lost), OP_SQL_INT(dropped->start_ns),
				      OP_SQL_INT(dropped->end_ns)));
}
