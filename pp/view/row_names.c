// SPDX-License-Identifier: GPL-2.0-or-later
#include "pp/view/row_names.h"

#include <inttypes.h>

#include "libop/base/file.h"
#include "pp/analyze/tree.h"
#include "pp/model/function_name.h"

#define FORK "|- "
#define LAST_FORK "`- "
#define GUIDE "|  "
#define NO_GUIDE "   "
/* Stands for the outer guides of a branch that is too deep for the screen. */
#define MORE_GUIDES "<< "
#define GAP 2
#define NARROWEST_COLUMN 12
/* Has room for a process id, and the start of its name. */
#define NARROWEST_KEY 16
#define NARROWEST_SYMBOL 20

static const struct {
	const char *title;
	/* OProfile's. */
	size_t width;
} columns[PP_NAME_COLUMNS] = {
	[PP_NAME_POSITION] = { "linenr info", 28 },
	[PP_NAME_IMAGE] = { "image name", 25 },
	[PP_NAME_APPLICATION] = { "app name", 25 },
	[PP_NAME_SYMBOL] = { "symbol name", 1 },
};

void pp_row_names_deinit(struct pp_row_names *names)
{
	op_buffer_deinit(&names->guides);
	op_buffer_deinit(&names->text);
}

static bool is_tree(const struct pp_report *report)
{
	return report->grouping == PP_BY_CALLEE_TREE || report->grouping == PP_BY_CALLER_TREE;
}

static void describe_position(struct pp_position position, bool long_names, struct op_buffer *text)
{
	if (position.file)
		op_buffer_printf(text, "%s:%" PRIu32,
				 long_names ? position.file->path :
					      op_file_base_name(position.file->path),
				 position.line);
	else
		op_buffer_append_text(text, "(no location information)");
}

/* The text lasts until the next call. */
static const char *text_of(struct pp_row_names *names, const struct pp_row *row, size_t column)
{
	const struct pp_keys *keys = &names->report->model->keys;
	bool long_names = names->style->long_names;

	if (!row)
		return column < PP_KEYS ? pp_key_names[keys->all[column]] : columns[column].title;
	if (column == PP_NAME_SYMBOL && row->symbol->program && long_names)
		return row->group ? row->group->long_label : row->image->long_name;
	if (column == PP_NAME_SYMBOL)
		return row->symbol->name;
	if (column > PP_NAME_POSITION) {
		const struct pp_image *image =
			column == PP_NAME_IMAGE ? row->image : row->application;

		return long_names ? image->long_name : image->short_name;
	}
	if (names->text.failed)
		return "";
	op_buffer_truncate(&names->text, 0);
	if (column < PP_KEYS)
		pp_key_value_describe(keys->all[column], row->group->values[column], long_names,
				      &names->text);
	else
		describe_position(row->place ? row->place->position : row->symbol->position,
				  long_names, &names->text);
	return op_buffer_text(&names->text);
}

/* Calls `visit` for the report's rows, and for those nested in them. */
static void visit_rows(struct pp_row_names *names,
		       void (*visit)(struct pp_row_names *names, const struct pp_row *row))
{
	op_vector_for_each(row, &names->report->rows.all) {
		visit(names, *row);
		for (size_t role = 0; role < PP_ROLES; role++) {
			op_vector_for_each(nested, &(*row)->below[role].all)
				visit(names, *nested);
		}
	}
}

static void note_images(struct pp_row_names *names, const struct pp_row *row)
{
	/* --diff is mostly of two builds, whose paths may differ. */
	const struct pp_image **first = &names->first_application[names->report->diff && row->gone];
	/* A tree has the programs as rows, and a group's rows have no application but their image.
	 */
	size_t column = is_tree(names->report) || row->group ? PP_NAME_IMAGE : PP_NAME_APPLICATION;

	if (row->symbol->truncated || (row->group && row->symbol->program))
		return;
	if (!*first)
		*first = row->application;
	/* The two sides of a differential have images of their own. */
	if (row->application != *first &&
	    strcmp(row->application->long_name, (*first)->long_name) != 0)
		names->widths[column] = columns[column].width;
	if (row->image != row->application)
		names->widths[PP_NAME_IMAGE] = columns[PP_NAME_IMAGE].width;
}

static void widen(struct pp_row_names *names, const struct pp_row *row)
{
	for (size_t i = 0; i < PP_NAME_COLUMNS; i++) {
		size_t width = names->widths[i] ? pp_text_width(text_of(names, row, i)) + GAP : 0;

		names->widths[i] = OP_MAX(names->widths[i], width);
	}
}

/* A key says more than an image, and a tree's symbols share their room with the guides. */
static size_t room_for_symbol(const struct pp_row_names *names, size_t room)
{
	if (is_tree(names->report))
		return OP_MAX(room * 2 / 3, NARROWEST_SYMBOL);

	size_t share = room / (names->report->model->keys.count ? 3 : 2);

	return OP_MIN(OP_MAX(share, NARROWEST_SYMBOL), names->widths[PP_NAME_SYMBOL]);
}

/* The widest column gives way, until the symbol has its room. */
static void narrow(struct pp_row_names *names, size_t room)
{
	size_t *widths = names->widths;
	size_t sum = room_for_symbol(names, room);

	for (size_t i = 0; i < PP_NAME_SYMBOL; i++)
		sum += widths[i];
	/* Beside keys, the image is the least worth its room. */
	if (sum > room && widths[0]) {
		sum -= widths[PP_NAME_IMAGE];
		widths[PP_NAME_IMAGE] = 0;
	}
	for (; sum > room; sum--) {
		size_t *widest = widths;

		for (size_t i = 0; i < PP_NAME_SYMBOL; i++)
			widest = widths[i] > *widest ? &widths[i] : widest;
		if (*widest <= (widths[0] ? NARROWEST_KEY : NARROWEST_COLUMN))
			return;
		--*widest;
	}
}

void pp_row_names_init(struct pp_row_names *names, const struct pp_report *report,
		       const struct pp_style *style, size_t used)
{
	const struct pp_keys *keys = &report->model->keys;
	size_t width = pp_output_width();

	*names = (struct pp_row_names){ .report = report, .style = style };
	for (size_t i = 0; !is_tree(report) && i < keys->count; i++)
		names->widths[i] = 1;
	names->widths[PP_NAME_POSITION] = style->lines ? columns[PP_NAME_POSITION].width : 0;
	names->widths[PP_NAME_SYMBOL] = report->grouping != PP_BY_GROUP;
	if (!keys->count && !report->diff && report->rows.all.count)
		names->first_application[PP_CURRENT] = report->rows.all.items[0]->application;
	visit_rows(names, note_images);
	if (!is_tree(report) && pp_keys_have(keys, PP_KEY_IMAGE))
		names->widths[PP_NAME_IMAGE] = 0;
	if (!width && !keys->count && !report->diff)
		return;
	for (size_t i = 0; i < PP_NAME_COLUMNS; i++)
		names->widths[i] = names->widths[i] > 0;
	widen(names, NULL);
	visit_rows(names, widen);
	if (width)
		narrow(names, width + GAP > used ? width + GAP - used : 0);
}

/* Only a root's children and forks are indented, or a deep stack would run off the screen. */
static bool is_indented(const struct pp_row *row)
{
	const struct pp_row *parent = row->branch->parent;

	return parent &&
	       (!parent->branch->parent || parent->branch->first_child->branch->next_sibling);
}

static void put_guides(struct pp_row_names *names, const struct pp_row *row, struct pp_line *line)
{
	size_t levels = 0, room = pp_line_room(line);
	size_t most = OP_MAX(room, NARROWEST_SYMBOL + 2 * strlen(GUIDE)) - NARROWEST_SYMBOL;

	for (const struct pp_row *up = row->branch->parent; up; up = up->branch->parent)
		levels += is_indented(up);
	op_buffer_truncate(&names->guides, levels * strlen(GUIDE));

	const char *guides = op_buffer_text(&names->guides);
	size_t shown = most / strlen(GUIDE) - is_indented(row);

	if (levels > shown && !names->guides.failed)
		pp_line_printf(line, MORE_GUIDES "%s",
			       guides + (levels - shown + 1) * strlen(GUIDE));
	else
		pp_line_printf(line, "%s", guides);
	if (!is_indented(row))
		return;
	pp_line_printf(line, "%s", row->branch->next_sibling ? FORK : LAST_FORK);
	op_buffer_append_text(&names->guides, row->branch->next_sibling ? GUIDE : NO_GUIDE);
}

static void put_symbol(struct pp_row_names *names, const struct pp_row *row, struct pp_line *line)
{
	const char *inlined = row->symbol->inlined ? " [inlined]" : "";
	const char *self = row->self ? " [self]" : "";

	if (row->branch)
		put_guides(names, row, line);
	pp_line_function(line, text_of(names, row, PP_NAME_SYMBOL), strlen(inlined) + strlen(self));
	pp_line_name(line, inlined);
	pp_line_name(line, self);
}

void pp_row_names_put(struct pp_row_names *names, const struct pp_row *row, struct pp_line *line)
{
	size_t end = row && row->place ? PP_NAME_IMAGE : PP_NAME_COLUMNS;

	for (size_t i = 0; i < end; i++) {
		if (!names->widths[i])
			continue;
		if (row && i == PP_NAME_SYMBOL)
			put_symbol(names, row, line);
		else if (pp_output_width())
			pp_line_label(line, text_of(names, row, i), names->widths[i] - GAP);
		else
			pp_line_name(line, text_of(names, row, i));
		pp_line_end_field(line, names->widths[i]);
	}
	line->text.failed |= names->text.failed || names->guides.failed;
}
