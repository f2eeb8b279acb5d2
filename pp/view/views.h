/* SPDX-License-Identifier: GPL-2.0-or-later */
/* opreport's views, each of which writes a finished report to stdout, and the texts they share. */
#ifndef OP_PP_VIEW_VIEWS_H
#define OP_PP_VIEW_VIEWS_H

#include "pp/analyze/report.h"
#include "pp/load/load.h"
#include "pp/view/output.h"

struct pp_style {
	bool header;
	bool long_names;
	bool addresses;
	bool accumulated;
	bool lines;
	/* Intervals, and in a differential only the changes beyond the noise. */
	bool confidence;
	bool coloured;
};

/* For PP_BY_IMAGE. */
OP_MUST_CHECK struct op_error *pp_view_images(const struct pp_report *report,
					      const struct pp_style *style);

/* For the other groupings. */
OP_MUST_CHECK struct op_error *pp_view_symbols(const struct pp_report *report,
					       const struct pp_style *style);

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

/* Appends an object with the `sessions` and `columns` of that JSON. */
OP_MUST_CHECK struct op_error *pp_json_describe_model(const struct pp_model *model,
						      struct op_buffer *text);

/* Explains on stderr those names in the shown rows that a reader may not understand. */
void pp_view_hints(const struct pp_report *report);

#define PP_LIVE_MOST_SECONDS 3600

/* opreport --live shows the last `query->filter.last_ns` of a recording, over and over. */
struct pp_live_options {
	struct pp_query *query;
	struct pp_spec *spec;
	struct pp_output output;
	const struct pp_order *order;
	struct pp_style style;
	double threshold;
};

/* Returns when the user quits or, if stdout is no terminal, when the recording ends. */
OP_MUST_CHECK struct op_error *pp_view_live(const struct pp_live_options *options);

/* Appends the escaped lines that say what was sampled, each behind `prefix`. */
void pp_preamble_append(const struct pp_model *model, const char *prefix, struct op_buffer *page);

/* Such as "CPU_CYCLES:100000" or "tid:100 cpu:1". Not escaped. */
void pp_column_title(const struct pp_model *model, const struct pp_column *column,
		     struct op_buffer *title);

/* The title of what pp_column_value() gives: "samples" or "ms". */
const char *pp_column_unit(const struct pp_column *column);

bool pp_event_has_column(const struct pp_model *model, const struct pp_event *event);

/* OProfile's timer mode, which has no count. */
bool pp_event_is_timer(const struct pp_event *event);

#endif
