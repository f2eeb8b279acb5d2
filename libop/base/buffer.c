// SPDX-License-Identifier: LGPL-2.1-or-later
#include "libop/base/buffer.h"

#include <stdio.h>
#include <string.h>

#include "libop/base/vector.h"

void op_buffer_deinit(struct op_buffer *buffer)
{
	free(buffer->bytes);
	*buffer = (struct op_buffer){ 0 };
}

struct op_error *op_buffer_check(const struct op_buffer *buffer)
{
	return buffer->failed ? op_error_no_memory() : NULL;
}

void op_buffer_truncate(struct op_buffer *buffer, size_t size)
{
	if (size < buffer->size) {
		buffer->size = size;
		buffer->bytes[size] = '\0';
	}
	if (!size)
		buffer->failed = false;
}

static bool grow(struct op_buffer *buffer, size_t more)
{
	return more < SIZE_MAX - buffer->size &&
	       op_succeeds(op_vector_grow(&buffer->bytes, &buffer->capacity,
					  buffer->size + more + 1, 1));
}

inline void *op_buffer_extend(struct op_buffer *buffer, size_t size)
{
	if (!buffer->failed && size >= buffer->capacity - buffer->size)
		buffer->failed = !grow(buffer, size);
	if (buffer->failed)
		return NULL;
	buffer->size += size;
	buffer->bytes[buffer->size] = '\0';
	return buffer->bytes + buffer->size - size;
}

void op_buffer_append(struct op_buffer *buffer, const void *bytes, size_t size)
{
	void *room = op_buffer_extend(buffer, size);

	if (room && size)
		memcpy(room, bytes, size);
}

void op_buffer_append_text(struct op_buffer *buffer, const char *text)
{
	op_buffer_append(buffer, text, strlen(text));
}

void op_buffer_vprintf(struct op_buffer *buffer, const char *format, va_list arguments)
{
	char short_text[256], *text;
	va_list again;

	va_copy(again, arguments);

	int length = vsnprintf(short_text, sizeof(short_text), format, again);

	va_end(again);
	if (length >= 0 && (size_t)length < sizeof(short_text)) {
		op_buffer_append(buffer, short_text, (size_t)length);
		return;
	}
	length = vasprintf(&text, format, arguments);
	if (length < 0) {
		buffer->failed = true;
		return;
	}
	op_buffer_append(buffer, text, (size_t)length);
	free(text);
}

void op_buffer_printf(struct op_buffer *buffer, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	op_buffer_vprintf(buffer, format, arguments);
	va_end(arguments);
}

void op_buffer_append_varint(struct op_buffer *buffer, uint64_t value)
{
	size_t significant_bits = 64 - (size_t)__builtin_clzll(value | 1);
	unsigned char *byte = op_buffer_extend(buffer, (significant_bits + 6) / 7);

	if (!byte)
		return;
	for (; value >= 0x80; value >>= 7)
		*byte++ = (unsigned char)(value | 0x80);
	*byte = (unsigned char)value;
}

void op_buffer_append_string(struct op_buffer *buffer, const char *text)
{
	op_buffer_append(buffer, text, strlen(text) + 1);
}
