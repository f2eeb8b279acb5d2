/* SPDX-License-Identifier: GPL-2.0-or-later */
/* A struct as a row in ClickHouse's RowBinary format, from one list of its fields. */
#ifndef OP_PP_FLEET_RECORD_H
#define OP_PP_FLEET_RECORD_H

#include "libop/base/arena.h"
#include "libop/base/buffer.h"
#include "libop/base/cursor.h"

/* With the C type of each. */
enum pp_field_type {
	PP_FIELD_FLAG,	/* bool */
	PP_FIELD_DAY,	/* uint16_t, since 1970 */
	PP_FIELD_U32,	/* uint32_t */
	PP_FIELD_U64,	/* uint64_t */
	PP_FIELD_I64,	/* int64_t */
	PP_FIELD_TEXT,	/* const char * */
	PP_FIELD_WORDS, /* struct pp_words */
	PP_FIELD_TEXTS, /* struct pp_texts */
};

struct pp_words {
	const uint64_t *items;
	size_t count;
};

struct pp_texts {
	const char *const *items;
	size_t count;
};

/* A list of these ends in one without a name. */
struct pp_field {
	const char *name;
	enum pp_field_type type;
	size_t offset;
};

#define PP_FIELD(record, member, type) PP_NAMED_FIELD(record, #member, member, type)
#define PP_NAMED_FIELD(record, name, member, type)                     \
	{                                                              \
		name, PP_FIELD_##type, offsetof(struct record, member) \
	}

/* "a, b", or with `typed` "a UInt32, b String". */
void pp_record_describe(const struct pp_field *fields, bool typed, struct op_buffer *sql);

void pp_record_encode(const struct pp_field *fields, const void *record, struct op_buffer *rows);

/* Texts and arrays go into `arena`. Damage fails the cursor. */
OP_MUST_CHECK struct op_error *pp_record_decode(const struct pp_field *fields,
						struct op_cursor *rows, struct op_arena *arena,
						void *record);

/* 64 bits of SHA-1, and never 0, which stands for none. */
uint64_t pp_content_key(const void *bytes, size_t size);

/* The same for numbers, alike on machines of either byte order. */
uint64_t pp_pair_key(uint64_t first, uint64_t second);

#endif
