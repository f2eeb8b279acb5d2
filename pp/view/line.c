// SPDX-License-Identifier: GPL-2.0-or-later
#include "pp/view/line.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#include "libop/base/text.h"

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

struct op_error *pp_line_check(const struct pp_line *line)
{
	return line->failed ? op_error_no_memory() : NULL;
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

void pp_line_count(struct pp_line *line, uint64_t count)
{
	pad(line);
	op_buffer_append_decimal(&line->text, count, 1);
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
		line->failed |= piece.failed;
		pp_line_name(line, op_buffer_text(&piece));
		if (end < size)
			op_buffer_append_text(&line->text, code[end] ? "\t" : "\\x00");
	}
}

/* As "%7.4f" would. False for a share that lies so near a tie that only printf can round it. */
static bool append_usual_share(struct pp_line *line, double percent)
{
	double scaled = percent * 10000, rounded = round(scaled);

	if (!(percent > TINY_PERCENT && percent < 99) || fabs(scaled - rounded) > 0.499)
		return false;
	pad(line);
	op_buffer_append(&line->text, " ", rounded < 100000);
	op_buffer_append_decimal(&line->text, (uint64_t)rounded / 10000, 1);
	op_buffer_append(&line->text, ".", 1);
	op_buffer_append_decimal(&line->text, (uint64_t)rounded % 10000, 4);
	return true;
}

/* A long report ends in thousands of rows with one tiny share, which printf is slow to write. */
static void append_tiny_share(struct pp_line *line, double percent)
{
	if (percent != line->tiny_share)
		snprintf(line->tiny_text, sizeof(line->tiny_text), "%7.1e", percent);
	line->tiny_share = percent;
	pad(line);
	op_buffer_append_text(&line->text, line->tiny_text);
}

static void append_number(struct pp_line *line, double percent, bool sign, const char *colour)
{
	bool is_plain = !sign && !(line->coloured && colour);
	char text[400];

	if (is_plain && append_usual_share(line, percent))
		return;
	if (is_plain && percent > 0 && percent <= TINY_PERCENT) {
		append_tiny_share(line, percent);
		return;
	}
	if (percent == 0)
		snprintf(text, sizeof(text), "%*d", PP_PERCENT_WIDTH, 0);
	else if (percent <= TINY_PERCENT && percent >= -TINY_PERCENT)
		snprintf(text, sizeof(text), sign ? "%+7.1e" : "%7.1e", percent);
	else
		snprintf(text, sizeof(text), sign ? "%+7.4f" : "%7.4f", percent);
	if (!strcmp(text, "100.0000"))
		text[PP_PERCENT_WIDTH] = '\0';
	if (!line->coloured || !colour) {
		pp_line_printf(line, "%s", text);
		return;
	}
	pp_line_printf(line, "%s%s" PLAIN, colour, text);
}

void pp_line_percent(struct pp_line *line, double percent)
{
	append_number(line, percent, false,
		      percent >= HOT_PERCENT ? RED : (percent >= WARM_PERCENT ? YELLOW : NULL));
}

void pp_line_change(struct pp_line *line, double percent)
{
	append_number(line, percent, true, percent > 0 ? RED : (percent < 0 ? GREEN : NULL));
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

static void restart(struct pp_line *line)
{
	line->failed |= line->text.failed;
	op_buffer_truncate(&line->text, 0);
	line->field_start = 0;
	line->is_field_closed = false;
}

void pp_line_print(struct pp_line *line)
{
	puts(op_buffer_text(&line->text));
	restart(line);
}

void pp_line_move(struct pp_line *line, struct op_buffer *page)
{
	op_buffer_printf(page, "%s\n", op_buffer_text(&line->text));
	restart(line);
}
