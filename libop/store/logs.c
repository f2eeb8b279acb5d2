// SPDX-License-Identifier: GPL-2.0-or-later
/*
 * The append-only lists of a session: contexts, frames, stacks and names. A record needs nothing
 * from its neighbours but its position, so blobs are compacted by joining them.
 */
#include <string.h>

#include "libop/base/cursor.h"
#include "libop/store/internal.h"

/* A blob that holds this much is never rewritten, which bounds the cost of compaction. */
#define SEALED_SIZE (1 << 20)
/* Twice the recorder's limit. It bounds the work of reports, which walk a stack for each count. */
#define DEEPEST_STACK 8192

/* Adding one turns OP_NONE into 0, which takes a single byte. */
static void encode_optional(struct op_buffer *log, uint32_t number)
{
	op_buffer_append_varint(log, (uint32_t)(number + 1));
}

static uint32_t decode_optional(struct op_cursor *cursor)
{
	return (uint32_t)op_cursor_varint(cursor) - 1;
}

static uint32_t decode_id(struct op_cursor *cursor, size_t count)
{
	uint64_t id = op_cursor_varint(cursor);

	if (id >= count)
		cursor->failed = true;
	return (uint32_t)id;
}

void op_logs_encode_context(struct op_buffer *log, const struct op_context *context)
{
	op_buffer_append_varint(log, context->application);
	op_buffer_append_string(log, context->thread_name);
	op_buffer_append_string(log, context->cgroup);
	encode_optional(log, context->tgid);
	encode_optional(log, context->tid);
	encode_optional(log, context->cpu);
}

static struct op_error *decode_context(struct op_cursor *cursor, struct op_profile *profile)
{
	struct op_context context = { .application = decode_id(cursor, profile->images.count) };

	context.thread_name = op_arena_strdup(&profile->arena, op_cursor_string(cursor));
	context.cgroup = op_arena_strdup(&profile->arena, op_cursor_string(cursor));
	context.tgid = decode_optional(cursor);
	context.tid = decode_optional(cursor);
	context.cpu = decode_optional(cursor);
	if (!context.thread_name || !context.cgroup)
		return op_error_no_memory();
	return op_vector_push(&profile->contexts, context);
}

void op_logs_encode_frame(struct op_buffer *log, const struct op_frame *frame)
{
	op_buffer_append_varint(log, frame->image);
	op_buffer_append_varint(log, frame->offset);
}

static struct op_error *decode_frame(struct op_cursor *cursor, struct op_profile *profile)
{
	struct op_frame frame = { .image = decode_id(cursor, profile->images.count) };

	frame.offset = op_cursor_varint(cursor);
	return op_vector_push(&profile->frames, frame);
}

/* A parent is a root or, mostly, the stack just before: both take one byte. */
void op_logs_encode_stack(struct op_buffer *log, uint32_t id, const struct op_stack *stack)
{
	op_buffer_append_varint(log, stack->parent < OP_STACK_ROOTS ?
					     stack->parent :
					     id - stack->parent - 1 + OP_STACK_ROOTS);
	op_buffer_append_varint(log, stack->frame);
}

static struct op_error *decode_stack(struct op_cursor *cursor, struct op_profile *profile)
{
	uint32_t id = (uint32_t)profile->stacks.count;
	uint32_t code = decode_id(cursor, id);
	struct op_stack stack = { .parent = code < OP_STACK_ROOTS ?
						    code :
						    id - code - 1 + OP_STACK_ROOTS };

	stack.frame = decode_id(cursor, profile->frames.count);
	return op_vector_push(&profile->stacks, stack);
}

void op_logs_encode_name(struct op_buffer *log, const struct op_name *name)
{
	op_buffer_append_varint(log, name->image);
	op_buffer_append_varint(log, name->offset);
	op_buffer_append_varint(log, name->size);
	op_buffer_append_string(log, name->text);
}

static struct op_error *decode_name(struct op_cursor *cursor, struct op_profile *profile)
{
	struct op_name name = { .image = decode_id(cursor, profile->images.count) };

	name.offset = op_cursor_varint(cursor);
	name.size = op_cursor_varint(cursor);
	name.text = op_cursor_string(cursor);
	return op_vector_push(&profile->names, name);
}

static const char *const kind_names[OP_LOG_COUNT] = {
	[OP_LOG_CONTEXTS] = "contexts",
	[OP_LOG_FRAMES] = "frames",
	[OP_LOG_STACKS] = "stacks",
	[OP_LOG_NAMES] = "names",
};

static struct op_error *decode_all(enum op_log kind, const struct op_buffer *records,
				   struct op_profile *profile)
{
	struct op_cursor cursor = op_cursor_over(records->bytes, records->size, false);

	while (op_cursor_left(&cursor))
		OP_TRY(kind == OP_LOG_FRAMES ? decode_frame(&cursor, profile) :
		       kind == OP_LOG_STACKS ? decode_stack(&cursor, profile) :
		       kind == OP_LOG_NAMES  ? decode_name(&cursor, profile) :
					       decode_context(&cursor, profile));
	return cursor.failed ? op_sql_damaged(kind_names[kind]) : NULL;
}

struct op_error *op_logs_append(sqlite3 *database, enum op_log kind,
				const struct op_buffer *records)
{
	OP_AUTO_BUFFER struct op_buffer packed = { 0 };

	if (!records->size)
		return op_buffer_check(records);
	OP_TRY(op_blob_pack(records, &packed));
	return op_sql_run(database, "INSERT INTO logs (kind, size, data) VALUES (?, ?, ?)",
			  OP_SQL_WITH(OP_SQL_TEXT(kind_names[kind]), OP_SQL_INT(records->size),
				      OP_SQL_BLOB(&packed)));
}

static struct op_error *append_records(void *records, struct op_sql_row *row)
{
	return op_blob_unpack(row, records);
}

static struct op_error *read_after(sqlite3 *database, enum op_log kind, int64_t id,
				   struct op_buffer *records)
{
	return op_sql_query(database, "SELECT data FROM logs WHERE kind = ? AND id > ? ORDER BY id",
			    OP_SQL_WITH(OP_SQL_TEXT(kind_names[kind]), OP_SQL_INT(id)),
			    append_records, records);
}

struct op_error *op_logs_compact(sqlite3 *database, int64_t least)
{
	for (enum op_log kind = 0; kind < OP_LOG_COUNT; kind++) {
		OP_AUTO_BUFFER struct op_buffer records = { 0 };
		struct op_sql_value name = OP_SQL_TEXT(kind_names[kind]);
		int64_t sealed, blobs;

		OP_TRY(op_sql_number(database,
				     "SELECT max(id) FROM logs WHERE kind = ? AND size >= ?",
				     OP_SQL_WITH(name, OP_SQL_INT(SEALED_SIZE)), &sealed));
		OP_TRY(op_sql_number(database,
				     "SELECT count(*) FROM logs WHERE kind = ? AND id > ?",
				     OP_SQL_WITH(name, OP_SQL_INT(sealed)), &blobs));
		if (blobs < least)
			continue;
		OP_TRY(read_after(database, kind, sealed, &records));
		OP_TRY(op_sql_run(database, "DELETE FROM logs WHERE kind = ? AND id > ?",
				  OP_SQL_WITH(name, OP_SQL_INT(sealed))));
		OP_TRY(op_logs_append(database, kind, &records));
	}
	return NULL;
}

/* The texts point into the log, so their addresses tell which of two names came later. */
static int compare_versions(const void *left, const void *right)
{
	const struct op_name *a = left, *b = right;
	int order = op_names_compare(a, b);

	return order ? order : OP_COMPARE(a->text, b->text);
}

/* Of several names for one range the last counts, and an empty one withdraws the name. */
static void drop_replaced_names(struct op_profile *profile)
{
	struct op_name *names = profile->names.items;
	size_t kept = 0, count = profile->names.count;

	op_vector_sort(&profile->names, compare_versions);
	for (size_t i = 0; i < count; i++)
		if (*names[i].text &&
		    (i + 1 == count || op_names_compare(&names[i], &names[i + 1])))
			names[kept++] = names[i];
	profile->names.count = kept;
}

static struct op_error *check_depths(const struct op_profile *profile)
{
	OP_AUTO_FREE uint16_t *depths = calloc(profile->stacks.count, sizeof(*depths));

	if (!depths)
		return op_error_no_memory();
	for (size_t id = OP_STACK_ROOTS; id < profile->stacks.count; id++) {
		depths[id] = depths[profile->stacks.items[id].parent] + 1;
		if (depths[id] > DEEPEST_STACK)
			return op_sql_damaged("a stack is deeper than any that is recorded");
	}
	return NULL;
}

/* Nothing refers to a name, so a row of names that has lost its kind would not be missed. */
static struct op_error *check_kind(void *unused OP_UNUSED, struct op_sql_row *row)
{
	const char *name = op_sql_text(row);

	for (enum op_log kind = 0; kind < OP_LOG_COUNT; kind++) {
		if (!strcmp(name, kind_names[kind]))
			return NULL;
	}
	return op_sql_damaged("a log is of no known kind");
}

struct op_error *op_logs_load(sqlite3 *database, struct op_profile *profile)
{
	OP_TRY(op_sql_query(database, "SELECT kind FROM logs", OP_SQL_NO_VALUES, check_kind, NULL));
	for (int root = 0; root < OP_STACK_ROOTS; root++)
		OP_TRY(op_vector_push(&profile->stacks, (struct op_stack){ OP_NONE, OP_NONE }));
	for (enum op_log kind = 0; kind < OP_LOG_COUNT; kind++) {
		OP_AUTO_BUFFER struct op_buffer passing = { 0 };
		struct op_buffer *records = kind == OP_LOG_NAMES ? &profile->name_log : &passing;

		OP_TRY(read_after(database, kind, 0, records));
		OP_TRY(decode_all(kind, records, profile));
	}
	OP_TRY(check_depths(profile));
	drop_replaced_names(profile);
	return NULL;
}
