// SPDX-License-Identifier: GPL-2.0-or-later
#include "pp/view/annotate.h"

#include <inttypes.h>
#include <stdio.h>

#define SAMPLES_WIDTH 6
#define COLUMN_WIDTH (SAMPLES_WIDTH + 1 + PP_PERCENT_WIDTH)

void pp_annotation_counts(struct pp_annotation *annotation, const struct pp_amount *amounts)
{
	const struct pp_report *report = annotation->report;

	for (size_t i = 0; i < report->columns; i++) {
		/* A later column keeps a space before it even when its number is long. */
		pp_line_printf(&annotation->line, "%s%*" PRIu64 " ", i ? " " : "",
			       SAMPLES_WIDTH - (i > 0),
			       pp_column_value(&report->model->columns.items[i], amounts[i]));
		pp_line_percent(&annotation->line, pp_share(amounts[i], report->rows.totals[i]));
	}
}

void pp_annotation_margin(struct pp_annotation *annotation, const struct pp_amount *amounts)
{
	int columns = (int)annotation->report->columns;
	bool any = false;

	for (int i = 0; amounts && i < columns; i++)
		any = any || amounts[i].samples;
	if (any)
		pp_annotation_counts(annotation, amounts);
	pp_line_printf(&annotation->line,
		       "%*s :", (any ? 0 : columns * COLUMN_WIDTH) + 2 * (columns - 1), "");
}

void pp_annotation_total(struct pp_annotation *annotation, const char *function,
			 const struct pp_amount *amounts)
{
	pp_line_printf(&annotation->line, " /* ");
	pp_line_name(&annotation->line, function);
	pp_line_printf(&annotation->line, " total: ");
	pp_annotation_counts(annotation, amounts);
	pp_line_printf(&annotation->line, " */");
}

void pp_annotation_end_line(struct pp_annotation *annotation)
{
	pp_line_move(&annotation->line, &annotation->page);
}

void pp_annotation_remark(struct pp_annotation *annotation, const char *format, ...)
{
	OP_AUTO_BUFFER struct op_buffer text = { 0 };
	va_list arguments;

	va_start(arguments, format);
	op_buffer_vprintf(&text, format, arguments);
	va_end(arguments);
	pp_annotation_margin(annotation, NULL);
	pp_line_name(&annotation->line, op_buffer_text(&text));
	annotation->line.failed |= text.failed;
	pp_annotation_end_line(annotation);
}

static void describe_mode(const struct pp_annotation *annotation, struct op_buffer *page)
{
	double threshold = annotation->threshold;

	op_buffer_printf(page, " * Output annotated %s with samples\n",
			 annotation->assembly ? "assembly listing" : "source file");
	if (threshold > 0)
		op_buffer_printf(page, " * Output %s with at least %g%% of the samples\n",
				 annotation->assembly ? "symbols" : "files", threshold);
	else if (!annotation->assembly)
		op_buffer_append_text(page, " * Output all files\n");
	if (annotation->context != SIZE_MAX)
		op_buffer_printf(page, " * Output %zu lines around those with samples\n",
				 annotation->context);
}

void pp_annotation_heading(struct pp_annotation *annotation)
{
	struct op_buffer *page = &annotation->page;

	op_buffer_append_text(page, PP_COMMAND_LINE_LABEL);
	op_text_append_escaped(page, annotation->command_line);
	op_buffer_append_text(page, "\n * \n * Interpretation of command line:\n");
	describe_mode(annotation, page);
	op_buffer_append_text(page, " * \n");
	pp_preamble_append(annotation->report->model, " * ", page);
	op_buffer_append_text(page, " */\n");
}

struct op_error *pp_annotation_begin_output(struct pp_annotation *annotation)
{
	OP_TRY(pp_output_begin(annotation->output, &annotation->line.coloured));
	pp_annotation_heading(annotation);
	return pp_annotation_flush(annotation);
}

struct op_error *pp_annotation_flush(struct pp_annotation *annotation)
{
	OP_TRY(op_buffer_check(&annotation->page));
	fputs(op_buffer_text(&annotation->page), stdout);
	op_buffer_truncate(&annotation->page, 0);
	return pp_line_check(&annotation->line);
}

void pp_annotation_widen(const struct pp_annotation *annotation, bool *shown, size_t count)
{
	for (int backwards = 0; backwards < 2; backwards++) {
		size_t reach = annotation->context == SIZE_MAX ? SIZE_MAX : 0;

		for (size_t i = 0; i < count; i++) {
			bool *item = &shown[backwards ? count - 1 - i : i];

			if (*item) {
				reach = annotation->context;
			} else if (reach) {
				*item = true;
				reach--;
			}
		}
	}
}
