/* SPDX-License-Identifier: GPL-2.0-or-later */
#ifndef OP_ELF_LEB128_H
#define OP_ELF_LEB128_H

#include "libop/base/cursor.h"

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
