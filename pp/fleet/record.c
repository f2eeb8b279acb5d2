// SPDX-License-Identifier: GPL-2.0-or-later
/* A struct as a row in ClickHouse's RowBinary format, from one list of its fields. */
#include "pp/fleet/tables.h"

#include <endian.h>

#include "libop/elf/identity.h"

static const char *const type_names[] = {
	[PP_FIELD_FLAG] = "UInt8",	    [PP_FIELD_DAY] = "Date",
	[PP_FIELD_U32] = "UInt32",	    [PP_FIELD_U64] = "UInt64",
	[PP_FIELD_I64] = "Int64",	    [PP_FIELD_TEXT] = "String",
	[PP_FIELD_WORDS] = "Array(UInt64)", [PP_FIELD_TEXTS] = "Array(String)",
};

void pp_record_describe(const struct pp_field *fields, bool typed, struct op_buffer *sql)
{
	for (const struct pp_field *field = fields; field->name; field++)
		op_buffer_printf(sql, "%s%s%s%s", field == fields ? "" : ", ", field->name,
				 typed ? " " : "", typed ? type_names[field->type] : "");
}

static void put_number(struct op_buffer *rows, uint64_t value, size_t size)
{
	op_buffer_append(rows, &(uint64_t){ htole64(value) }, size);
}

static void put_text(struct op_buffer *rows, const char *text)
{
	op_buffer_append_varint(rows, strlen(text));
	op_buffer_append_text(rows, text);
}

static void put_field(enum pp_field_type type, const void *member, struct op_buffer *rows)
{
	switch (type) {
	case PP_FIELD_FLAG:
		put_number(rows, *(const bool *)member, sizeof(uint8_t));
		break;
	case PP_FIELD_DAY:
		put_number(rows, *(const uint16_t *)member, sizeof(uint16_t));
		break;
	case PP_FIELD_U32:
		put_number(rows, *(const uint32_t *)member, sizeof(uint32_t));
		break;
	case PP_FIELD_U64:
	case PP_FIELD_I64:
		put_number(rows, *(const uint64_t *)member, sizeof(uint64_t));
		break;
	case PP_FIELD_TEXT:
		put_text(rows, *(const char *const *)member);
		break;
	case PP_FIELD_WORDS: {
		const struct pp_words *words = member;

		op_buffer_append_varint(rows, words->count);
		for (size_t i = 0; i < words->count; i++)
			put_number(rows, words->items[i], sizeof(uint64_t));
		break;
	}
	case PP_FIELD_TEXTS: {
		const struct pp_texts *texts = member;

		op_buffer_append_varint(rows, texts->count);
		for (size_t i = 0; i < texts->count; i++)
			put_text(rows, texts->items[i]);
		break;
	}
	}
}

void pp_record_encode(const struct pp_field *fields, const void *record, struct op_buffer *rows)
{
	for (const struct pp_field *field = fields; field->name; field++)
		put_field(field->type, (const char *)record + field->offset, rows);
}

/* A length that the rest of the rows cannot hold is damage. */
static size_t take_length(struct op_cursor *rows, size_t item_size)
{
	uint64_t length = op_cursor_varint(rows);

	if (length > op_cursor_left(rows) / item_size)
		rows->failed = true;
	return rows->failed ? 0 : (size_t)length;
}

static bool take_text(struct op_cursor *rows, struct op_arena *arena, const char **text)
{
	size_t length = take_length(rows, 1);

	*text = length ? op_arena_copy_text(arena, op_cursor_take(rows, length), length) : "";
	return *text != NULL;
}

static bool take_words(struct op_cursor *rows, struct op_arena *arena, struct pp_words *words)
{
	size_t count = take_length(rows, sizeof(uint64_t));
	uint64_t *items = op_arena_allocate(arena, (count + 1) * sizeof(*items));

	for (size_t i = 0; items && i < count; i++)
		items[i] = op_cursor_u64(rows);
	*words = (struct pp_words){ items, count };
	return items != NULL;
}

static bool take_texts(struct op_cursor *rows, struct op_arena *arena, struct pp_texts *texts)
{
	size_t count = take_length(rows, 1);
	const char **items = count < SIZE_MAX / sizeof(*items) ?
				     op_arena_allocate(arena, (count + 1) * sizeof(*items)) :
				     NULL;

	for (size_t i = 0; items && i < count; i++) {
		if (!take_text(rows, arena, &items[i]))
			return false;
	}
	*texts = (struct pp_texts){ items, count };
	return items != NULL;
}

static bool take_field(enum pp_field_type type, struct op_cursor *rows, struct op_arena *arena,
		       void *member)
{
	switch (type) {
	case PP_FIELD_FLAG:
		*(bool *)member = op_cursor_u8(rows);
		break;
	case PP_FIELD_DAY:
		*(uint16_t *)member = op_cursor_u16(rows);
		break;
	case PP_FIELD_U32:
		*(uint32_t *)member = op_cursor_u32(rows);
		break;
	case PP_FIELD_U64:
	case PP_FIELD_I64:
		*(uint64_t *)member = op_cursor_u64(rows);
		break;
	case PP_FIELD_TEXT:
		return take_text(rows, arena, member);
	case PP_FIELD_WORDS:
		return take_words(rows, arena, member);
	case PP_FIELD_TEXTS:
		return take_texts(rows, arena, member);
	}
	return true;
}

struct op_error *pp_record_decode(const struct pp_field *fields, struct op_cursor *rows,
				  struct op_arena *arena, void *record)
{
	for (const struct pp_field *field = fields; field->name; field++) {
		if (!take_field(field->type, rows, arena, (char *)record + field->offset))
			return op_error_no_memory();
	}
	return NULL;
}

uint64_t pp_content_key(const void *bytes, size_t size)
{
	uint32_t digest[OP_SHA1_SIZE / sizeof(uint32_t)] = { 0 };
	struct op_cursor cursor = op_cursor_over(digest, sizeof(digest), false);

	sha1_buffer(bytes, size, digest);

	uint64_t key = op_cursor_u64(&cursor);

	return key ? key : 1;
}

uint64_t pp_pair_key(uint64_t first, uint64_t second)
{
	const uint64_t words[] = { htole64(first), htole64(second) };

	return pp_content_key(words, sizeof(words));
}
