/* SPDX-License-Identifier: GPL-2.0-or-later */
/* opreport's views, each of which writes a finished report to stdout, and the texts they share. */
#ifndef OP_PP_VIEW_VIEWS_H
#define OP_PP_VIEW_VIEWS_H

#include "pp/analyze/noise.h"
#include "pp/analyze/ratio.h"
#include "pp/view/output.h"

#define PP_PERCENT_WIDTH 7
/* Room for any double with four decimals. */
#define PP_PERCENT_SIZE 400
#define PP_INTERVAL_WIDTH 13
#define PP_INTERVAL_TITLE "95% interval"

/*
 * A line of a text report being put together. Text from sessions and files is escaped. Once memory
 * has run out nothing more is printed, so a report needs one op_buffer_check() of `text`.
 */
struct pp_line {
	/* Starts with the lines that are ended but not yet flushed. */
	struct op_buffer text;
	/* The last field. Once it is closed, it is padded if more text follows. */
	size_t field_start;
	bool is_field_closed;
	size_t closed_width;
	/* Sorted rows repeat a share thousands of times, and printf is slow to write it. */
	double last_share;
	char last_share_text[PP_PERCENT_SIZE];
};

void pp_line_deinit(struct pp_line *line);

/* For the program's own text. */
OP_PRINTF(2, 3) void pp_line_printf(struct pp_line *line, const char *format, ...);

void pp_line_name(struct pp_line *line, const char *name);

/* How many more characters fit the line, or SIZE_MAX if the output has no width. */
size_t pp_line_room(struct pp_line *line);

/* A function's name, shortened so that the line has room for `reserved` more characters. */
void pp_line_function(struct pp_line *line, const char *name, size_t reserved);

/* Any other name, or a path, in at most `width` characters. */
void pp_line_label(struct pp_line *line, const char *label, size_t width);

/* Spaces that count for no field. */
void pp_line_indent(struct pp_line *line, int width);

/* Source or assembly, which keeps its tabs and may hold zero bytes. */
void pp_line_code(struct pp_line *line, const char *code, size_t size);

/* PP_PERCENT_WIDTH wide, and coloured by its heat. */
void pp_line_percent(struct pp_line *line, double percent);
/* A percentage with a sign, coloured by that sign. */
void pp_line_change(struct pp_line *line, double percent);

/* The program's own text, coloured by the sign of `growth`. */
void pp_line_growth(struct pp_line *line, const char *text, double growth);

/* Right-aligned, and "-" if `amounts` is NULL or has too few samples. */
void pp_line_ratio(struct pp_line *line, const struct pp_ratio *ratio,
		   const struct pp_amount *amounts, int width);

/* PP_INTERVAL_WIDTH wide, and rounded outwards. */
void pp_line_interval(struct pp_line *line, struct pp_interval interval);

/* Closes a left-aligned field. It is padded only if more follows, and by at least one space. */
void pp_line_end_field(struct pp_line *line, size_t width);

/* Ends the line, and starts the next. */
void pp_line_end(struct pp_line *line);

/* Writes the lines that have ended to stdout. */
void pp_line_flush(struct pp_line *line);

struct pp_style {
	bool header;
	bool long_names;
	bool addresses;
	bool accumulated;
	bool lines;
	/* Intervals, and in a differential only the changes beyond the noise. */
	bool confidence;
	struct pp_ratio ratio;
	/* For --diff: the points below which a change is hidden, and whether changes order the
	 * rows. */
	double least_change;
	bool sorts_changes;
	bool reverse;
};

/* For PP_BY_IMAGE. The header of both tables starts with the preamble. */
OP_MUST_CHECK struct op_error *pp_view_images(const struct pp_report *report,
					      const struct pp_style *style);

/* For the other groupings. */
OP_MUST_CHECK struct op_error *pp_view_symbols(const struct pp_report *report,
					       const struct pp_style *style);

/* For a report that has a `diff`. It may reorder the rows. */
OP_MUST_CHECK struct op_error *pp_view_diff(struct pp_report *report, const struct pp_style *style);

/* The XML repeats the options that it was made with. */
struct pp_xml_options {
	const char *command_line;
	const struct pp_spec *spec;
	const struct pp_filter *filter;
	/* The words of --merge. */
	const struct pp_list *merged;
	/* The view applies this itself, since hidden symbols still count for their images. */
	double threshold;
	bool lines;
	/* The symbols' bytes, by symbol id, or NULL. */
	const struct pp_code *code;
};

/* For any grouping but PP_BY_IMAGE. */
OP_MUST_CHECK struct op_error *pp_view_xml(const struct pp_report *report,
					   const struct pp_xml_options *options);

OP_MUST_CHECK struct op_error *pp_view_json(const struct pp_report *report,
					    const struct pp_style *style);

/* Appends the members `sessions` and `columns` of that JSON. */
void pp_json_describe_model(const struct pp_model *model, struct op_buffer *text);

/* Explains on stderr those names in the shown rows that a reader may not understand. */
void pp_view_hints(const struct pp_report *report);

#define PP_LIVE_MOST_SECONDS 3600
#define PP_LIVE_NEEDS_RECORDER "--live needs a running recorder"

/* opreport --live shows the last `query->filter.last_ns` of a recording, over and over. */
struct pp_live_options {
	struct pp_query *query;
	struct pp_spec *spec;
	struct pp_output output;
	const struct pp_order *order;
	struct pp_style style;
	double threshold;
	bool starts_with_groups;
};

/* Returns when the user quits or, if stdout is no terminal, when the recording ends. */
OP_MUST_CHECK struct op_error *pp_view_live(const struct pp_live_options *options);

/* For a model with `timeline.on_grid`. */
OP_MUST_CHECK struct op_error *pp_view_timeline(const struct pp_model *model,
						const struct pp_style *style);

/* For sessions that were loaded with `folders_only`. */
OP_MUST_CHECK struct op_error *pp_view_sessions(const struct pp_sessions *sessions,
						const struct pp_style *style);

/* The duration, samples, losses and share of whole stacks. Not escaped. */
void pp_heading_describe(const struct pp_model *model, struct op_buffer *text);

/* Appends the lines that say what was sampled, each behind `prefix`: on a terminal, the heading. */
void pp_preamble_append(const struct pp_model *model, const char *prefix, struct pp_line *line);

/* Appends a line that says what the ratio is of, if there is one. `totals` may be NULL. */
void pp_ratio_append_legend(const struct pp_ratio *ratio, const struct pp_amount *totals,
			    struct pp_line *line);

/* Such as "CPU_CYCLES:100000" or "tid:100 cpu:1". Not escaped. */
void pp_column_title(const struct pp_model *model, const struct pp_column *column,
		     struct op_buffer *title);

/* The title of what pp_column_value() gives: "samples" or "ms". */
const char *pp_column_unit(const struct pp_column *column);

/* OProfile's timer mode, which has no count. */
bool pp_event_is_timer(const struct pp_event *event);

#endif
