// SPDX-License-Identifier: GPL-2.0-or-later
/*
 * The slices of a session, and their totals. A commit writes its counts once, as a slice. The
 * totals are a checkpoint: the sum of the slices up to some sequence number. They are kept in
 * pieces, by context, so that adding to them takes no memory for the processes that have gone.
 */
#include "libop/base/clock.h"
#include "libop/store/internal.h"

#define DAY_SECONDS INT64_C(86400)
/* Bounds the work of one compaction after a long pause. */
#define MOST_MERGES_AT_ONCE 64

#define CONTEXTS_PER_PIECE 256
#define SMALLEST_BATCH 8192

/* The sequence number of the last slice that is in the totals, and of the last of all. */
#define TOTALLED "(SELECT coalesce(max(through_sequence), 0) FROM totals)"
#define LAST_SEQUENCE "SELECT last_sequence FROM slices ORDER BY first_sequence DESC LIMIT 1"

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

/* Counts on their way into the totals. */
struct batch {
	sqlite3 *database;
	op_count_list counts;
	/* How many counts the last flush had to read back and write again. */
	size_t rewritten;
};

struct op_error *op_totals_sum(sqlite3 *database, struct op_table *counts)
{
	return op_sql_query(database,
			    "SELECT data FROM totals UNION ALL "
			    "SELECT data FROM slices WHERE first_sequence > " TOTALLED,
			    OP_SQL_NO_VALUES, op_counts_add_packed, counts);
}

struct op_error *op_totals_list(sqlite3 *database, op_count_list *counts)
{
	OP_SCOPED(op_table_deinit) struct op_table sums = OP_COUNTS_INIT;
	int64_t later;

	OP_TRY(op_sql_number(database,
			     "SELECT count(*) FROM slices WHERE first_sequence > " TOTALLED,
			     OP_SQL_NO_VALUES, &later));
	if (!later)
		return op_sql_query(database, "SELECT data FROM totals", OP_SQL_NO_VALUES,
				    op_counts_append_packed, counts);
	OP_TRY(op_totals_sum(database, &sums));
	*counts = op_counts_take_list(&sums);
	return NULL;
}

static uint32_t row_of(const struct op_count *count)
{
	return count->context / CONTEXTS_PER_PIECE + 1;
}

static int compare_rows(const void *left, const void *right)
{
	return OP_COMPARE(row_of(left), row_of(right));
}

static struct op_error *add_to_piece(struct batch *batch, uint32_t row,
				     const struct op_count *counts, size_t length)
{
	OP_SCOPED(op_vector_deinit) op_count_list piece = { 0 };
	OP_AUTO_BUFFER struct op_buffer packed = { 0 };

	OP_TRY(op_sql_query(batch->database, "SELECT data FROM totals WHERE rowid = ?",
			    OP_SQL_WITH(OP_SQL_INT(row)), op_counts_append_packed, &piece));
	batch->rewritten += piece.count;
	for (size_t i = 0; i < length; i++)
		OP_TRY(op_vector_push(&piece, counts[i]));
	OP_TRY(op_counts_pack(&piece, &packed));
	return op_sql_run(batch->database,
			  "INSERT OR REPLACE INTO totals (rowid, through_sequence, data)"
			  " VALUES (?, (" LAST_SEQUENCE "), ?)",
			  OP_SQL_WITH(OP_SQL_INT(row), OP_SQL_BLOB(&packed)));
}

/* Leaves the batch empty. */
static struct op_error *flush(struct batch *batch)
{
	OP_SCOPED(op_vector_deinit) op_count_list taken = batch->counts;
	const struct op_count *counts = taken.items;

	batch->counts = (op_count_list){ 0 };
	batch->rewritten = 0;
	/* Slices that have only losses are totalled too, and some row must say so. */
	if (!taken.count)
		return add_to_piece(batch, 1, NULL, 0);
	op_vector_sort(&taken, compare_rows);
	for (size_t start = 0, end = 0; start < taken.count; start = end) {
		while (end < taken.count && row_of(&counts[end]) == row_of(&counts[start]))
			end++;
		OP_TRY(add_to_piece(batch, row_of(&counts[start]), &counts[start], end - start));
	}
	return NULL;
}

/* A batch may grow as large as what its flush rewrites, which keeps the total work linear. */
static struct op_error *take_slice(void *state, struct op_sql_row *row)
{
	struct batch *batch = state;

	if (batch->counts.count > OP_MAX(batch->rewritten, SMALLEST_BATCH))
		OP_TRY(flush(batch));
	return op_counts_append_packed(&batch->counts, row);
}

/* Adds the later slices, if `always` or when those have outgrown the totals. */
static struct op_error *update_totals(sqlite3 *database, bool always)
{
	struct batch batch = { .database = database };
	int64_t totalled, behind, size;

	OP_TRY(op_sql_number(database, "SELECT " TOTALLED, OP_SQL_NO_VALUES, &totalled));
	OP_TRY(op_sql_number(database,
			     "SELECT sum(length(data)) FROM slices WHERE first_sequence > ?",
			     OP_SQL_WITH(OP_SQL_INT(totalled)), &behind));
	OP_TRY(op_sql_number(database, "SELECT sum(length(data)) FROM totals", OP_SQL_NO_VALUES,
			     &size));
	if (!behind || (!always && behind < size))
		return NULL;

	struct op_error *error =
		op_sql_query(database, "SELECT data FROM slices WHERE first_sequence > ?",
			     OP_SQL_WITH(OP_SQL_INT(totalled)), take_slice, &batch);

	if (!error)
		error = flush(&batch);
	op_vector_deinit(&batch.counts);
	return error;
}

/* `counts` is the sum of all slices, and is left empty. */
static struct op_error *replace_totals(sqlite3 *database, struct op_table *counts)
{
	OP_TRY(op_sql_script(database, "DELETE FROM totals"));

	struct batch batch = { database, op_counts_take_list(counts), 0 };

	return flush(&batch);
}

struct op_error *op_timeline_sum(sqlite3 *database, int64_t first, int64_t last,
				 struct op_table *counts)
{
	return op_sql_query(
		database, "SELECT data FROM slices WHERE first_sequence BETWEEN ? AND ?",
		OP_SQL_WITH(OP_SQL_INT(first), OP_SQL_INT(last)), op_counts_add_packed, counts);
}

struct op_error *op_timeline_append(sqlite3 *database, struct op_period period,
				    struct op_profile *pending)
{
	OP_AUTO_BUFFER struct op_buffer packed = { 0 };
	uint64_t samples = 0;
	int64_t sequence;

	op_vector_for_each(count, &pending->counts)
		samples += count->samples;
	OP_TRY(op_counts_pack(&pending->counts, &packed));
	OP_TRY(op_sql_number(database, LAST_SEQUENCE, OP_SQL_NO_VALUES, &sequence));
	sequence++;
	OP_TRY(op_sql_run(database, "INSERT INTO slices VALUES (?1, ?1, ?2, ?3, ?4, 1, ?5, ?6)",
			  OP_SQL_WITH(OP_SQL_INT(sequence), OP_SQL_INT(period.run),
				      OP_SQL_INT(period.start_ns), OP_SQL_INT(period.end_ns),
				      OP_SQL_INT(samples), OP_SQL_BLOB(&packed))));
	op_vector_for_each(loss, &pending->losses)
		OP_TRY(op_sql_run(database, "INSERT INTO losses VALUES (?, nullif(?, ?), ?, ?)",
				  OP_SQL_WITH(OP_SQL_INT(sequence), OP_SQL_INT(loss->event),
					      OP_SQL_INT(OP_NONE), OP_SQL_TEXT(loss->cause),
					      OP_SQL_INT(OP_MIN(loss->samples, INT64_MAX)))));
	return NULL;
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
static struct op_error *find_old_cell(sqlite3 *database, const struct tier *tier, int64_t before_ns,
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

/* Leaves the table empty. */
static struct op_error *pack_table(struct op_table *counts, struct op_buffer *packed)
{
	OP_SCOPED(op_vector_deinit) op_count_list list = op_counts_take_list(counts);

	return op_counts_pack(&list, packed);
}

static struct op_error *merge_cell(sqlite3 *database, const struct tier *tier, struct cell cell)
{
	OP_SCOPED(op_table_deinit) struct op_table counts = OP_COUNTS_INIT;
	OP_AUTO_BUFFER struct op_buffer packed = { 0 };
	struct op_sql_value first = OP_SQL_INT(cell.first_sequence);
	struct op_sql_value last = OP_SQL_INT(cell.last_sequence);

	OP_TRY(op_timeline_sum(database, cell.first_sequence, cell.last_sequence, &counts));
	OP_TRY(pack_table(&counts, &packed));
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

struct op_error *op_timeline_compact(sqlite3 *database, int64_t now_ns, bool always)
{
	int64_t before_ns[OP_COUNT_OF(tiers)];

	for (size_t i = 0; i < OP_COUNT_OF(tiers); i++)
		before_ns[i] = now_ns - tiers[i].age_seconds * OP_NS_PER_SECOND;
	OP_TRY(update_totals(database, always));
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
	OP_TRY(update_totals(database, true));
	OP_TRY(merge_tiers(database, before_ns, &merges));
	*merged = merges;
	return NULL;
}

static struct op_error *take_span(void *state, struct op_sql_row *row)
{
	struct op_dropped *dropped = state;

	dropped->start_ns = op_sql_int(row);
	dropped->end_ns = op_sql_int(row);
	dropped->lost = (uint64_t)op_sql_int(row);
	return NULL;
}

struct op_error *op_timeline_drop(sqlite3 *database, int64_t sequence, struct op_dropped *dropped)
{
	OP_SCOPED(op_table_deinit) struct op_table kept = OP_COUNTS_INIT;
	OP_SCOPED(op_table_deinit) struct op_table gone = OP_COUNTS_INIT;
	struct op_sql_value last = OP_SQL_INT(sequence);

	OP_TRY(op_totals_sum(database, &kept));
	OP_TRY(op_timeline_sum(database, INT64_MIN, sequence, &gone));
	op_table_for_each(struct op_count, count, &gone) {
		struct op_count *sum = op_table_find(&kept, count);

		if (!sum || sum->samples < count->samples || sum->weight < count->weight)
			return op_sql_damaged("its slices exceed its totals");
		dropped->samples += count->samples;
		sum->samples -= count->samples;
		sum->weight -= count->weight;
		if (!sum->samples && !sum->weight)
			op_table_remove(&kept, sum);
	}
	OP_TRY(replace_totals(database, &kept));
	OP_TRY(op_sql_query(database,
			    "SELECT min(start_ns), max(end_ns),"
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

/* The tables here are only packed afterwards, so their keys may change in place. */
struct op_error *op_timeline_rewrite(sqlite3 *database, op_count_changer *change, void *state)
{
	OP_SCOPED(op_table_deinit) struct op_table totals = OP_COUNTS_INIT;

	OP_TRY(op_totals_sum(database, &totals));
	OP_TRY(change(state, &totals));
	OP_TRY(replace_totals(database, &totals));
	for (int64_t sequence = 0;;) {
		OP_SCOPED(op_table_deinit) struct op_table counts = OP_COUNTS_INIT;
		OP_AUTO_BUFFER struct op_buffer packed = { 0 };

		OP_TRY(op_sql_number(
			database, "SELECT min(first_sequence) FROM slices WHERE first_sequence > ?",
			OP_SQL_WITH(OP_SQL_INT(sequence)), &sequence));
		if (!sequence)
			return NULL;
		OP_TRY(op_timeline_sum(database, sequence, sequence, &counts));
		OP_TRY(change(state, &counts));
		OP_TRY(pack_table(&counts, &packed));
		OP_TRY(op_sql_run(database, "UPDATE slices SET data = ? WHERE first_sequence = ?",
				  OP_SQL_WITH(OP_SQL_BLOB(&packed), OP_SQL_INT(sequence))));
	}
}
