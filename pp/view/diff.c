// SPDX-License-Identifier: GPL-2.0-or-later
/* opreport --diff: a table for each event, with each row's old and new cost below the total's. */
#include "pp/analyze/diff.h"

#include <math.h>

#include "libop/base/clock.h"
#include "pp/view/row_names.h"

#define NARROWEST_NUMBER 6
#define PERCENT_WIDTH 7
#define RATIO_WIDTH 9
#define ROOMY_WIDTH 100

struct table {
	struct pp_report *report;
	const struct pp_style *style;
	size_t column;
	/* What a weight is divided by, and the name of that unit of time, or NULL for events. */
	double unit;
	const char *unit_name;
	int decimals;
	int width;
	bool has_noise;
	struct pp_row_names names;
	struct pp_line line;
};

static void table_deinit(struct table *table)
{
	pp_row_names_deinit(&table->names);
	pp_line_deinit(&table->line);
}

static const struct op_stored_event *event_of(const struct table *table)
{
	return table->report->model->columns.items[table->column].event->stored;
}

/* One unit serves the whole table, so that its numbers can be compared at a glance. */
static void choose_unit(struct table *table, const struct pp_change *total)
{
	double most = fmax(total->cost[PP_OLD], total->cost[PP_CURRENT]);

	table->unit = 1;
	if (event_of(table)->timed) {
		bool is_long = most >= 100 * (double)OP_NS_PER_SECOND;

		table->unit = (double)(is_long ? OP_NS_PER_SECOND : OP_NS_PER_MS);
		table->unit_name = is_long ? "s" : "ms";
	}
	most /= table->unit;
	table->decimals = (most < 10000) + (most < 10) * 2;
	/* With a sign. */
	table->width = 2 + (int)log10(fmax(most, 1)) + table->decimals + (table->decimals > 0);
	table->width = OP_MAX(table->width, NARROWEST_NUMBER);
}

static void put_heading(struct table *table)
{
	const struct pp_costs *costs = table->report->diff;
	const struct pp_cost_side *sides = costs->columns[table->column].sides;
	struct pp_line *line = &table->line;
	int width = table->width;

	pp_line_name(line, event_of(table)->name);
	pp_line_printf(line, " in %s per ", table->unit_name ? table->unit_name : "events");
	if (costs->per_run)
		pp_line_printf(line, "run (runs: %.0f old, %.0f new)", sides[PP_OLD].runs,
			       sides[PP_CURRENT].runs);
	else
		pp_line_printf(line, "second (%.1f s old, %.1f s new)", sides[PP_OLD].seconds,
			       sides[PP_CURRENT].seconds);
	pp_line_printf(line, "; ~ within noise, ? not proven");
	pp_line_end(line);
	pp_line_printf(line, "%*s %*s %*s %*s  ", width, "old", width, "new", width, "change",
		       PERCENT_WIDTH, "%");
	if (table->has_noise)
		pp_line_printf(line, "%*s ", width, "noise");
	if (table->style->ratio.numerator)
		pp_line_printf(line, "%*s %*s ", RATIO_WIDTH, "old ratio", RATIO_WIDTH,
			       "new ratio");
	pp_line_indent(line, 1);
	pp_row_names_put(&table->names, NULL, line);
	pp_line_end(line);
}

/* `amounts` has each side's, or NULL. */
static void put_numbers(struct table *table, const struct pp_change *change,
			const struct pp_amount *const amounts[PP_SIDES])
{
	double was = change->cost[PP_OLD], is = change->cost[PP_CURRENT];
	struct pp_line *line = &table->line;
	int width = table->width, decimals = table->decimals;
	OP_AUTO_BUFFER struct op_buffer text = { 0 };

	pp_line_printf(line, "%*.*f %*.*f ", width, decimals, was / table->unit, width, decimals,
		       is / table->unit);
	op_buffer_printf(&text, "%+*.*f ", width, decimals, (is - was) / table->unit);
	if (was > 0 && is > 0)
		op_buffer_printf(&text, "%+*.*f", PERCENT_WIDTH, is < 100 * was,
				 100 * (is - was) / was);
	else
		op_buffer_printf(&text, "%*s", PERCENT_WIDTH, is > 0 ? "new" : "gone");
	line->text.failed |= text.failed;
	pp_line_growth(line, op_buffer_text(&text),
		       change->is_within_noise || change->is_unproven ? 0 : is - was);
	pp_line_printf(line, "%s ",
		       change->is_within_noise ? "~" : (change->is_unproven ? "?" : " "));
	if (table->has_noise && isnan(change->noise))
		pp_line_printf(line, "%*s ", width, "");
	else if (table->has_noise)
		pp_line_printf(line, "%*.*f ", width, decimals, change->noise / table->unit);
	for (size_t side = PP_SIDES; table->style->ratio.numerator && side--;) {
		pp_line_ratio(line, &table->style->ratio, amounts[side], RATIO_WIDTH);
		pp_line_printf(line, " ");
	}
	pp_line_indent(line, 1);
}

static void put_row(struct table *table, const struct pp_row *row, const struct pp_change *change)
{
	const struct pp_row *old = row->gone ? row : row->before;
	const struct pp_amount *amounts[] = {
		[PP_CURRENT] = row->gone ? NULL : row->amounts, [PP_OLD] = old ? old->amounts : NULL
	};

	put_numbers(table, change, amounts);
	pp_row_names_put(&table->names, row, &table->line);
	pp_line_end(&table->line);
	pp_line_flush(&table->line);
}

/* Rows that do not overlap add up to the total, with one more for all that are hidden. */
static void put_rows(struct table *table, struct pp_change rest)
{
	const struct pp_report *report = table->report;
	double least = (rest.cost[PP_OLD] + rest.cost[PP_CURRENT]) * 1e-9;
	bool overlap = report->has_totals;

	op_vector_for_each(entry, &report->rows.all) {
		const struct pp_row *row = *entry;
		struct pp_change change = pp_diff_change(report, row, table->column);

		overlap |= row->branch != NULL;
		if (!pp_diff_reaches(report, row, table->column,
				     row->branch ? 0 : table->style->least_change))
			continue;
		put_row(table, row, &change);
		for (size_t side = 0; side < PP_SIDES; side++)
			rest.cost[side] -= change.cost[side];
	}
	for (size_t side = 0; side < PP_SIDES; side++)
		rest.cost[side] = rest.cost[side] > least ? rest.cost[side] : 0;
	if (overlap || (!rest.cost[PP_OLD] && !rest.cost[PP_CURRENT]))
		return;
	put_numbers(table, &(struct pp_change){ { rest.cost[0], rest.cost[1] }, .noise = NAN },
		    (const struct pp_amount *[PP_SIDES]){ NULL });
	pp_line_printf(&table->line, "(smaller changes)");
	pp_line_end(&table->line);
}

/* Keys and symbols together need the room of the noise, whose marks remain. */
static bool is_crowded(const struct pp_report *report)
{
	return report->model->keys.count && report->grouping == PP_BY_SYMBOL && pp_output_width() &&
	       pp_output_width() < ROOMY_WIDTH;
}

static struct op_error *print_table(struct pp_report *report, const struct pp_style *style,
				    size_t column)
{
	OP_SCOPED(table_deinit)
	struct table table = { .report = report, .style = style, .column = column };
	struct pp_change total = pp_diff_change(report, NULL, column);

	if (column && style->sorts_changes)
		OP_TRY(pp_diff_sort(report, column, style->reverse));
	choose_unit(&table, &total);
	table.has_noise = !isnan(total.noise) && !is_crowded(report);
	pp_row_names_init(&table.names, report, style,
			  (size_t)(3 + table.has_noise) * (size_t)(table.width + 1) +
				  PERCENT_WIDTH + 3 +
				  (style->ratio.numerator ? 2 * (RATIO_WIDTH + 1) : 0));
	if (column) {
		pp_line_end(&table.line);
	} else if (style->header) {
		pp_preamble_append(report->model, "", &table.line);
		pp_ratio_append_legend(&style->ratio, NULL, &table.line);
	}
	if (style->header)
		put_heading(&table);
	put_numbers(
		&table, &total,
		(const struct pp_amount *[]){
			[PP_CURRENT] = report->rows.totals, [PP_OLD] = report->old->rows.totals });
	pp_line_printf(&table.line, "(total)");
	pp_line_end(&table.line);
	put_rows(&table, total);
	pp_line_flush(&table.line);
	return op_buffer_check(&table.line.text);
}

struct op_error *pp_view_diff(struct pp_report *report, const struct pp_style *style)
{
	for (size_t column = 0; column < report->columns; column++)
		OP_TRY(print_table(report, style, column));
	return NULL;
}
