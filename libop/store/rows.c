// SPDX-License-Identifier: GPL-2.0-or-later
/* The plain tables of a session: runs, events and images. */
#include "libop/base/cursor.h"
#include "libop/store/internal.h"

/* Each table's columns after its id, by the name that they share with the structure's members. */
/* clang-format off */
#define RUN_COLUMNS(TEXT, INT)								\
	TEXT(host) TEXT(boot_id) TEXT(kernel_release) TEXT(architecture) TEXT(cpu_type)	\
	TEXT(cpu_name) TEXT(source) TEXT(backend) TEXT(target) TEXT(vmlinux) TEXT(notes)	\
	INT(word_size) INT(big_endian) INT(cpu_count) INT(cpu_khz) INT(separation)	\
	INT(callgraph_depth) INT(wall_start_ns) INT(monotonic_start_ns) INT(duration_ns)	\
	INT(finished)
#define EVENT_COLUMNS(TEXT, INT)							\
	TEXT(name) TEXT(description) TEXT(mask_description) INT(unit_mask) INT(count)	\
	INT(frequency) INT(precise) INT(kernel) INT(user) INT(timed)
#define IMAGE_COLUMNS(TEXT, INT)							\
	INT(kind) TEXT(identity) TEXT(path) INT(size) INT(mtime_ns) INT(embedded_offset)	\
	TEXT(name) INT(tgid) INT(generation)
/* clang-format on */

/* These act on a structure named `item`. */
#define NAME(member) ", " #member
#define PLACEHOLDER(member) ", ?"
#define NOTHING(member)
#define BIND_TEXT(member) , OP_SQL_TEXT(item->member)
#define BIND_INT(member) , OP_SQL_INT(item->member)
#define READ_TEXT(member) item.member = op_sql_text(row);
#define READ_INT(member) item.member = (__typeof__(item.member))op_sql_int(row);
#define KEEP_TEXT(member) OP_TRY(op_profile_keep_text(profile, &item->member));

struct op_error *op_rows_keep_run(struct op_profile *profile, struct op_run run)
{
	struct op_run *item = &run;

	RUN_COLUMNS(KEEP_TEXT, NOTHING)
	return op_vector_push(&profile->runs, run);
}

struct op_error *op_rows_keep_event(struct op_profile *profile, struct op_stored_event event)
{
	struct op_stored_event *item = &event;

	EVENT_COLUMNS(KEEP_TEXT, NOTHING)
	return op_vector_push(&profile->events, event);
}

struct op_error *op_rows_keep_image(struct op_profile *profile, struct op_stored_image image)
{
	struct op_stored_image *item = &image;

	IMAGE_COLUMNS(KEEP_TEXT, NOTHING)
	image.segments = op_arena_copy(&profile->arena, image.segments,
				       image.segment_count * sizeof(*image.segments));
	return image.segments ? op_vector_push(&profile->images, image) : op_error_no_memory();
}

#define INSERT_INTO(table, COLUMNS, more_names, more_values)                  \
	"INSERT OR REPLACE INTO " table " (id" COLUMNS(NAME, NAME) more_names \
		") VALUES (?" COLUMNS(PLACEHOLDER, PLACEHOLDER) more_values ")"

static struct op_error *write_image(sqlite3 *database, int64_t segment, size_t id,
				    const struct op_stored_image *item)
{
	OP_AUTO_BUFFER struct op_buffer segments = { 0 };

	for (uint32_t i = 0; i < item->segment_count; i++) {
		op_buffer_append_varint(&segments, item->segments[i].offset);
		op_buffer_append_varint(&segments, item->segments[i].size);
		op_buffer_append_varint(&segments, item->segments[i].address);
	}
	OP_TRY(op_buffer_check(&segments));
	return op_sql_run(database,
			  INSERT_INTO("images", IMAGE_COLUMNS, ", layout, segment", ", ?, ?"),
			  OP_SQL_WITH(OP_SQL_INT(id) IMAGE_COLUMNS(BIND_TEXT, BIND_INT),
				      OP_SQL_BLOB(&segments), OP_SQL_INT(segment)));
}

struct op_error *op_rows_write(sqlite3 *database, const struct op_profile *profile,
			       size_t first_run, size_t first_event)
{
	for (size_t id = first_run; id < profile->runs.count; id++) {
		const struct op_run *item = &profile->runs.items[id];

		OP_TRY(op_sql_run(database, INSERT_INTO("runs", RUN_COLUMNS, "", ""),
				  OP_SQL_WITH(OP_SQL_INT(id) RUN_COLUMNS(BIND_TEXT, BIND_INT))));
	}
	for (size_t id = first_event; id < profile->events.count; id++) {
		const struct op_stored_event *item = &profile->events.items[id];

		OP_TRY(op_sql_run(database, INSERT_INTO("events", EVENT_COLUMNS, "", ""),
				  OP_SQL_WITH(OP_SQL_INT(id) EVENT_COLUMNS(BIND_TEXT, BIND_INT))));
	}
	return NULL;
}

struct op_error *op_rows_write_images(sqlite3 *database, int64_t segment,
				      const struct op_profile *profile, size_t first_id)
{
	for (size_t i = 0; i < profile->images.count; i++)
		OP_TRY(write_image(database, segment, first_id + i, &profile->images.items[i]));
	return NULL;
}

static struct op_error *check_id(struct op_sql_row *row, size_t expected)
{
	return op_sql_int(row) == (int64_t)expected ? NULL : op_sql_damaged("a row is missing");
}

static struct op_error *load_run(void *state, struct op_sql_row *row)
{
	struct op_profile *profile = state;
	struct op_run item;

	OP_TRY(check_id(row, profile->runs.count));
	RUN_COLUMNS(READ_TEXT, READ_INT)
	return op_rows_keep_run(profile, item);
}

static struct op_error *load_event(void *state, struct op_sql_row *row)
{
	struct op_profile *profile = state;
	struct op_stored_event item;

	OP_TRY(check_id(row, profile->events.count));
	EVENT_COLUMNS(READ_TEXT, READ_INT)
	return op_rows_keep_event(profile, item);
}

static struct op_error *load_image(void *state, struct op_sql_row *row)
{
	OP_SCOPED(op_vector_deinit) OP_VECTOR(struct op_segment) segments = { 0 };
	struct op_profile *profile = state;
	struct op_stored_image item;
	size_t size;

	OP_TRY(check_id(row, profile->images.count));
	IMAGE_COLUMNS(READ_TEXT, READ_INT)

	const void *bytes = op_sql_blob(row, &size);
	struct op_cursor cursor = op_cursor_over(bytes, size, false);

	while (op_cursor_left(&cursor)) {
		struct op_segment segment = { .offset = op_cursor_varint(&cursor) };

		segment.size = op_cursor_varint(&cursor);
		segment.address = op_cursor_varint(&cursor);
		OP_TRY(op_vector_push(&segments, segment));
	}
	if (cursor.failed || item.kind > OP_IMAGE_RUNTIME)
		return op_sql_damaged("images");
	item.segments = segments.items;
	item.segment_count = (uint32_t)segments.count;
	return op_rows_keep_image(profile, item);
}

static struct op_error *load_uuid(void *state, struct op_sql_row *row)
{
	struct op_profile *profile = state;

	profile->uuid = op_sql_text(row);
	return op_profile_keep_text(profile, &profile->uuid);
}

static struct op_error *load_dropped(void *state, struct op_sql_row *row)
{
	struct op_profile *profile = state;
	struct op_dropped item;

	READ_TEXT(option);
	READ_INT(samples);
	READ_INT(lost);
	READ_INT(start_ns);
	READ_INT(end_ns);
	OP_TRY(op_profile_keep_text(profile, &item.option));
	return op_vector_push(&profile->dropped, item);
}

static struct op_error *load_run_event(void *state, struct op_sql_row *row)
{
	struct op_profile *profile = state;
	struct op_run_event item;

	READ_INT(run);
	READ_INT(event);
	if (item.run >= profile->runs.count || item.event >= profile->events.count)
		return NULL;
	return op_vector_push(&profile->run_events, item);
}

struct op_error *op_rows_load(sqlite3 *database, struct op_profile *profile)
{
	profile->uuid = "";
	OP_TRY(op_sql_query(
		database,
		"SELECT option, samples, lost, start_ns, end_ns FROM dropped ORDER BY start_ns",
		OP_SQL_NO_VALUES, load_dropped, profile));
	OP_TRY(op_sql_query(database, "SELECT uuid FROM session", OP_SQL_NO_VALUES, load_uuid,
			    profile));
	OP_TRY(op_sql_query(database, "SELECT id" RUN_COLUMNS(NAME, NAME) " FROM runs ORDER BY id",
			    OP_SQL_NO_VALUES, load_run, profile));
	OP_TRY(op_sql_query(database,
			    "SELECT id" EVENT_COLUMNS(NAME, NAME) " FROM events ORDER BY id",
			    OP_SQL_NO_VALUES, load_event, profile));
	return op_sql_query(database, "SELECT run, event FROM run_events", OP_SQL_NO_VALUES,
			    load_run_event, profile);
}

struct op_error *op_rows_load_images(sqlite3 *database, int64_t segment, struct op_profile *profile)
{
	return op_sql_query(database,
			    "SELECT id" IMAGE_COLUMNS(NAME, NAME) ", layout FROM images"
								  " WHERE segment = ? ORDER BY id",
			    OP_SQL_WITH(OP_SQL_INT(segment)), load_image, profile);
}
