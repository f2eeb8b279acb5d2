/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * opreport --html: the files of page/, with three packed parts that its script reads. Users' text
 * is only ever in those, as base64, so none of it can end an element.
 */
#ifndef OP_PP_VIEW_HTML_HTML_H
#define OP_PP_VIEW_HTML_HTML_H

#include <inttypes.h>

#include "pp/analyze/tree.h"
#include "pp/load/sources.h"
#include "pp/view/output.h"

/* What a row's heat is found by in the third part: the ids of its symbol and its application. */
#define PP_PAGE_CODE_KEY "%" PRIu32 ".%" PRIu32

struct pp_page {
	const char *command_line;
	const struct pp_output *output;
	/* PP_BY_SYMBOL, with a time line. */
	struct pp_report *report;
	struct pp_paths *paths;
	/* NULL leaves out source and assembly. */
	struct pp_sources *sources;
};

/* Sorts the report and renumbers its rows. Begins the output only once the page is ready. */
OP_MUST_CHECK struct op_error *pp_page_write(const struct pp_page *page);

/* The parts. page/profile.js reads the first two, and page/code.js the third. */
OP_MUST_CHECK struct op_error *pp_page_describe(const struct pp_page *page, struct op_buffer *json);
OP_MUST_CHECK struct op_error *pp_page_pack_stacks(const struct pp_page *page,
						   struct op_buffer *numbers);
OP_MUST_CHECK struct op_error *pp_page_describe_code(const struct pp_page *page,
						     struct op_buffer *json);

/* Appends a piece of JSON, after a comma if one is due. */
OP_PRINTF(2, 3) void pp_page_put(struct op_buffer *json, const char *format, ...);

/* Puts `before`, and then a JSON string whose control characters are escaped as in text reports. */
void pp_page_quote(struct op_buffer *json, const char *before, const char *text);

/* The build makes these from page/. */
extern const char pp_page_markup[];
extern const char pp_page_style[];
extern const char pp_page_script[];

#endif
