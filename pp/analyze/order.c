// SPDX-License-Identifier: GPL-2.0-or-later
/* The order of a report's rows. */

#include "libop/base/file.h"
#include "pp/analyze/report.h"

struct sorting {
	const struct pp_order *order;
	size_t columns;
	bool reverse;
};

bool pp_order_has(const struct pp_order *order, enum pp_sort_key key)
{
	for (size_t i = 0; i < order->count; i++) {
		if (order->keys[i] == key)
			return true;
	}
	return false;
}

static int compare_images(const struct pp_image *a, const struct pp_image *b, bool long_names)
{
	if (a == b || !a || !b)
		return 0;
	return OP_ORDER_BY(long_names ? 0 : strcmp(a->short_name, b->short_name),
			   strcmp(a->long_name, b->long_name));
}

static int compare_positions(struct pp_position a, struct pp_position b, bool long_names)
{
	const char *left = a.file ? a.file->path : "";
	const char *right = b.file ? b.file->path : "";
	int order = long_names ? 0 : strcmp(op_file_base_name(left), op_file_base_name(right));

	return OP_ORDER_BY(order, strcmp(left, right), OP_COMPARE(a.line, b.line));
}

static int compare_by(enum pp_sort_key key, const struct pp_row *a, const struct pp_row *b,
		      bool long_names)
{
	if (key == PP_SORT_SAMPLE)
		return OP_COMPARE(b->amounts[0].weight, a->amounts[0].weight);
	if (key == PP_SORT_SELF)
		return a->own && b->own ? OP_COMPARE(b->own[0].weight, a->own[0].weight) :
					  OP_COMPARE(b->amounts[0].weight, a->amounts[0].weight);
	if (key == PP_SORT_IMAGE)
		return compare_images(a->image ? a->image : a->application,
				      b->image ? b->image : b->application, long_names);
	if (key == PP_SORT_APPLICATION)
		return compare_images(a->application, b->application, long_names);
	if (!a->symbol || !b->symbol)
		return 0;
	if (key == PP_SORT_SYMBOL)
		return a->group && a->symbol->program && b->symbol->program ?
			       strverscmp(a->symbol->name, b->symbol->name) :
			       strcmp(a->symbol->name, b->symbol->name);
	if (key == PP_SORT_DEBUG)
		return compare_positions(a->symbol->position, b->symbol->position, long_names);
	return OP_COMPARE(a->symbol->address, b->symbol->address);
}

static int compare_rows(const void *left, const void *right, void *state)
{
	const struct sorting *sorting = state;
	const struct pp_order *order = sorting->order;
	const struct pp_row *a = *(struct pp_row *const *)(sorting->reverse ? right : left);
	const struct pp_row *b = *(struct pp_row *const *)(sorting->reverse ? left : right);
	int result = 0;

	for (size_t i = 0; !result && order->all_columns && i < sorting->columns; i++)
		result = OP_COMPARE(b->amounts[i].weight, a->amounts[i].weight);
	for (size_t i = 0; !result && i < order->count; i++)
		result = compare_by(order->keys[i], a, b, order->long_names);
	for (enum pp_sort_key key = 0; !result && key < PP_SORT_KEYS; key++)
		result = compare_by(key, a, b, order->long_names);
	if (!result && a->group && b->group)
		result = strverscmp(a->group->long_label, b->group->long_label);
	return result ? result : b->self - a->self;
}

static int compare_addresses(const void *left, const void *right)
{
	return OP_COMPARE((*(struct pp_row *const *)left)->place->address,
			  (*(struct pp_row *const *)right)->place->address);
}

static void sort_rows(struct pp_rows *rows, struct sorting sorting)
{
	if (rows->all.count > 1)
		qsort_r(rows->all.items, rows->all.count, sizeof(struct pp_row *), compare_rows,
			&sorting);
}

void pp_report_sort(struct pp_report *report, const struct pp_order *order)
{
	struct pp_order hottest = { .all_columns = true, .long_names = order->long_names };

	op_vector_for_each(row, &report->rows.all) {
		struct pp_rows *below = (*row)->below;

		if (report->grouping == PP_BY_ADDRESS)
			op_vector_sort(&below[PP_PARTS].all, compare_addresses);
		else
			sort_rows(&below[PP_PARTS],
				  (struct sorting){ order, report->columns, order->reverse });
		/* The hottest caller and the hottest callee stand next to their function. */
		sort_rows(&below[PP_CALLERS], (struct sorting){ &hottest, report->columns, true });
		sort_rows(&below[PP_CALLEES], (struct sorting){ &hottest, report->columns, false });
	}
	sort_rows(&report->rows, (struct sorting){ order, report->columns, order->reverse });
}
