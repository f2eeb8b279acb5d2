// SPDX-License-Identifier: GPL-2.0-or-later
#include "pp/view/annotate.h"

#include <inttypes.h>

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
	pp_line_function(&annotation->line, function,
			 strlen(" total:  */") + annotation->report->columns * COLUMN_WIDTH);
	pp_line_printf(&annotation->line, " total: ");
	pp_annotation_counts(annotation, amounts);
	pp_line_printf(&annotation->line, " */");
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
	annotation->line.text.failed |= text.failed;
	pp_line_end(&annotation->line);
}

static void describe_mode(const struct pp_annotation *annotation, struct op_buffer *text)
{
	double threshold = annotation->threshold;

	op_buffer_printf(text, " * Output annotated %s with samples\n",
			 annotation->assembly ? "assembly listing" : "source file");
	if (annotation->report->has_totals)
		op_buffer_append_text(text, " * Counts include inlined code and callees\n");
	if (threshold > 0)
		op_buffer_printf(text, " * Output %s with at least %g%% of the samples\n",
				 annotation->assembly ? "symbols" : "files", threshold);
	else if (!annotation->assembly)
		op_buffer_append_text(text, " * Output all files\n");
	if (annotation->context != SIZE_MAX)
		op_buffer_printf(text, " * Output %zu lines around those with samples\n",
				 annotation->context);
}

void pp_annotation_heading(struct pp_annotation *annotation)
{
	struct op_buffer *text = &annotation->line.text;

	op_buffer_append_text(text, PP_COMMAND_LINE_LABEL);
	op_text_append_escaped(text, annotation->command_line);
	op_buffer_append_text(text, "\n * \n * Interpretation of command line:\n");
	describe_mode(annotation, text);
	op_buffer_append_text(text, " * \n");
	pp_preamble_append(annotation->report->model, " * ", &annotation->line);
	op_buffer_append_text(text, " */\n");
}

void pp_annotation_widen(const struct pp_annotation *annotation, bool *shown, size_t count)
{
	for (int backwards = 0; backwards < 2; backwards++) {
		size_t left = annotation->context == SIZE_MAX ? SIZE_MAX : 0;

		for (size_t i = 0; i < count; i++) {
			bool *item = &shown[backwards ? count - 1 - i : i];

			if (*item) {
				left = annotation->context;
			} else if (left) {
				*item = true;
				left--;
			}
		}
	}
}
