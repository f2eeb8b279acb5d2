// SPDX-License-Identifier: GPL-2.0-or-later
#include "pp/view/views.h"

#include <math.h>
#include <stdio.h>

#include "libop/base/file.h"
#include "pp/model/function_name.h"

#define RED "\033[31m"
#define YELLOW "\033[33m"
#define GREEN "\033[32m"
#define PLAIN "\033[0m"
#define TAB_WIDTH 8
#define HOT_PERCENT 5.0
#define WARM_PERCENT 0.5
/* Up to here, four decimals would say too little. */
#define TINY_PERCENT 0.001
/* A line runs over sooner than have a shorter name. */
#define SHORTEST_NAME 16

void pp_line_deinit(struct pp_line *line)
{
	op_buffer_deinit(&line->text);
}

static size_t width_on_screen(const char *text)
{
	size_t width = 0;

	for (const char *next = text; *next; next++) {
		/* Only our own colours start with an escape. */
		if (*next == '\033' && strchr(next, 'm'))
			next = strchr(next, 'm');
		else if (*next == '\t')
			width += TAB_WIDTH - width % TAB_WIDTH;
		else
			width += ((unsigned char)*next & 0xc0) != 0x80;
	}
	return width;
}

static void pad(struct pp_line *line)
{
	if (!line->is_field_closed)
		return;

	size_t used = width_on_screen(op_buffer_text(&line->text) + line->field_start);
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

size_t pp_line_room(struct pp_line *line)
{
	size_t width = pp_output_width();

	if (!width)
		return SIZE_MAX;
	pad(line);

	const char *text = op_buffer_text(&line->text);
	const char *end = memrchr(text, '\n', line->text.size);

	return width - OP_MIN(width, width_on_screen(end ? end + 1 : text));
}

void pp_line_function(struct pp_line *line, const char *name, size_t reserved)
{
	size_t room = OP_MAX(pp_line_room(line), SHORTEST_NAME + reserved) - reserved;
	OP_AUTO_BUFFER struct op_buffer escaped = { 0 };
	OP_AUTO_BUFFER struct op_buffer shortened = { 0 };

	if (!pp_output_width()) {
		pp_line_name(line, name);
		return;
	}
	op_text_append_escaped(&escaped, name);
	pp_function_name_shorten(op_buffer_text(&escaped), room, &shortened);
	op_buffer_append_text(&line->text, op_buffer_text(&shortened));
	line->text.failed |= escaped.failed || shortened.failed;
}

/* Of a label's end, such as "(812)" or ":40", which must not be cut. */
static size_t length_of_number(const char *label)
{
	const char *start = strrchr(label, op_text_ends_with(label, ")") ? '(' : ':');

	return start && !start[1 + strspn(start + 1, "0123456789)")] ? strlen(start) : 0;
}

void pp_line_label(struct pp_line *line, const char *label, size_t width)
{
	OP_AUTO_BUFFER struct op_buffer text = { 0 };
	const char *last_part = op_file_base_name(label);

	op_text_append_escaped(&text, label);
	if (*label == '/' && *last_part && pp_text_width(op_buffer_text(&text)) > width) {
		op_buffer_truncate(&text, 0);
		if (pp_text_width(last_part) + strlen(PP_ELLIPSIS "/") <= width)
			op_buffer_append_text(&text, PP_ELLIPSIS "/");
		op_text_append_escaped(&text, last_part);
	}
	pp_text_cut(&text, OP_MAX(width, sizeof(PP_ELLIPSIS)), length_of_number(label));
	pp_line_printf(line, "%s", op_buffer_text(&text));
	line->text.failed |= text.failed;
}

void pp_line_indent(struct pp_line *line, int width)
{
	pp_line_printf(line, "%*s", width, "");
	line->field_start = line->text.size;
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
	pp_line_growth(line, text, percent);
}

void pp_line_growth(struct pp_line *line, const char *text, double growth)
{
	append_coloured(line, text, growth > 0 ? RED : (growth < 0 ? GREEN : NULL));
}

void pp_line_ratio(struct pp_line *line, const struct pp_ratio *ratio,
		   const struct pp_amount *amounts, int width)
{
	double value;

	if (!amounts || !pp_ratio_of(ratio, amounts, &value))
		pp_line_printf(line, "%*s", width, "-");
	else if (value <= 0)
		pp_line_printf(line, "%*d", width, 0);
	else if (value >= 1e7 || value < 0.001)
		pp_line_printf(line, "%*.1e", width, value);
	else
		pp_line_printf(line, "%*.*f", width, value >= 100 ? 0 : 2 + 2 * (value < 0.1),
			       value);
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
