// SPDX-License-Identifier: GPL-2.0-or-later
/* A segment in the database: its row, its images and its pieces. */
#include "libop/store/internal.h"
#include "libop/store/records.h"

/* Twice the recorder's limit. It bounds the work of reports, which walk a stack for each count. */
#define DEEPEST_STACK 8192

/* Roughly what a row takes beside its blob, with its index. */
#define IMAGE_BYTES 150

#define KNOWN_PIECES                                                               \
	"kind IN ('" OP_PIECE_NAMES "', '" OP_PIECE_STACKS "', '" OP_PIECE_RENAMES \
	"', '" OP_PIECE_TOTALS "', '" OP_PIECE_SUMS "')"

static struct op_error *take_segment(void *list, struct op_sql_row *row)
{
	op_segment_list *segments = list;
	struct op_store_segment segment = { .id = op_sql_int(row) };

	segment.first_sequence = op_sql_int(row);
	segment.last_sequence = op_sql_int(row);
	segment.start_ns = op_sql_int(row);
	segment.end_ns = op_sql_int(row);
	segment.memory = op_sql_int(row);
	segment.bytes = op_sql_int(row);
	segment.pieces = op_sql_int(row);
	/* The limits keep sums of these in range. */
	if (segment.first_sequence < 1 || segment.last_sequence < segment.first_sequence - 1 ||
	    (uint64_t)(segment.memory | segment.bytes | segment.id) >> 48 ||
	    (segments->count &&
	     segments->items[segments->count - 1].last_sequence != segment.first_sequence - 1))
		return op_sql_damaged("segments");
	return op_vector_push(segments, segment);
}

struct op_error *op_segments_list(sqlite3 *database, int64_t sequence, op_segment_list *segments)
{
	int64_t has_strays;

	OP_TRY(op_sql_number(
		database,
		"SELECT EXISTS (SELECT * FROM slices WHERE first_sequence <"
		"  coalesce((SELECT first_sequence FROM segments ORDER BY id LIMIT 1), 1 << 62))"
		" OR EXISTS (SELECT * FROM slices WHERE first_sequence >"
		"  (SELECT last_sequence FROM segments ORDER BY id DESC LIMIT 1))",
		OP_SQL_NO_VALUES, &has_strays));
	if (has_strays)
		return op_sql_damaged("a slice is in no segment");
	return op_sql_query(database,
			    "SELECT id, first_sequence, last_sequence, start_ns, end_ns, memory,"
			    " bytes, pieces FROM segments WHERE last_sequence >= ? ORDER BY id",
			    OP_SQL_WITH(OP_SQL_INT(sequence)), take_segment, segments);
}

/* Nothing refers to a name, so without this a piece that has lost its kind would not be missed. */
struct op_error *op_segment_check(sqlite3 *database, const struct op_store_segment *segment)
{
	int64_t pieces;

	OP_TRY(op_sql_number(database,
			     "SELECT count(*) FROM pieces WHERE segment = ? AND " KNOWN_PIECES,
			     OP_SQL_WITH(OP_SQL_INT(segment->id)), &pieces));
	return pieces == segment->pieces ? NULL : op_sql_damaged("a segment lacks a piece");
}

struct op_error *op_segment_has(sqlite3 *database, int64_t segment, const char *kind, bool *has)
{
	int64_t pieces;

	OP_TRY(op_sql_number(database, "SELECT count(*) FROM pieces WHERE segment = ? AND kind = ?",
			     OP_SQL_WITH(OP_SQL_INT(segment), OP_SQL_TEXT(kind)), &pieces));
	*has = pieces;
	return NULL;
}

struct op_error *op_segment_read(sqlite3 *database, int64_t segment, const char *kind,
				 op_sql_visitor *visit, void *state)
{
	return op_sql_query(database,
			    "SELECT data FROM pieces WHERE segment = ? AND kind = ? ORDER BY id",
			    OP_SQL_WITH(OP_SQL_INT(segment), OP_SQL_TEXT(kind)), visit, state);
}

static struct op_error *append_blob(void *joined, struct op_sql_row *row)
{
	return op_blob_unpack(row, joined);
}

/* The profile keeps these pieces, since its texts point into them. */
static struct op_error *load_texts(sqlite3 *database, int64_t segment, const char *kind,
				   struct op_profile *profile)
{
	OP_TRY(op_rows_load_images(database, segment, profile));
	OP_TRY(op_profile_add_roots(profile));
	OP_TRY(op_segment_read(database, segment, kind, append_blob, &profile->name_log));
	return op_records_decode(&profile->name_log, profile);
}

static size_t count_entries_with_texts(const struct op_profile *profile)
{
	return profile->contexts.count + profile->names.count + profile->functions.count;
}

static struct op_error *decode_piece(void *profile, struct op_sql_row *row)
{
	OP_AUTO_BUFFER struct op_buffer blob = { 0 };
	size_t before = count_entries_with_texts(profile);

	OP_TRY(op_blob_unpack(row, &blob));
	OP_TRY(op_records_decode(&blob, profile));
	return count_entries_with_texts(profile) == before ?
		       NULL :
		       op_sql_damaged("a piece of stacks holds texts");
}

/* The texts point into one buffer, so their addresses tell which of two names came later. */
static int compare_versions(const void *left, const void *right)
{
	const struct op_name *a = left, *b = right;

	return OP_ORDER_BY(op_names_compare(a, b), OP_COMPARE(a->text, b->text));
}

static struct op_error *check_depths(const struct op_profile *profile)
{
	OP_AUTO_FREE uint16_t *depths = calloc(profile->stacks.count + 1, sizeof(*depths));

	if (!depths)
		return op_error_no_memory();
	for (size_t id = OP_STACK_ROOTS; id < profile->stacks.count; id++) {
		depths[id] = depths[profile->stacks.items[id].parent] + 1;
		if (depths[id] > DEEPEST_STACK)
			return op_sql_damaged("a stack is deeper than any that is recorded");
	}
	return NULL;
}

struct op_error *op_segment_load_names(sqlite3 *database, int64_t segment,
				       struct op_profile *profile)
{
	OP_TRY(load_texts(database, segment, OP_PIECE_NAMES, profile));
	op_vector_sort(&profile->names, compare_versions);
	/* Of several names for one range the last counts. */
	op_vector_keep_if(name, &profile->names,
			  name + 1 == profile->names.items + profile->names.count ||
				  op_names_compare(name, name + 1));
	return NULL;
}

struct op_error *op_segment_load(sqlite3 *database, const struct op_store_segment *segment,
				 const char *kind, struct op_profile *profile)
{
	OP_TRY(op_segment_check(database, segment));
	OP_TRY(op_segment_load_names(database, segment->id, profile));
	OP_TRY(op_segment_read(database, segment->id, kind, decode_piece, profile));
	if (profile->counts.count && strcmp(kind, OP_PIECE_SUMS) != 0)
		return op_sql_damaged("a dictionary holds counts");
	OP_TRY(check_depths(profile));
	return op_profile_link_names(profile);
}

struct op_error *op_segment_load_renames(sqlite3 *database, int64_t segment,
					 struct op_dictionary *dictionary,
					 struct op_profile *renames)
{
	OP_SCOPED(op_copier_deinit) struct op_copier copier = { 0 };

	OP_TRY(load_texts(database, segment, OP_PIECE_RENAMES, renames));
	OP_TRY(op_copier_init(&copier, renames, dictionary));
	op_vector_for_each(name, &renames->names) {
		if (renames->images.items[name->image].kind != OP_IMAGE_ANONYMOUS)
			return op_sql_damaged("renames");
		OP_TRY(op_copier_image(&copier, &name->image));
		OP_TRY(op_dictionary_name(dictionary, *name));
	}
	return NULL;
}

struct op_error *op_segment_add_piece(sqlite3 *database, struct op_store_segment *segment,
				      const char *kind, const struct op_buffer *blob)
{
	OP_AUTO_BUFFER struct op_buffer packed = { 0 };

	if (!blob->size)
		return op_buffer_check(blob);
	OP_TRY(op_blob_pack(blob, &packed));
	segment->pieces++;
	segment->bytes += (int64_t)packed.size + OP_ROW_BYTES;
	return op_sql_run(
		database, "INSERT INTO pieces (segment, kind, data) VALUES (?, ?, ?)",
		OP_SQL_WITH(OP_SQL_INT(segment->id), OP_SQL_TEXT(kind), OP_SQL_BLOB(&packed)));
}

struct op_error *op_segment_add_names(sqlite3 *database, struct op_store_segment *segment,
				      const char *kind, const struct op_profile *profile)
{
	OP_AUTO_BUFFER struct op_buffer blob = { 0 };

	if (op_tasks_exist(profile))
		OP_TRY(op_sql_script(database, "INSERT OR IGNORE INTO features"
					       " VALUES ('" OP_FEATURE_TASKS "', 0)"));
	op_records_encode_names(profile, &blob);
	return op_segment_add_piece(database, segment, kind, &blob);
}

struct op_error *op_segment_add_stacks(sqlite3 *database, struct op_store_segment *segment,
				       const struct op_profile *profile, size_t first_stack)
{
	OP_AUTO_BUFFER struct op_buffer blob = { 0 };

	op_records_encode_stacks(profile, first_stack, &blob);
	return op_segment_add_piece(database, segment, OP_PIECE_STACKS, &blob);
}

struct op_error *op_segment_add_entries(sqlite3 *database, struct op_store_segment *segment,
					const struct op_dictionary *dictionary, size_t first_stack)
{
	const struct op_profile *added = dictionary->added;

	segment->memory = op_dictionary_memory(dictionary);
	segment->bytes += (int64_t)added->images.count * IMAGE_BYTES;
	OP_TRY(op_rows_write_images(database, segment->id, added,
				    dictionary->images.count - added->images.count));
	OP_TRY(op_segment_add_names(database, segment, OP_PIECE_NAMES, added));
	return op_segment_add_stacks(database, segment, added, first_stack);
}

struct op_error *op_segment_grow(sqlite3 *database, const struct op_store_segment *growth)
{
	return op_sql_run(
		database,
		"INSERT INTO segments VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8) ON CONFLICT (id) DO"
		" UPDATE SET last_sequence = ?3, start_ns = min(start_ns, ?4),"
		"  end_ns = max(end_ns, ?5), memory = ?6, bytes = bytes + ?7, pieces = pieces + ?8",
		OP_SQL_WITH(OP_SQL_INT(growth->id), OP_SQL_INT(growth->first_sequence),
			    OP_SQL_INT(growth->last_sequence), OP_SQL_INT(growth->start_ns),
			    OP_SQL_INT(growth->end_ns), OP_SQL_INT(growth->memory),
			    OP_SQL_INT(growth->bytes), OP_SQL_INT(growth->pieces)));
}

struct op_error *op_segment_update(sqlite3 *database, const struct op_store_segment *segment)
{
	return op_sql_run(
		database,
		"UPDATE segments SET first_sequence = ?2, last_sequence = ?3, memory = ?4,"
		" pieces = (SELECT count(*) FROM pieces WHERE segment = ?1 AND " KNOWN_PIECES "),"
		" (start_ns, end_ns, bytes) = (SELECT coalesce(min(s.start_ns), segments.start_ns),"
		"  coalesce(max(s.end_ns), segments.end_ns), total(length(s.data) + ?5)"
		"  + (SELECT total(length(data) + ?5) FROM pieces WHERE segment = ?1)"
		"  + (SELECT count(*) * ?6 FROM images WHERE segment = ?1)"
		"  FROM slices AS s WHERE s.first_sequence BETWEEN ?2 AND ?3)"
		" WHERE id = ?1",
		OP_SQL_WITH(OP_SQL_INT(segment->id), OP_SQL_INT(segment->first_sequence),
			    OP_SQL_INT(segment->last_sequence), OP_SQL_INT(segment->memory),
			    OP_SQL_INT(OP_ROW_BYTES), OP_SQL_INT(IMAGE_BYTES)));
}

struct op_error *op_segment_remove_pieces(sqlite3 *database, int64_t segment, const char *kind)
{
	return op_sql_run(database, "DELETE FROM pieces WHERE segment = ? AND kind = ?",
			  OP_SQL_WITH(OP_SQL_INT(segment), OP_SQL_TEXT(kind)));
}

struct op_error *op_segment_empty(sqlite3 *database, int64_t segment)
{
	struct op_sql_value id = OP_SQL_INT(segment);

	OP_TRY(op_sql_run(database, "DELETE FROM pieces WHERE segment = ?", &id, 1));
	return op_sql_run(database, "DELETE FROM images WHERE segment = ?", &id, 1);
}

struct op_error *op_segment_remove(sqlite3 *database, int64_t segment)
{
	OP_TRY(op_segment_empty(database, segment));
	return op_sql_run(database, "DELETE FROM segments WHERE id = ?",
			  OP_SQL_WITH(OP_SQL_INT(segment)));
}
