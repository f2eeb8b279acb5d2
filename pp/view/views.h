/* SPDX-License-Identifier: GPL-2.0-or-later */
/* opreport's layouts. Each writes a finished report to stdout. */
#ifndef OP_PP_VIEW_VIEWS_H
#define OP_PP_VIEW_VIEWS_H

#include "pp/cmd/command.h"
#include "pp/images/details.h"
#include "pp/analyze/report.h"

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

/*
 * For all but PP_BY_IMAGE. It applies the threshold itself, since hidden symbols still count for
 * their images. `code` holds the symbols' bytes, or is NULL.
 */
OP_MUST_CHECK struct op_error *pp_view_xml(const struct pp_report *report,
					   const struct pp_command *command, bool lines,
					   const struct pp_code *code);

OP_MUST_CHECK struct op_error *pp_view_json(const struct pp_report *report,
					    const struct pp_style *style);

/* Appends an object with the `sessions` and `columns` of that JSON. */
OP_MUST_CHECK struct op_error *pp_json_describe_model(const struct pp_model *model,
						      struct op_buffer *text);

#endif
