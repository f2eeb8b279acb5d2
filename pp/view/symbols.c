// SPDX-License-Identifier: GPL-2.0-or-later
/* The table of symbols, with their addresses, with their callers and callees, or as a tree. */
#include <inttypes.h>
#include <stdio.h>

#include "cli/message.h"
#include "libop/base/file.h"
#include "pp/analyze/cost.h"
#include "pp/analyze/tree.h"
#include "pp/view/views.h"

#define RULE "-------------------------------------------------------------------------------"
#define INDENT "  "
#define FORK "|- "
#define LAST_FORK "`- "
#define GUIDE "|  "
#define NO_GUIDE "   "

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
	POSITION,
	IMAGE,
	APPLICATION,
	SYMBOL,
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
	[POSITION] = { "linenr info", 28 },
	[IMAGE] = { "image name", 25 },
	[APPLICATION] = { "app name", 25 },
	[SYMBOL] = { "symbol name", 0 },
};

struct table {
	const struct pp_report *report;
	const struct pp_style *style;
	bool shown[FIELDS];
	int address_digits;
	struct pp_line line;
	/* In a tree, the lines that lead past the present row. */
	struct op_buffer guides;
	/* For each column: the running totals of the table, then those of a nested list. */
	struct pp_amount *sums;
	bool lacks_data;
};

static void table_deinit(struct table *table)
{
	pp_line_deinit(&table->line);
	op_buffer_deinit(&table->guides);
	free(table->sums);
}

static void note_row(struct table *table, const struct pp_row *row, const struct pp_row *first)
{
	if (row->symbol->truncated)
		return;
	/* The two sides of a differential have images of their own. */
	if (row->application != first->application &&
	    strcmp(row->application->long_name, first->application->long_name) != 0)
		table->shown[APPLICATION] = true;
	if (row->image != row->application)
		table->shown[IMAGE] = true;
	if ((row->place ? row->place->address : row->symbol->address) > UINT32_MAX)
		table->address_digits = 16;
}

static void choose_fields(struct table *table)
{
	const struct pp_report *report = table->report;
	const struct pp_style *style = table->style;

	table->shown[SAMPLES] = table->shown[SHARE] = table->shown[SYMBOL] = true;
	table->shown[ADDRESS] = style->addresses;
	table->shown[SAMPLES_SO_FAR] = table->shown[SHARE_SO_FAR] = style->accumulated;
	table->shown[CHANGE] = report->old != NULL;
	table->shown[INTERVAL] = style->confidence;
	table->shown[OWN_SAMPLES] = table->shown[OWN_SHARE] = report->grouping == PP_BY_CALLEE_TREE;
	table->shown[OWN_INTERVAL] = table->shown[OWN_SHARE] && style->confidence;
	table->shown[POSITION] = style->lines;
	table->address_digits = 8;
	op_vector_for_each(row, &report->rows.all) {
		note_row(table, *row, report->rows.all.items[0]);
		for (size_t role = 0; role < PP_ROLES; role++) {
			op_vector_for_each(nested, &(*row)->below[role].all)
				note_row(table, *nested, report->rows.all.items[0]);
		}
	}
	/* A tree has the programs as rows. */
	if (report->grouping == PP_BY_CALLEE_TREE || report->grouping == PP_BY_CALLER_TREE) {
		table->shown[IMAGE] |= table->shown[APPLICATION];
		table->shown[APPLICATION] = false;
	}
}

static void put_position(struct table *table, struct pp_position position)
{
	if (!position.file) {
		pp_line_printf(&table->line, "(no location information)");
		return;
	}
	pp_line_name(&table->line, table->style->long_names ?
					   position.file->path :
					   op_file_base_name(position.file->path));
	pp_line_printf(&table->line, ":%" PRIu32, position.line);
}

static void put_title(struct table *table, enum field field, size_t column)
{
	const struct pp_column *counted = &table->report->model->columns.items[column];
	bool waiting = pp_event_is_waiting(counted->event);

	if (table->shown[OWN_SAMPLES] && (field == SAMPLES || field == OWN_SAMPLES))
		pp_line_printf(&table->line, "%s%s", field == SAMPLES ? "total" : "self",
			       waiting ? " ms" : "");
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
	const struct pp_amount *amounts = field >= OWN_SAMPLES ? row->branch->own : row->amounts;
	struct pp_line *line = &table->line;

	if (field == CHANGE && table->report->costs)
		put_cost_change(table, pp_row_cost(table->report, row, column));
	else if (field == CHANGE)
		put_change(table, row, column);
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

/* Only a root's children and forks are indented, or a deep stack would run off the screen. */
static bool is_indented(const struct pp_row *row)
{
	const struct pp_row *parent = row->branch->parent;

	return parent &&
	       (!parent->branch->parent || parent->branch->first_child->branch->next_sibling);
}

static void put_guides(struct table *table, const struct pp_row *row)
{
	size_t levels = 0;

	for (const struct pp_row *up = row->branch->parent; up; up = up->branch->parent)
		levels += is_indented(up);
	op_buffer_truncate(&table->guides, levels * strlen(GUIDE));
	pp_line_printf(&table->line, "%s", op_buffer_text(&table->guides));
	if (!is_indented(row))
		return;
	pp_line_printf(&table->line, "%s", row->branch->next_sibling ? FORK : LAST_FORK);
	op_buffer_append_text(&table->guides, row->branch->next_sibling ? GUIDE : NO_GUIDE);
}

static void put_name(struct table *table, enum field field, const struct pp_row *row)
{
	const struct pp_image *image = field == IMAGE ? row->image : row->application;
	struct pp_line *line = &table->line;

	if (field == ADDRESS) {
		pp_line_printf(line, "%0*" PRIx64, table->address_digits,
			       row->place ? row->place->address : row->symbol->address);
	} else if (field == POSITION) {
		put_position(table, row->place ? row->place->position : row->symbol->position);
	} else if (field == SYMBOL) {
		if (row->branch)
			put_guides(table, row);
		pp_line_name(line, row->symbol->program && table->style->long_names ?
					   row->image->long_name :
					   row->symbol->name);
		if (row->symbol->inlined)
			pp_line_name(line, " [inlined]");
		if (row->self)
			pp_line_name(line, " [self]");
	} else {
		pp_line_name(line, table->style->long_names ? image->long_name : image->short_name);
	}
}

/* Without a row, the field's title. */
static void put_field(struct table *table, enum field field, const struct pp_row *row,
		      size_t column, const struct pp_amount *sums)
{
	if (!table->shown[field] || (row && row->place && field >= IMAGE))
		return;
	if (!row)
		put_title(table, field, column);
	else if (field >= SAMPLES && field < POSITION)
		put_number(table, field, row, column, sums[column]);
	else
		put_name(table, field, row);
	pp_line_end_field(&table->line, fields[field].width);
}

static void print_row(struct table *table, const struct pp_row *row, struct pp_amount *sums)
{
	put_field(table, ADDRESS, row, 0, sums);
	for (size_t column = 0; column < table->report->columns; column++) {
		if (row && !row->gone)
			pp_amount_add(&sums[column], row->amounts[column]);
		for (enum field field = SAMPLES; field < POSITION; field++)
			put_field(table, field, row, column, sums);
	}
	for (enum field field = POSITION; field < FIELDS; field++)
		put_field(table, field, row, 0, sums);
	pp_line_end(&table->line);
	pp_line_flush(&table->line);
}

static void print_nested(struct table *table, const struct pp_rows *rows)
{
	struct pp_amount *sums = table->sums + table->report->columns;

	memset(sums, 0, table->report->columns * sizeof(*sums));
	op_vector_for_each(row, &rows->all) {
		fputs(INDENT, stdout);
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
	if (style->header) {
		pp_preamble_append(report->model, "", &table.line);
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
	OP_TRY(op_buffer_check(&table.guides));
	return op_buffer_check(&table.line.text);
}
