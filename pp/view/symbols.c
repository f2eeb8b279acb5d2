// SPDX-License-Identifier: GPL-2.0-or-later
/* The table of groups or of symbols: with their addresses, with their calls, or as a tree. */
#include <inttypes.h>
#include <stdio.h>

#include "cli/message.h"
#include "pp/analyze/cost.h"
#include "pp/view/row_names.h"

#define RULE "-------------------------------------------------------------------------------"
#define INDENT 2
/* For an image and a symbol. */
#define LEAST_NAMES_WIDTH 32

enum field {
	ADDRESS,
	SAMPLES,
	SAMPLES_SO_FAR,
	SHARE,
	INTERVAL,
	SHARE_SO_FAR,
	CHANGE,
	OWN_SAMPLES,
	OWN_SHARE,
	OWN_INTERVAL,
	RATIO,
	FIELDS,
};

static const struct {
	const char *title;
	size_t width;
} fields[FIELDS] = {
	[ADDRESS] = { "vma", 9 },
	[SAMPLES] = { "", 9 },
	[SAMPLES_SO_FAR] = { "cum. ", 14 },
	[SHARE] = { "%", 9 },
	[INTERVAL] = { PP_INTERVAL_TITLE, PP_INTERVAL_WIDTH + 2 },
	[SHARE_SO_FAR] = { "cum. %", 11 },
	[CHANGE] = { "diff %", 10 },
	[OWN_SAMPLES] = { "", 9 },
	[OWN_SHARE] = { "%", 9 },
	[OWN_INTERVAL] = { PP_INTERVAL_TITLE, PP_INTERVAL_WIDTH + 2 },
	[RATIO] = { "  ratio", 9 },
};

struct table {
	const struct pp_report *report;
	const struct pp_style *style;
	bool shown[FIELDS];
	/* A total or self cost has one figure: the time of a wait, and else the share. */
	bool is_compact;
	int address_digits;
	struct pp_line line;
	struct pp_row_names names;
	/* For each column: the running totals of the table, then those of a nested list. */
	struct pp_amount *sums;
	bool lacks_data;
};

static void table_deinit(struct table *table)
{
	pp_line_deinit(&table->line);
	pp_row_names_deinit(&table->names);
	free(table->sums);
}

static void note_address(struct table *table, const struct pp_row *row)
{
	if ((row->place ? row->place->address : row->symbol->address) > UINT32_MAX)
		table->address_digits = 16;
}

static void choose_fields(struct table *table)
{
	const struct pp_report *report = table->report;
	const struct pp_style *style = table->style;

	table->shown[SAMPLES] = table->shown[SHARE] = true;
	table->shown[ADDRESS] = style->addresses;
	table->shown[SAMPLES_SO_FAR] = table->shown[SHARE_SO_FAR] = style->accumulated;
	table->shown[CHANGE] = report->old != NULL;
	table->shown[INTERVAL] = style->confidence;
	table->shown[OWN_SAMPLES] = table->shown[OWN_SHARE] =
		report->has_totals || report->grouping == PP_BY_CALLEE_TREE;
	table->shown[OWN_INTERVAL] = table->shown[OWN_SHARE] && style->confidence;
	table->shown[RATIO] = style->ratio.numerator != NULL;
	table->address_digits = 8;
	op_vector_for_each(row, &report->rows.all) {
		note_address(table, *row);
		for (size_t role = 0; role < PP_ROLES; role++) {
			op_vector_for_each(nested, &(*row)->below[role].all)
				note_address(table, *nested);
		}
	}
}

static bool is_shown(const struct table *table, enum field field, size_t column)
{
	bool is_count = field == SAMPLES || field == OWN_SAMPLES;

	if (!table->is_compact || !(is_count || field == SHARE || field == OWN_SHARE))
		return table->shown[field];
	return is_count == pp_event_is_waiting(table->report->model->columns.items[column].event);
}

/* How much of a line is taken before the names. */
static size_t width_of_numbers(const struct table *table)
{
	size_t width = table->report->grouping == PP_BY_CALL ? INDENT : 0;

	for (size_t column = 0; column < table->report->columns; column++) {
		for (enum field field = SAMPLES; field < RATIO; field++)
			width += is_shown(table, field, column) * fields[field].width;
	}
	return width + table->shown[RATIO] * fields[RATIO].width +
	       table->shown[ADDRESS] * ((size_t)table->address_digits + 1);
}

static void put_title(struct table *table, enum field field, size_t column)
{
	const struct pp_column *counted = &table->report->model->columns.items[column];
	bool waiting = pp_event_is_waiting(counted->event);

	if (table->shown[OWN_SAMPLES] && (field == SAMPLES || field == OWN_SAMPLES))
		pp_line_printf(&table->line, "%s%s", field == SAMPLES ? "total" : "self",
			       waiting ? " ms" : "");
	else if (table->is_compact && (field == SHARE || field == OWN_SHARE))
		pp_line_printf(&table->line, "%s %%", field == SHARE ? "total" : "self");
	else if (field == CHANGE && table->report->costs)
		pp_line_printf(&table->line, "cost %%");
	else
		pp_line_printf(
			&table->line, "%s%s", fields[field].title,
			field == SAMPLES || field == SAMPLES_SO_FAR ? pp_column_unit(counted) : "");
}

/* Returns false, and puts nothing, for a change that is proven. */
static bool put_finding(struct table *table, enum pp_finding finding)
{
	if (finding == PP_GREW || finding == PP_SHRANK)
		return false;
	table->lacks_data |= finding == PP_TOO_LITTLE_DATA;
	pp_line_printf(&table->line, "%s", finding == PP_TOO_LITTLE_DATA ? "?" : "~");
	return true;
}

static void put_cost_change(struct table *table, const struct pp_cost *cost)
{
	double was = cost->weight[PP_OLD], is = cost->weight[PP_CURRENT];

	if (put_finding(table, cost->finding))
		return;
	if (was > 0 && is > 0)
		pp_line_change(&table->line, 100 * (is - was) / was);
	else
		pp_line_printf(&table->line, "%s", is > 0 ? "+++" : "---");
}

static void put_change(struct table *table, const struct pp_row *row, size_t column)
{
	double change;

	if (table->style->confidence &&
	    put_finding(table, pp_row_finding(table->report, row, column)))
		return;
	if (row->gone)
		pp_line_printf(&table->line, "---");
	else if (pp_row_change(row, column, &change))
		pp_line_change(&table->line, change);
	else
		pp_line_printf(&table->line, "+++");
}

static void put_number(struct table *table, enum field field, const struct pp_row *row,
		       size_t column, struct pp_amount sum)
{
	const struct pp_model *model = table->report->model;
	const struct pp_amount *amounts = field >= OWN_SAMPLES ? row->own : row->amounts;
	struct pp_line *line = &table->line;

	if (field == CHANGE && table->report->costs)
		put_cost_change(table, pp_row_cost(table->report, row, column));
	else if (field == CHANGE)
		put_change(table, row, column);
	else if (field == RATIO)
		pp_line_ratio(line, &table->style->ratio, row->gone ? NULL : row->amounts,
			      (int)strlen(fields[RATIO].title));
	else if (row->gone && field != SAMPLES)
		pp_line_printf(line, "---");
	else if (field == SAMPLES || field == OWN_SAMPLES || field == SAMPLES_SO_FAR)
		pp_line_printf(line, "%" PRIu64,
			       pp_column_value(&model->columns.items[column],
					       field == SAMPLES_SO_FAR ? sum : amounts[column]));
	else if (field == INTERVAL || field == OWN_INTERVAL)
		pp_line_interval(line, pp_share_interval(model, amounts, row->whole, column));
	else
		pp_line_percent(line, pp_share(field == SHARE_SO_FAR ? sum : amounts[column],
					       row->whole[column]));
}

/* Without a row, the field's title. */
static void put_field(struct table *table, enum field field, const struct pp_row *row,
		      size_t column, const struct pp_amount *sums)
{
	if (!is_shown(table, field, column))
		return;
	if (!row)
		put_title(table, field, column);
	else if (field == ADDRESS)
		pp_line_printf(&table->line, "%0*" PRIx64, table->address_digits,
			       row->place ? row->place->address : row->symbol->address);
	else
		put_number(table, field, row, column, sums[column]);
	pp_line_end_field(&table->line, fields[field].width);
}

static void print_row(struct table *table, const struct pp_row *row, struct pp_amount *sums)
{
	put_field(table, ADDRESS, row, 0, sums);
	for (size_t column = 0; column < table->report->columns; column++) {
		if (row && !row->gone)
			pp_amount_add(&sums[column], row->amounts[column]);
		for (enum field field = SAMPLES; field < RATIO; field++)
			put_field(table, field, row, column, sums);
	}
	put_field(table, RATIO, row, 0, sums);
	pp_row_names_put(&table->names, row, &table->line);
	pp_line_end(&table->line);
	pp_line_flush(&table->line);
}

static void print_nested(struct table *table, const struct pp_rows *rows)
{
	struct pp_amount *sums = table->sums + table->report->columns;

	memset(sums, 0, table->report->columns * sizeof(*sums));
	op_vector_for_each(row, &rows->all) {
		pp_line_indent(&table->line, INDENT);
		print_row(table, *row, sums);
	}
}

struct op_error *pp_view_symbols(const struct pp_report *report, const struct pp_style *style)
{
	OP_SCOPED(table_deinit)
	struct table table = { .report = report,
			       .style = style,
			       .sums = calloc(2 * report->columns, sizeof(struct pp_amount)) };
	bool blocks = report->grouping == PP_BY_CALL;

	if (!table.sums)
		return op_error_no_memory();
	choose_fields(&table);
	table.is_compact = table.shown[OWN_SHARE] && report->columns > 1 && pp_output_width() &&
			   width_of_numbers(&table) + LEAST_NAMES_WIDTH > pp_output_width();
	pp_row_names_init(&table.names, report, style, width_of_numbers(&table));
	if (style->header) {
		pp_preamble_append(report->model, "", &table.line);
		pp_ratio_append_legend(&style->ratio, report->rows.totals, &table.line);
		print_row(&table, NULL, table.sums);
	}
	if (blocks)
		puts(RULE);
	op_vector_for_each(row, &report->rows.all) {
		print_nested(&table, &(*row)->below[PP_CALLERS]);
		print_row(&table, *row, table.sums);
		print_nested(&table, &(*row)->below[blocks ? PP_CALLEES : PP_PARTS]);
		if (blocks)
			puts(RULE);
	}
	/* The gate has given its own reasons. */
	if (table.lacks_data && !report->costs)
		cli_note(
			"? marks a change that there is too little data to judge; record more runs or longer ones, with few samples lost");
	return op_buffer_check(&table.line.text);
}
