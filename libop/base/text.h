/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Text as people type it, and as it is safe to show. */
#ifndef OP_BASE_TEXT_H
#define OP_BASE_TEXT_H

#include <string.h>

#include "libop/base/buffer.h"

/* A new text that the caller frees, or NULL when memory runs out. */
OP_PRINTF(1, 2) char *op_text_format(const char *format, ...);

/* The whole text as one number, without sign or spaces. Base 0 is C notation. */
bool op_text_to_u64(const char *text, int base, uint64_t *value);

/* What follows `prefix`, or NULL when the text does not start with it. */
static inline const char *op_text_after(const char *text, const char *prefix)
{
	size_t length = strlen(prefix);

	return strncmp(text, prefix, length) == 0 ? text + length : NULL;
}

bool op_text_ends_with(const char *text, const char *suffix);

/* Cuts the white space off both ends, in place. No-break spaces count. */
char *op_text_trim(char *text);

/* Cuts off a pair of single or double quotes around the whole text, in place. */
char *op_text_unquote(char *text);

/* The length of the valid UTF-8 character at `text`, or 0. */
size_t op_text_character_size(const char *text, uint32_t *character);

/* Appends text that a terminal only shows: controls and bytes that are no UTF-8 become \xNN. */
void op_text_append_escaped(struct op_buffer *buffer, const char *text);

/* Cuts a file's content into lines, in place, whichever of LF, CRLF or CR ends them. */
struct op_lines {
	char *next;
	/* Of the line last returned, from 1. */
	unsigned int number;
};

/* Skips a byte-order mark. Content that is no text, such as UTF-16, is an error that names it. */
OP_MUST_CHECK struct op_error *op_lines_init(struct op_lines *lines, struct op_buffer *content,
					     const char *name);

/* NULL after the last line. */
char *op_lines_next(struct op_lines *lines);

#endif
