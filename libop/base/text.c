// SPDX-License-Identifier: LGPL-2.1-or-later
#include "libop/base/text.h"

#include <ctype.h>
#include <errno.h>
#include <stdio.h>

#define NO_BREAK_SPACE "\xc2\xa0"
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

char *op_text_format(const char *format, ...)
{
	va_list arguments;
	char *text;

	va_start(arguments, format);
	if (vasprintf(&text, format, arguments) < 0)
		text = NULL;
	va_end(arguments);
	return text;
}

bool op_text_to_u64(const char *text, int base, uint64_t *value)
{
	char *end;

	if (!isxdigit((unsigned char)*text))
		return false;
	errno = 0;

	uint64_t parsed = strtoull(text, &end, base);

	if (errno || *end)
		return false;
	*value = parsed;
	return true;
}

bool op_text_ends_with(const char *text, const char *suffix)
{
	size_t length = strlen(text);
	size_t suffix_length = strlen(suffix);

	return length >= suffix_length && strcmp(text + length - suffix_length, suffix) == 0;
}

char *op_text_trim(char *text)
{
	while (isspace((unsigned char)*text) || op_text_after(text, NO_BREAK_SPACE))
		text += isspace((unsigned char)*text) ? 1 : 2;
	for (size_t length = strlen(text); length; text[length] = '\0') {
		if (isspace((unsigned char)text[length - 1]))
			length--;
		else if (length >= 2 && op_text_after(text + length - 2, NO_BREAK_SPACE))
			length -= 2;
		else
			break;
	}
	return text;
}

char *op_text_unquote(char *text)
{
	size_t length = strlen(text);

	if (length < 2 || !strchr("\"'", *text) || text[length - 1] != *text)
		return text;
	text[length - 1] = '\0';
	return text + 1;
}

size_t op_text_character_size(const char *text, uint32_t *character)
{
	static const uint32_t least_of_size[] = { 0, 0, 0x80, 0x800, 0x10000 };
	const unsigned char *bytes = (const unsigned char *)text;
	size_t size = bytes[0] < 0x80 ? 1 : bytes[0] < 0xe0 ? 2 : bytes[0] < 0xf0 ? 3 : 4;
	uint32_t value = size == 1 ? bytes[0] : bytes[0] & (0x7fU >> size);

	if ((bytes[0] & 0xc0) == 0x80 || bytes[0] >= 0xf8)
		return 0;
	for (size_t i = 1; i < size; i++) {
		if ((bytes[i] & 0xc0) != 0x80)
			return 0;
		value = value << 6 | (bytes[i] & 0x3fU);
	}
	if (value < least_of_size[size] || value > 0x10ffff || (value >= 0xd800 && value < 0xe000))
		return 0;
	*character = value;
	return size;
}

static bool is_control(uint32_t character)
{
	bool breaks_or_reorders = (character >= 0x2028 && character <= 0x202e) ||
				  (character >= 0x2066 && character <= 0x2069);

	return character < 0x20 || (character >= 0x7f && character < 0xa0) || breaks_or_reorders;
}

void op_text_append_escaped(struct op_buffer *buffer, const char *text)
{
	const char *plain = text;

	while (*text >= ' ' && *text <= '~')
		text++;
	while (*text) {
		uint32_t character;
		size_t size = op_text_character_size(text, &character);

		if (size && !is_control(character)) {
			text += size;
			continue;
		}
		op_buffer_append(buffer, plain, (size_t)(text - plain));
		op_buffer_printf(buffer, "\\x%02x", (unsigned char)*text++);
		plain = text;
	}
	op_buffer_append(buffer, plain, (size_t)(text - plain));
}

struct op_error *op_lines_init(struct op_lines *lines, struct op_buffer *content, const char *name)
{
	const char *text = op_buffer_text(content);

	if (strlen(text) != content->size)
		return op_error_create(
			OP_ERROR_INVALID,
			"%s holds zero bytes, as UTF-16 and binary files do; save it as UTF-8 text",
			name);
	*lines = (struct op_lines){ .next = content->bytes };
	if (op_text_after(text, BYTE_ORDER_MARK))
		lines->next += strlen(BYTE_ORDER_MARK);
	return NULL;
}

char *op_lines_next(struct op_lines *lines)
{
	char *line = lines->next;

	if (!line || !*line)
		return NULL;

	char *end = line + strcspn(line, "\r\n");

	lines->next = end + (op_text_after(end, "\r\n") ? 2 : *end != '\0');
	lines->number++;
	*end = '\0';
	return line;
}
