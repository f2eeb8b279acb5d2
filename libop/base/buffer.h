/* SPDX-License-Identifier: LGPL-2.1-or-later */
/*
 * Bytes or text being put together. All zeros is an empty buffer. Running out of memory is
 * remembered, so a run of appends needs one op_buffer_check() at its end. The content is always
 * followed by a zero byte.
 */
#ifndef OP_BASE_BUFFER_H
#define OP_BASE_BUFFER_H

#include <stdarg.h>
#include <stdbool.h>
#include <stdint.h>

#include "libop/base/error.h"

struct op_buffer {
	char *bytes;
	size_t size;
	size_t capacity;
	bool failed;
};

void op_buffer_deinit(struct op_buffer *buffer);
#define OP_AUTO_BUFFER OP_SCOPED(op_buffer_deinit)

OP_MUST_CHECK struct op_error *op_buffer_check(const struct op_buffer *buffer);

/* Never NULL. */
static inline const char *op_buffer_text(const struct op_buffer *buffer)
{
	return buffer->bytes ? buffer->bytes : "";
}

/* Keeps the first `size` bytes. Cutting to 0 also forgets a failure. */
void op_buffer_truncate(struct op_buffer *buffer, size_t size);

/* Grows the content by `size` bytes for the caller to fill. NULL means no memory. */
void *op_buffer_extend(struct op_buffer *buffer, size_t size);

void op_buffer_append(struct op_buffer *buffer, const void *bytes, size_t size);
void op_buffer_append_text(struct op_buffer *buffer, const char *text);
OP_PRINTF(2, 3) void op_buffer_printf(struct op_buffer *buffer, const char *format, ...);
OP_PRINTF(2, 0)
void op_buffer_vprintf(struct op_buffer *buffer, const char *format, va_list arguments);

/* Unsigned LEB128. */
void op_buffer_append_varint(struct op_buffer *buffer, uint64_t value);

/* The text and its terminating zero, as op_cursor_string() reads it. */
void op_buffer_append_string(struct op_buffer *buffer, const char *text);

#endif
