// SPDX-License-Identifier: GPL-2.0-or-later
/* The summary by application and image. */
#include <inttypes.h>

#include "pp/model/function_name.h"
#include "pp/view/views.h"

#define TITLE_WIDTH 17
#define RATIO_WIDTH 7

static void print_titles(const struct pp_model *model, const struct pp_style *style,
			 const char *indent, struct pp_line *line)
{
	int width = TITLE_WIDTH + (style->confidence ? PP_INTERVAL_WIDTH + 1 : 0);
	OP_AUTO_BUFFER struct op_buffer title = { 0 };
	OP_AUTO_BUFFER struct op_buffer shown = { 0 };

	pp_line_printf(line, "%s", indent);
	op_vector_for_each(column, &model->columns) {
		pp_column_title(model, column, &title);
		op_buffer_truncate(&shown, 0);
		op_text_append_escaped(&shown, op_buffer_text(&title));
		if (shown.size > (size_t)width) {
			op_buffer_truncate(&shown, (size_t)width - strlen(PP_ELLIPSIS));
			op_buffer_append_text(&shown, PP_ELLIPSIS);
		}
		pp_line_printf(line, "%*s|", width, op_buffer_text(&shown));
	}
	pp_line_end(line);
	pp_line_printf(line, "%s", indent);
	op_vector_for_each(column, &model->columns)
		pp_line_printf(line, "%9s|      %%|%s", pp_column_unit(column),
			       style->confidence ? " " PP_INTERVAL_TITLE "|" : "");
	if (style->ratio.numerator)
		pp_line_printf(line, "%*s|", RATIO_WIDTH, "ratio");
	pp_line_end(line);
	pp_line_printf(line, "%s", indent);
	for (size_t i = 0; i < model->columns.count * ((size_t)width + 1) +
				       (style->ratio.numerator ? RATIO_WIDTH + 1 : 0);
	     i++)
		pp_line_printf(line, "-");
	pp_line_end(line);
}

static void print_row(const struct pp_report *report, const struct pp_style *style,
		      const struct pp_row *row, struct pp_line *line)
{
	const struct pp_image *image = row->image ? row->image : row->application;

	pp_line_printf(line, "%s", row->image ? "\t" : "");
	for (size_t i = 0; i < report->columns; i++) {
		pp_line_printf(line, "%9" PRIu64 " ",
			       pp_column_value(&report->model->columns.items[i], row->amounts[i]));
		pp_line_percent(line, pp_row_share(row, i));
		pp_line_printf(line, " ");
		if (style->confidence) {
			pp_line_interval(line, pp_share_interval(report->model, row->amounts,
								 row->whole, i));
			pp_line_printf(line, " ");
		}
	}
	if (style->ratio.numerator) {
		pp_line_ratio(line, &style->ratio, row->amounts, RATIO_WIDTH);
		pp_line_printf(line, " ");
	}
	pp_line_name(line, style->long_names ? image->long_name : image->short_name);
	pp_line_end(line);
}

/* An application that is all of its own samples needs no breakdown. */
static bool has_breakdown(const struct pp_report *report, const struct pp_row *row)
{
	const struct pp_rows *parts = &row->below[PP_PARTS];

	if (parts->all.count != 1)
		return parts->all.count > 1;
	return parts->all.items[0]->image != row->application ||
	       memcmp(parts->all.items[0]->amounts, row->amounts,
		      report->columns * sizeof(*row->amounts)) != 0;
}

struct op_error *pp_view_images(const struct pp_report *report, const struct pp_style *style)
{
	OP_SCOPED(pp_line_deinit) struct pp_line line = { 0 };

	if (style->header) {
		pp_preamble_append(report->model, "", &line);
		pp_ratio_append_legend(&style->ratio, report->rows.totals, &line);
		print_titles(report->model, style, "", &line);
	}
	op_vector_for_each(row, &report->rows.all) {
		print_row(report, style, *row, &line);
		if (!has_breakdown(report, *row))
			continue;
		if (style->header)
			print_titles(report->model, style, "\t", &line);
		op_vector_for_each(part, &(*row)->below[PP_PARTS].all)
			print_row(report, style, *part, &line);
	}
	pp_line_flush(&line);
	return op_buffer_check(&line.text);
}
