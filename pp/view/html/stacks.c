// SPDX-License-Identifier: GPL-2.0-or-later
/*
 * The page's second part, all varints. First the tree, each node before its descendants: their
 * number, then each one's depth, then each one's function. Node 0 is a root above the programs.
 * Then for each side and column the records, by node: their number, then each one's step from the
 * node before, period, samples and weight.
 */
#include "pp/view/html/html.h"

struct node {
	/* A node's index is its path's plus one. 0 is no link. */
	uint32_t first_child;
	uint32_t next_sibling;
	uint32_t number;
};

struct record {
	uint32_t node;
	uint32_t period;
	struct pp_amount amount;
};

static uint32_t parent_of(const struct pp_paths *paths, uint32_t node)
{
	return (uint32_t)pp_path_at(paths, node - 1)->parent + 1;
}

static int compare_keys(const void *left, const void *right)
{
	return OP_COMPARE(*(const uint64_t *)left, *(const uint64_t *)right);
}

static struct op_error *link_by_function(const struct pp_paths *paths, struct node *nodes)
{
	OP_SCOPED(op_vector_deinit) OP_VECTOR(uint64_t) keys = { 0 };

	for (size_t i = 0; i < paths->all.count; i++)
		OP_TRY(op_vector_push(&keys,
				      (uint64_t)pp_path_at(paths, i)->row->id << 32 | (i + 1)));
	op_vector_sort(&keys, compare_keys);
	while (keys.count) {
		uint32_t node = (uint32_t)keys.items[--keys.count];
		struct node *parent = &nodes[parent_of(paths, node)];

		nodes[node].next_sibling = parent->first_child;
		parent->first_child = node;
	}
	return NULL;
}

static void pack_tree(const struct pp_paths *paths, struct node *nodes, struct op_buffer *numbers)
{
	OP_AUTO_BUFFER struct op_buffer functions = { 0 };
	uint32_t count = 0, depth = 1;

	op_buffer_append_varint(numbers, paths->all.count);
	for (uint32_t node = nodes[0].first_child; node;) {
		nodes[node].number = ++count;
		op_buffer_append_varint(numbers, depth);
		op_buffer_append_varint(&functions, pp_path_at(paths, node - 1)->row->id);
		if (nodes[node].first_child) {
			node = nodes[node].first_child;
			depth++;
			continue;
		}
		for (; node && !nodes[node].next_sibling; depth--)
			node = parent_of(paths, node);
		node = nodes[node].next_sibling;
	}
	op_buffer_append(numbers, op_buffer_text(&functions), functions.size);
	numbers->failed |= functions.failed;
}

static int compare_records(const void *left, const void *right)
{
	const struct record *a = left, *b = right;

	return a->node != b->node ? OP_COMPARE(a->node, b->node) : OP_COMPARE(a->period, b->period);
}

static struct op_error *pack_records(const struct pp_model *model, const uint32_t *ends,
				     size_t column, const struct node *nodes,
				     struct op_buffer *numbers)
{
	OP_SCOPED(op_vector_deinit) OP_VECTOR(struct record) records = { 0 };
	size_t kept = 0;

	for (size_t i = 0; i < model->samples.count; i++) {
		const struct pp_sample *sample = &model->samples.items[i];

		if (sample->column == column && ends[i] != OP_NONE)
			OP_TRY(op_vector_push(&records,
					      (struct record){ nodes[ends[i] + 1].number,
							       sample->period, sample->amount }));
	}
	op_vector_sort(&records, compare_records);
	op_vector_for_each(record, &records) {
		if (kept && !compare_records(record, &records.items[kept - 1]))
			pp_amount_add(&records.items[kept - 1].amount, record->amount);
		else
			records.items[kept++] = *record;
	}
	records.count = kept;
	op_buffer_append_varint(numbers, records.count);
	op_vector_for_each(record, &records)
		op_buffer_append_varint(
			numbers, record->node - (record == records.items ? 0 : record[-1].node));
	op_vector_for_each(record, &records)
		op_buffer_append_varint(numbers, record->period);
	op_vector_for_each(record, &records)
		op_buffer_append_varint(numbers, record->amount.samples);
	op_vector_for_each(record, &records)
		op_buffer_append_varint(numbers, record->amount.weight);
	return NULL;
}

struct op_error *pp_page_pack_stacks(const struct pp_page *page, struct op_buffer *numbers)
{
	OP_AUTO_FREE struct node *nodes = calloc(page->paths->all.count + 1, sizeof(*nodes));

	OP_TRY(nodes ? link_by_function(page->paths, nodes) : op_error_no_memory());
	pack_tree(page->paths, nodes, numbers);
	for (size_t side = 0; side < pp_report_sides(page->report); side++) {
		for (size_t column = 0; column < page->report->columns; column++)
			OP_TRY(pack_records(pp_report_side(page->report, side)->model,
					    page->paths->ends[side], column, nodes, numbers));
	}
	return NULL;
}
