// SPDX-License-Identifier: GPL-2.0-or-later
#include "libop/store/totals.h"

#include "libop/store/counts.h"

#define CONTEXTS_PER_PIECE 256
#define SMALLEST_BATCH 8192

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
			    "SELECT data FROM slices WHERE first_sequence > " OP_SQL_TOTALLED,
			    OP_SQL_NO_VALUES, op_counts_add_packed, counts);
}

struct op_error *op_totals_list(sqlite3 *database, op_count_list *counts)
{
	OP_SCOPED(op_table_deinit) struct op_table sums = OP_COUNTS_INIT;
	int64_t later;

	OP_TRY(op_sql_number(database,
			     "SELECT count(*) FROM slices WHERE first_sequence > " OP_SQL_TOTALLED,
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
			  " VALUES (?, (" OP_SQL_LAST_SEQUENCE "), ?)",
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

struct op_error *op_totals_update(sqlite3 *database, bool always)
{
	struct batch batch = { .database = database };
	int64_t totalled, behind, size;

	OP_TRY(op_sql_number(database, "SELECT " OP_SQL_TOTALLED, OP_SQL_NO_VALUES, &totalled));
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

struct op_error *op_totals_replace(sqlite3 *database, struct op_table *counts)
{
	OP_TRY(op_sql_script(database, "DELETE FROM totals"));

	struct batch batch = { database, op_counts_take_list(counts), 0 };

	return flush(&batch);
}
