// SPDX-License-Identifier: GPL-2.0-or-later
/*
 * Migrates a session of format 1, which had one dictionary. That becomes its first segment, with
 * the same numbers. Its blobs had the bodies of today's records without tags, apart from the
 * stacks.
 */
#include "libop/store/internal.h"
#include "libop/store/records.h"

/* clang-format off */
static const char new_tables[] =
	"ALTER TABLE images RENAME TO images_1;"
	"CREATE TABLE features (name TEXT PRIMARY KEY, needed_to_read INT) WITHOUT ROWID;"
	"CREATE TABLE segments (id INTEGER PRIMARY KEY, first_sequence INT, last_sequence INT,"
	" start_ns INT, end_ns INT, memory INT, bytes INT, pieces INT);"
	"CREATE TABLE images (segment INT, id INT, kind INT, identity TEXT, path TEXT, size INT,"
	" mtime_ns INT, embedded_offset INT, name TEXT, tgid INT, generation INT, layout BLOB,"
	" PRIMARY KEY (segment, id));"
	"CREATE TABLE pieces (id INTEGER PRIMARY KEY, segment INT, kind TEXT, data BLOB);"
	"CREATE INDEX pieces_by_segment ON pieces (segment, kind);"
	"INSERT INTO images SELECT 1, id, kind, identity, path, size, mtime_ns, embedded_offset,"
	" name, tgid, generation, segments FROM images_1;"
	"DROP TABLE images_1;"
	"DROP INDEX slices_by_age;"
	"ALTER TABLE slices RENAME TO slices_1;"
	"CREATE TABLE slices (first_sequence INTEGER PRIMARY KEY, last_sequence INT, run INT,"
	" start_ns INT, end_ns INT, grid_seconds INT, samples INT, data BLOB);"
	"CREATE INDEX slices_by_age ON slices (grid_seconds, start_ns);";
/* clang-format on */

static const struct log {
	const char *name;
	enum op_tag tag;
	const char *piece;
} logs[] = {
	{ "contexts", OP_TAG_CONTEXTS, OP_PIECE_NAMES },
	{ "names", OP_TAG_NAMES, OP_PIECE_NAMES },
	{ "frames", OP_TAG_FRAMES, OP_PIECE_STACKS },
	{ "stacks", OP_TAG_STACKS, OP_PIECE_STACKS },
};

/* A stack had its frame's own number, and now has one more. */
static struct op_error *tag_stacks(const struct op_buffer *body, struct op_buffer *blob)
{
	struct op_cursor old = op_cursor_over(body->bytes, body->size, false);
	OP_AUTO_BUFFER struct op_buffer stacks = { 0 };

	while (op_cursor_left(&old)) {
		op_buffer_append_varint(&stacks, op_cursor_varint(&old));

		uint64_t frame = op_cursor_varint(&old);

		op_buffer_append_varint(&stacks, OP_MIN(frame, OP_NONE) + 1);
	}
	op_record_append(blob, OP_TAG_STACKS, &stacks);
	return old.failed ? op_sql_damaged("stacks") : NULL;
}

static struct op_error *tag_log(void *state, const struct op_buffer *body, struct op_buffer *blob)
{
	const struct log *log = state;

	if (log->tag == OP_TAG_STACKS)
		return tag_stacks(body, blob);
	op_record_append(blob, log->tag, body);
	return NULL;
}

/* Call arcs were counts without samples. Encoding the counts again gives them their own record. */
static struct op_error *tag_counts(void *unused OP_UNUSED, const struct op_buffer *body,
				   struct op_buffer *blob)
{
	OP_SCOPED(op_vector_deinit) op_count_list counts = { 0 };
	OP_AUTO_BUFFER struct op_buffer tagged = { 0 };

	op_record_append(&tagged, OP_TAG_COUNTS, body);
	OP_TRY(op_buffer_check(&tagged));
	OP_TRY(op_counts_decode(&tagged, &counts));
	op_counts_encode(&counts, blob);
	return NULL;
}

static struct op_error *move_logs(sqlite3 *database)
{
	int64_t strays;

	for (const struct log *log = logs; log < logs + OP_COUNT_OF(logs); log++)
		OP_TRY(op_sql_change_blobs(
			database,
			"INSERT INTO pieces (segment, kind, data)"
			" SELECT 1, ?, changed(data) FROM logs WHERE kind = ? ORDER BY id",
			OP_SQL_WITH(OP_SQL_TEXT(log->piece), OP_SQL_TEXT(log->name)), tag_log,
			(void *)log));
	OP_TRY(op_sql_number(database,
			     "SELECT (SELECT count(*) FROM logs) - (SELECT count(*) FROM pieces)",
			     OP_SQL_NO_VALUES, &strays));
	return strays ? op_sql_damaged("a log is of no known kind") :
			op_sql_script(database, "DROP TABLE logs");
}

/*
 * Changed in place, the rows would outgrow their pages and split them. They move a few at a time,
 * so that the new table takes the pages that the old one frees.
 */
static struct op_error *move_slices(sqlite3 *database)
{
	do {
		OP_TRY(op_sql_change_blobs(
			database,
			"INSERT INTO slices SELECT first_sequence, last_sequence, run, start_ns, end_ns,"
			" grid_seconds, samples, changed(data) FROM slices_1 ORDER BY rowid LIMIT 256",
			OP_SQL_NO_VALUES, tag_counts, NULL));
		OP_TRY(op_sql_script(
			database,
			"DELETE FROM slices_1 WHERE rowid <= (SELECT max(rowid) FROM slices)"));
	} while (sqlite3_changes(database));
	return op_sql_script(database, "DROP TABLE slices_1");
}

/* The totals held the slices up to some sequence number, so the later ones join them. */
static struct op_error *move_totals(sqlite3 *database)
{
	OP_TRY(op_sql_change_blobs(database,
				   "INSERT INTO pieces (segment, kind, data)"
				   " SELECT 1, '" OP_PIECE_TOTALS "', changed(data) FROM totals",
				   OP_SQL_NO_VALUES, tag_counts, NULL));
	return op_sql_script(database,
			     "INSERT INTO pieces (segment, kind, data)"
			     " SELECT 1, '" OP_PIECE_TOTALS "', data FROM slices"
			     " WHERE first_sequence > (SELECT max(through_sequence) FROM totals);"
			     "DROP TABLE totals");
}

struct op_error *op_schema_migrate_from_1(sqlite3 *database)
{
	/* It counts as full, since an entry can be in it twice, which a merge does not allow. */
	struct op_store_segment segment = { 1, .memory = OP_SEGMENT_MEMORY };

	OP_TRY(op_sql_script(database, new_tables));
	OP_TRY(move_logs(database));
	OP_TRY(move_slices(database));
	OP_TRY(move_totals(database));
	OP_TRY(op_sql_number(database, "SELECT coalesce(min(first_sequence), 1) FROM slices",
			     OP_SQL_NO_VALUES, &segment.first_sequence));
	OP_TRY(op_timeline_last_sequence(database, &segment.last_sequence));
	OP_TRY(op_segment_grow(database, &segment));
	return op_segment_update(database, &segment);
}
