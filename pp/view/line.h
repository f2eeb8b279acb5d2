/* SPDX-License-Identifier: GPL-2.0-or-later */
/* One line of a text report being put together. Text from sessions and files is escaped. */
#ifndef OP_PP_VIEW_LINE_H
#define OP_PP_VIEW_LINE_H

#include "libop/base/buffer.h"
#include "pp/analyze/noise.h"

#define PP_PERCENT_WIDTH 7
/* Room for any double with four decimals. */
#define PP_PERCENT_SIZE 400
#define PP_INTERVAL_WIDTH 13
#define PP_INTERVAL_TITLE "95% interval"

struct pp_line {
	struct op_buffer text;
	bool coloured;
	/* The last field. Once it is closed, it is padded if more text follows. */
	size_t field_start;
	bool is_field_closed;
	size_t closed_width;
	/* Sorted rows repeat a share thousands of times, and printf is slow to write it. */
	double last_share;
	char last_share_text[PP_PERCENT_SIZE];
	/* Memory ran out in some line. */
	bool failed;
};

void pp_line_deinit(struct pp_line *line);
OP_MUST_CHECK struct op_error *pp_line_check(const struct pp_line *line);

/* For the program's own text. */
OP_PRINTF(2, 3) void pp_line_printf(struct pp_line *line, const char *format, ...);

void pp_line_count(struct pp_line *line, uint64_t count);
void pp_line_name(struct pp_line *line, const char *name);

/* Source or assembly, which keeps its tabs and may hold zero bytes. */
void pp_line_code(struct pp_line *line, const char *code, size_t size);

/* PP_PERCENT_WIDTH wide, and coloured by its heat. */
void pp_line_percent(struct pp_line *line, double percent);
/* A percentage with a sign, coloured by that sign. */
void pp_line_change(struct pp_line *line, double percent);

/* PP_INTERVAL_WIDTH wide, and rounded outwards. */
void pp_line_interval(struct pp_line *line, struct pp_interval interval);

/* Closes a left-aligned field. It is padded only if more follows, and by at least one space. */
void pp_line_end_field(struct pp_line *line, size_t width);

/* Writes the line to stdout, and starts the next. */
void pp_line_print(struct pp_line *line);

/* Appends the line to `page`, and starts the next. */
void pp_line_move(struct pp_line *line, struct op_buffer *page);

#endif
