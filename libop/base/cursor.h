/* SPDX-License-Identifier: LGPL-2.1-or-later */
/*
 * Reads untrusted bytes. A read past the end fails the cursor, which then stays where it was and
 * gives zeros, so a parser checks `failed` once after a run of reads.
 */
#ifndef OP_BASE_CURSOR_H
#define OP_BASE_CURSOR_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#define OP_HOST_BIG_ENDIAN (__BYTE_ORDER__ == __ORDER_BIG_ENDIAN__)

struct op_cursor {
	const unsigned char *bytes;
	size_t size;
	size_t offset;
	bool big_endian;
	bool failed;
};

static inline struct op_cursor op_cursor_over(const void *bytes, size_t size, bool big_endian)
{
	return (struct op_cursor){ .bytes = bytes, .size = size, .big_endian = big_endian };
}

static inline size_t op_cursor_left(const struct op_cursor *cursor)
{
	return cursor->failed ? 0 : cursor->size - cursor->offset;
}

/* Steps over `size` bytes and returns them, or NULL. */
static inline const void *op_cursor_take(struct op_cursor *cursor, uint64_t size)
{
	if (size > op_cursor_left(cursor))
		cursor->failed = true;
	if (cursor->failed || !cursor->bytes)
		return NULL;
	cursor->offset += (size_t)size;
	return cursor->bytes + cursor->offset - size;
}

static inline void op_cursor_seek(struct op_cursor *cursor, uint64_t offset)
{
	if (offset > cursor->size)
		cursor->failed = true;
	if (!cursor->failed)
		cursor->offset = (size_t)offset;
}

/* An unsigned number of 1 to 8 bytes. */
static inline uint64_t op_cursor_uint(struct op_cursor *cursor, size_t size)
{
	const void *bytes = op_cursor_take(cursor, size);
	uint64_t value = 0;

	if (!bytes)
		return 0;
	memcpy((char *)&value + (cursor->big_endian ? sizeof(value) - size : 0), bytes, size);
	return cursor->big_endian == OP_HOST_BIG_ENDIAN ? value : __builtin_bswap64(value);
}

static inline uint8_t op_cursor_u8(struct op_cursor *cursor)
{
	return (uint8_t)op_cursor_uint(cursor, 1);
}

static inline uint16_t op_cursor_u16(struct op_cursor *cursor)
{
	return (uint16_t)op_cursor_uint(cursor, 2);
}

static inline uint32_t op_cursor_u32(struct op_cursor *cursor)
{
	return (uint32_t)op_cursor_uint(cursor, 4);
}

static inline uint64_t op_cursor_u64(struct op_cursor *cursor)
{
	return op_cursor_uint(cursor, 8);
}

/* Unsigned LEB128. */
static inline uint64_t op_cursor_varint(struct op_cursor *cursor)
{
	size_t left = cursor->bytes ? op_cursor_left(cursor) : 0;
	uint64_t value = 0;

	if (left && cursor->bytes[cursor->offset] < 0x80)
		return cursor->bytes[cursor->offset++];
	for (size_t size = 0; size < left && 7 * size < 64; size++) {
		uint8_t byte = cursor->bytes[cursor->offset + size];

		value |= (uint64_t)(byte & 0x7f) << 7 * size;
		if (!(byte & 0x80)) {
			cursor->offset += size + 1;
			return value;
		}
	}
	cursor->failed = true;
	return 0;
}

/* A zero-terminated text, in place. Never NULL. */
static inline const char *op_cursor_string(struct op_cursor *cursor)
{
	size_t left = op_cursor_left(cursor);
	size_t length = left ? strnlen((const char *)cursor->bytes + cursor->offset, left) : 0;
	const char *text = op_cursor_take(cursor, (uint64_t)length + 1);

	return text ? text : "";
}

/* Signed LEB128, in two's complement so that adding it wraps rather than overflows. */
static inline uint64_t op_cursor_signed_varint(struct op_cursor *cursor)
{
	size_t start = cursor->offset;
	uint64_t value = op_cursor_varint(cursor);
	size_t bits = 7 * (cursor->offset - start);

	if (bits && bits < 64 && value >> (bits - 1))
		value |= UINT64_MAX << bits;
	return value;
}

#endif
