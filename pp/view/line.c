// SPDX-License-Identifier: GPL-2.0-or-later
#include "pp/view/views.h"

#include <math.h>
#include <stdio.h>

#define RED "\033[31m"
#define YELLOW "\033[33m"
#define GREEN "\033[32m"
#define PLAIN "\033[0m"
#define HOT_PERCENT 5.0
#define WARM_PERCENT 0.5
/* Up to here, four decimals would say too little. */
#define TINY_PERCENT 0.001

void pp_line_deinit(struct pp_line *line)
{
	op_buffer_deinit(&line->text);
}

static size_t field_width(const struct pp_line *line)
{
	size_t width = 0;

	for (const char *next = op_buffer_text(&line->text) + line->field_start; *next; next++) {
		/* Only our own colours start with an escape. */
		if (*next == '\033' && strchr(next, 'm'))
			next = strchr(next, 'm');
		else
			width += ((unsigned char)*next & 0xc0) != 0x80;
	}
	return width;
}

static void pad(struct pp_line *line)
{
	if (!line->is_field_closed)
		return;

	size_t used = field_width(line);
	size_t padding = used < line->closed_width ? line->closed_width - used : 1;
	char *spaces = op_buffer_extend(&line->text, padding);

	if (spaces)
		memset(spaces, ' ', padding);
	line->is_field_closed = false;
	line->field_start = line->text.size;
}

void pp_line_printf(struct pp_line *line, const char *format, ...)
{
	va_list arguments;

	pad(line);
	va_start(arguments, format);
	op_buffer_vprintf(&line->text, format, arguments);
	va_end(arguments);
}

void pp_line_name(struct pp_line *line, const char *name)
{
	pad(line);
	op_text_append_escaped(&line->text, name);
}

void pp_line_code(struct pp_line *line, const char *code, size_t size)
{
	OP_AUTO_BUFFER struct op_buffer piece = { 0 };

	for (size_t start = 0, end = 0; start < size; start = ++end) {
		while (end < size && code[end] && code[end] != '\t')
			end++;
		op_buffer_truncate(&piece, 0);
		op_buffer_append(&piece, code + start, end - start);
		line->text.failed |= piece.failed;
		pp_line_name(line, op_buffer_text(&piece));
		if (end < size)
			op_buffer_append_text(&line->text, code[end] ? "\t" : "\\x00");
	}
}

static void format_percent(char *text, size_t size, double percent, bool sign)
{
	if (percent == 0)
		snprintf(text, size, "%*d", PP_PERCENT_WIDTH, 0);
	else if (percent <= TINY_PERCENT && percent >= -TINY_PERCENT)
		snprintf(text, size, sign ? "%+7.1e" : "%7.1e", percent);
	else
		snprintf(text, size, sign ? "%+7.4f" : "%7.4f", percent);
	if (!strcmp(text, "100.0000"))
		text[PP_PERCENT_WIDTH] = '\0';
}

/* `colour` may be NULL. */
static void append_coloured(struct pp_line *line, const char *text, const char *colour)
{
	pad(line);
	if (colour && pp_output_is_coloured())
		op_buffer_printf(&line->text, "%s%s" PLAIN, colour, text);
	else
		op_buffer_append_text(&line->text, text);
}

void pp_line_percent(struct pp_line *line, double percent)
{
	if (percent != line->last_share || !*line->last_share_text)
		format_percent(line->last_share_text, sizeof(line->last_share_text), percent,
			       false);
	line->last_share = percent;
	append_coloured(line, line->last_share_text,
			percent >= HOT_PERCENT ? RED : (percent >= WARM_PERCENT ? YELLOW : NULL));
}

void pp_line_change(struct pp_line *line, double percent)
{
	char text[PP_PERCENT_SIZE];

	format_percent(text, sizeof(text), percent, true);
	append_coloured(line, text, percent > 0 ? RED : (percent < 0 ? GREEN : NULL));
}

void pp_line_interval(struct pp_line *line, struct pp_interval interval)
{
	pp_line_printf(line, "%6.2f-%-6.2f", floor(100 * interval.low) / 100,
		       ceil(100 * interval.high) / 100);
}

void pp_line_end_field(struct pp_line *line, size_t width)
{
	pad(line);
	line->is_field_closed = true;
	line->closed_width = width;
}

void pp_line_end(struct pp_line *line)
{
	op_buffer_append_text(&line->text, "\n");
	line->field_start = line->text.size;
	line->is_field_closed = false;
}

void pp_line_flush(struct pp_line *line)
{
	if (line->text.failed)
		return;
	fputs(op_buffer_text(&line->text), stdout);
	op_buffer_truncate(&line->text, 0);
	line->field_start = 0;
}
