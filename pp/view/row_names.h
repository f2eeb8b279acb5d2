/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * The columns of a table that say what a row is: the keys of --by, position, image, application
 * and symbol. In a pipe they have OProfile's widths and whole names. On a terminal they are as
 * narrow as their contents, and are shortened until the line fits.
 */
#ifndef OP_PP_VIEW_ROW_NAMES_H
#define OP_PP_VIEW_ROW_NAMES_H

#include "pp/view/views.h"

/* The columns before these are the keys, in their order. */
enum {
	PP_NAME_POSITION = PP_KEYS,
	PP_NAME_IMAGE,
	PP_NAME_APPLICATION,
	PP_NAME_SYMBOL,
	PP_NAME_COLUMNS,
};

struct pp_row_names {
	const struct pp_report *report;
	const struct pp_style *style;
	/* With the gap to the next column. 0 for a column that is not shown. */
	size_t widths[PP_NAME_COLUMNS];
	/* While the columns are chosen: what other rows' applications are compared with. */
	const struct pp_image *first_application[PP_SIDES];
	/* In a tree, the lines that lead past the present row. */
	struct op_buffer guides;
	struct op_buffer text;
};

/* `used` is how much of each line the other columns take. The output must have begun. */
void pp_row_names_init(struct pp_row_names *names, const struct pp_report *report,
		       const struct pp_style *style, size_t used);
void pp_row_names_deinit(struct pp_row_names *names);

/* Without a row, the titles. A tree's rows must come in their order. */
void pp_row_names_put(struct pp_row_names *names, const struct pp_row *row, struct pp_line *line);

#endif
