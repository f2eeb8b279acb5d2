// SPDX-License-Identifier: GPL-2.0-or-later
/* The order of a report's rows. */
#include <string.h>

#include "libop/base/file.h"
#include "libop/base/radix.h"
#include "pp/analyze/report.h"

#define FEWEST_RANKED 32

struct sorting {
	const struct pp_order *order;
	size_t columns;
	bool reverse;
};

static int compare_images(const struct pp_image *a, const struct pp_image *b, bool long_names)
{
	if (a == b || !a || !b)
		return 0;

	int order = long_names ? 0 : strcmp(a->short_name, b->short_name);

	if (!order)
		order = strcmp(a->long_name, b->long_name);
	return order;
}

static int compare_positions(struct pp_position a, struct pp_position b, bool long_names)
{
	const char *left = a.file ? a.file->path : "";
	const char *right = b.file ? b.file->path : "";
	int order = long_names ? 0 : strcmp(op_file_base_name(left), op_file_base_name(right));

	if (!order)
		order = strcmp(left, right);
	return order ? order : OP_COMPARE(a.line, b.line);
}

static int compare_by(enum pp_sort_key key, const struct pp_row *a, const struct pp_row *b,
		      bool long_names)
{
	if (key == PP_SORT_SAMPLE)
		return OP_COMPARE(b->tallies[0].weight, a->tallies[0].weight);
	if (key == PP_SORT_IMAGE)
		return compare_images(a->image ? a->image : a->application,
				      b->image ? b->image : b->application, long_names);
	if (key == PP_SORT_APPLICATION)
		return compare_images(a->application, b->application, long_names);
	if (!a->symbol || !b->symbol)
		return 0;
	if (key == PP_SORT_SYMBOL)
		return strcmp(a->symbol->name, b->symbol->name);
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
		result = OP_COMPARE(b->tallies[i].weight, a->tallies[i].weight);
	for (size_t i = 0; !result && i < order->count; i++)
		result = compare_by(order->keys[i], a, b, order->long_names);
	for (enum pp_sort_key key = 0; !result && key < PP_SORT_KEYS; key++)
		result = compare_by(key, a, b, order->long_names);
	return result ? result : b->self - a->self;
}

static int compare_addresses(const void *left, const void *right)
{
	return OP_COMPARE((*(struct pp_row *const *)left)->place->address,
			  (*(struct pp_row *const *)right)->place->address);
}

/* What nearly always decides the usual order, in one place. Rows lie all over the memory. */
struct ranked {
	uint64_t weight;
	const struct pp_image *image, *application;
	const char *name;
	struct pp_row *row;
};

/* Of two with one weight. */
static int compare_ranked(const void *left, const void *right, void *state)
{
	const struct sorting *sorting = state;
	const struct ranked *a = sorting->reverse ? right : left;
	const struct ranked *b = sorting->reverse ? left : right;
	int order = compare_images(a->image, b->image, sorting->order->long_names);

	if (!order && a->application == b->application && a->name && b->name)
		order = strcmp(a->name, b->name);
	return order ? order :
		       compare_rows(&((const struct ranked *)left)->row,
				    &((const struct ranked *)right)->row, state);
}

static bool sort_as_usual(struct pp_rows *rows, struct sorting sorting)
{
	static const struct op_radix_key by_weight[] = { OP_RADIX_KEY(struct ranked, weight) };
	const struct pp_order *order = sorting.order;
	size_t count = rows->all.count;

	if (count < FEWEST_RANKED || (order->all_columns && sorting.columns > 1) ||
	    order->count > (order->keys[0] == PP_SORT_SAMPLE))
		return false;

	OP_AUTO_FREE struct ranked *all = calloc(count, sizeof(*all));

	if (!all)
		return false;
	for (size_t i = 0; i < count; i++) {
		struct pp_row *row = rows->all.items[i];

		all[i] = (struct ranked){ row->tallies[0].weight,
					  row->image ? row->image : row->application,
					  row->application, row->symbol ? row->symbol->name : NULL,
					  row };
	}
	if (!op_succeeds(op_radix_sort(all, count, sizeof(*all), by_weight, 1)))
		return false;
	/* The names of one weight mostly fit the cache. */
	for (size_t start = 0, end = 0; start < count; start = end) {
		for (; end < count && all[end].weight == all[start].weight; end++)
			__builtin_prefetch(all[end].name);
		qsort_r(all + start, end - start, sizeof(*all), compare_ranked, &sorting);
		for (size_t i = start; i < end; i++)
			rows->all.items[sorting.reverse ? i : count - end + i - start] = all[i].row;
	}
	return true;
}

static void sort_rows(struct pp_rows *rows, struct sorting sorting)
{
	if (rows->all.count > 1 && !sort_as_usual(rows, sorting))
		qsort_r(rows->all.items, rows->all.count, sizeof(struct pp_row *), compare_rows,
			&sorting);
}

void pp_report_sort(struct pp_report *report, const struct pp_order *order)
{
	struct pp_order hottest = { .all_columns = true, .long_names = order->long_names };

	sort_rows(&report->rows, (struct sorting){ order, report->columns, order->reverse });
	op_vector_for_each(row, &report->rows.all) {
		struct pp_rows *below = (*row)->below;

		pp_rows_look_ahead(&report->rows, row);
		if (report->grouping == PP_BY_ADDRESS)
			op_vector_sort(&below[PP_PARTS].all, compare_addresses);
		else
			sort_rows(&below[PP_PARTS],
				  (struct sorting){ order, report->columns, order->reverse });
		/* The hottest caller and the hottest callee stand next to their function. */
		sort_rows(&below[PP_CALLERS], (struct sorting){ &hottest, report->columns, true });
		sort_rows(&below[PP_CALLEES], (struct sorting){ &hottest, report->columns, false });
	}
}
