// SPDX-License-Identifier: GPL-2.0-or-later
#include "libop/store/timeline.h"

#include "libop/base/clock.h"
#include "libop/store/counts.h"

#define DAY_SECONDS INT64_C(86400)
/* Bounds the work of one compaction after a long pause. */
#define MOST_MERGES_AT_ONCE 64

#define TOTALLED "(SELECT coalesce(max(through_sequence), 0) FROM totals)"
#define LAST_SEQUENCE "SELECT last_sequence FROM slices ORDER BY first_sequence DESC LIMIT 1"

static const struct tier {
	int64_t from_seconds;
	int64_t to_seconds;
	int64_t age_seconds;
} tiers[] = {
	{ 1, 60, 2 * DAY_SECONDS },
	{ 60, 3600, 30 * DAY_SECONDS },
};

struct op_error *op_timeline_append(sqlite3 *database, const struct op_slice *slice)
{
	OP_AUTO_BUFFER struct op_buffer packed = { 0 };
	uint64_t samples = 0;
	int64_t sequence;

	op_table_for_each(struct op_count, count, slice->counts)
		samples += count->samples;
	OP_TRY(op_counts_pack(slice->counts, &packed));
	OP_TRY(op_sql_number(database, LAST_SEQUENCE, OP_SQL_NO_VALUES, &sequence));
	sequence++;
	OP_TRY(op_sql_run(database, "INSERT INTO slices VALUES (?1, ?1, ?2, ?3, ?4, 1, ?5, ?6)",
			  OP_SQL_WITH(OP_SQL_INT(sequence), OP_SQL_INT(slice->run),
				      OP_SQL_INT(slice->start_ns), OP_SQL_INT(slice->end_ns),
				      OP_SQL_INT(samples), OP_SQL_BLOB(&packed))));
	for (size_t i = 0; i < slice->loss_count; i++) {
		const struct op_loss *loss = &slice->losses[i];

		OP_TRY(op_sql_run(database, "INSERT INTO losses VALUES (?, nullif(?, ?), ?, ?)",
				  OP_SQL_WITH(OP_SQL_INT(sequence), OP_SQL_INT(loss->event),
					      OP_SQL_INT(OP_NONE), OP_SQL_TEXT(loss->cause),
					      OP_SQL_INT(OP_MIN(loss->samples, INT64_MAX)))));
	}
	return NULL;
}

struct op_error *op_timeline_sum(sqlite3 *database, struct op_table *counts)
{
	return op_sql_query(database,
			    "SELECT data FROM totals UNION ALL "
			    "SELECT data FROM slices WHERE first_sequence > " TOTALLED,
			    OP_SQL_NO_VALUES, op_counts_add_packed, counts);
}

static struct op_error *update_totals(sqlite3 *database, bool always)
{
	OP_SCOPED(op_table_deinit) struct op_table counts = OP_COUNTS_INIT;
	OP_AUTO_BUFFER struct op_buffer packed = { 0 };
	int64_t behind, size;

	OP_TRY(op_sql_number(
		database, "SELECT sum(length(data)) FROM slices WHERE first_sequence > " TOTALLED,
		OP_SQL_NO_VALUES, &behind));
	OP_TRY(op_sql_number(database, "SELECT length(data) FROM totals", OP_SQL_NO_VALUES, &size));
	if (!behind || (!always && behind < size))
		return NULL;
	OP_TRY(op_timeline_sum(database, &counts));
	OP_TRY(op_counts_pack(&counts, &packed));
	OP_TRY(op_sql_script(database, "DELETE FROM totals"));
	return op_sql_run(database, "INSERT INTO totals VALUES ((" LAST_SEQUENCE "), ?)",
			  OP_SQL_WITH(OP_SQL_BLOB(&packed)));
}

/* The slices of one run that start in one cell of a grid. Their sequence numbers are adjacent. */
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

/* Leaves `cell` zero unless the oldest one is wholly old enough, and wholly in the totals. */
static struct op_error *find_old_cell(sqlite3 *database, const struct tier *tier, int64_t now_ns,
				      struct cell *cell)
{
	return op_sql_query(
		database,
		"WITH oldest AS (SELECT run, start_ns / ?2 * ?2 AS start FROM slices"
		"  WHERE grid_seconds = ?1 ORDER BY start_ns LIMIT 1)"
		" SELECT min(first_sequence), max(last_sequence) FROM oldest CROSS JOIN slices"
		" WHERE grid_seconds = ?1 AND start_ns >= start AND start_ns < start + ?2"
		"  AND slices.run = oldest.run AND start + ?2 <= ?3"
		" GROUP BY start HAVING max(last_sequence) <= " TOTALLED,
		OP_SQL_WITH(OP_SQL_INT(tier->from_seconds),
			    OP_SQL_INT(tier->to_seconds * OP_NS_PER_SECOND),
			    OP_SQL_INT(now_ns - tier->age_seconds * OP_NS_PER_SECOND)),
		take_cell, cell);
}

static struct op_error *merge_cell(sqlite3 *database, const struct tier *tier, struct cell cell)
{
	OP_SCOPED(op_table_deinit) struct op_table counts = OP_COUNTS_INIT;
	OP_AUTO_BUFFER struct op_buffer packed = { 0 };
	struct op_sql_value first = OP_SQL_INT(cell.first_sequence);
	struct op_sql_value last = OP_SQL_INT(cell.last_sequence);

	OP_TRY(op_sql_query(database,
			    "SELECT data FROM slices WHERE first_sequence BETWEEN ? AND ?",
			    OP_SQL_WITH(first, last), op_counts_add_packed, &counts));
	OP_TRY(op_counts_pack(&counts, &packed));
	OP_TRY(op_sql_run(
		database,
		"INSERT OR REPLACE INTO slices"
		" SELECT ?1, ?2, min(run), min(start_ns), max(end_ns), ?3, sum(samples), ?4"
		" FROM slices WHERE first_sequence BETWEEN ?1 AND ?2",
		OP_SQL_WITH(first, last, OP_SQL_INT(tier->to_seconds), OP_SQL_BLOB(&packed))));
	return op_sql_run(database,
			  "DELETE FROM slices WHERE first_sequence > ? AND first_sequence <= ?",
			  OP_SQL_WITH(first, last));
}

struct op_error *op_timeline_compact(sqlite3 *database, int64_t now_ns, bool always)
{
	OP_TRY(update_totals(database, always));
	for (const struct tier *tier = tiers; tier < tiers + OP_COUNT_OF(tiers); tier++) {
		for (int merges = 0;; merges++) {
			struct cell cell = { 0 };

			/* A coarser tier waits until this one has caught up. */
			if (merges == MOST_MERGES_AT_ONCE)
				return NULL;
			OP_TRY(find_old_cell(database, tier, now_ns, &cell));
			if (!cell.first_sequence)
				break;
			OP_TRY(merge_cell(database, tier, cell));
		}
	}
	return NULL;
}
