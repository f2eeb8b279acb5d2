// SPDX-License-Identifier: GPL-2.0-or-later
/*
 * The page's second part, all varints. First the tree, each node before its descendants: their
 * number, then each one's depth, then each one's function. Node 0 is a root above the programs.
 * Then for each side the threads: their number, and for each its session, its process and thread
 * ids plus one, or 0 if unknown, and its name's length and bytes. After the side's threads come the
 * records of each column, by node: their number, then each one's step from the node before, thread,
 * period, samples and weight.
 */
#include "pp/view/html/html.h"

struct record {
	uint32_t node;
	uint32_t thread;
	uint32_t period;
	struct pp_amount amount;
};

/* A thread under one of its names. */
struct thread {
	uint32_t session;
	uint32_t tgid;
	uint32_t tid;
	uint32_t name;
};

struct side {
	const struct pp_model *model;
	/* For each sample: the path that it ends on, and the index of its thread. */
	const uint32_t *ends;
	uint32_t *thread_of;
	struct op_table threads;
	struct op_string_pool names;
};

static void side_deinit(struct side *side)
{
	free(side->thread_of);
	op_table_deinit(&side->threads);
	op_string_pool_deinit(&side->names);
}

static int compare_functions(const void *left, const void *right)
{
	const struct pp_row *a = *(const void *const *)left, *b = *(const void *const *)right;

	return OP_COMPARE(a->id, b->id);
}

/* A node is one label. Each path gets the number of its last node. */
static void pack_tree(const struct pp_paths *paths, uint32_t *nodes, struct op_buffer *numbers)
{
	OP_AUTO_BUFFER struct op_buffer functions = { 0 };
	uint32_t count = 0;

	op_buffer_append_varint(numbers, paths->labels.count);
	for (uint32_t at = PP_ROOT; (at = pp_paths_next(paths, at)) != PP_ROOT;) {
		const struct pp_path *path = &paths->all.items[at];

		for (uint32_t i = 0; i < path->length; i++) {
			const struct pp_row *function = pp_path_label(paths, path, i);

			op_buffer_append_varint(numbers, path->depth + i + 1);
			op_buffer_append_varint(&functions, function->id);
		}
		nodes[at] = count += path->length;
	}
	op_buffer_append(numbers, op_buffer_text(&functions), functions.size);
	numbers->failed |= functions.failed;
}

static struct op_error *find_threads(struct side *side)
{
	const struct pp_model *model = side->model;

	side->thread_of = calloc(model->samples.count, sizeof(*side->thread_of));
	if (!side->thread_of)
		return op_error_no_memory();
	for (size_t i = 0; i < model->samples.count; i++) {
		const struct pp_sample *sample = &model->samples.items[i];
		const struct pp_session *session = model->periods.items[sample->period].session;
		struct op_task task = op_context_task(sample->context);
		struct thread thread = { (uint32_t)(session - model->sessions.all.items), task.tgid,
					 task.tid, 0 };

		if (i && sample->context == sample[-1].context) {
			side->thread_of[i] = side->thread_of[i - 1];
			continue;
		}
		OP_TRY(op_string_pool_add(&side->names, sample->context->thread_name,
					  &thread.name));
		OP_TRY(op_table_number(&side->threads, &thread, &side->thread_of[i], NULL));
	}
	return NULL;
}

static void pack_threads(const struct side *side, struct op_buffer *numbers)
{
	op_buffer_append_varint(numbers, side->threads.count);
	op_table_for_each(const struct thread, thread, &side->threads) {
		OP_AUTO_BUFFER struct op_buffer name = { 0 };

		op_text_append_escaped(&name, op_string_pool_text(&side->names, thread->name));
		op_buffer_append_varint(numbers, thread->session);
		op_buffer_append_varint(numbers, (uint32_t)(thread->tgid + 1));
		op_buffer_append_varint(numbers, (uint32_t)(thread->tid + 1));
		op_buffer_append_varint(numbers, name.size);
		op_buffer_append(numbers, op_buffer_text(&name), name.size);
		numbers->failed |= name.failed;
	}
}

static int compare_records(const void *left, const void *right)
{
	const struct record *a = left, *b = right;

	return OP_ORDER_BY(OP_COMPARE(a->node, b->node), OP_COMPARE(a->thread, b->thread),
			   OP_COMPARE(a->period, b->period));
}

static struct op_error *pack_records(const struct side *side, size_t column, const uint32_t *nodes,
				     struct op_buffer *numbers)
{
	OP_SCOPED(op_vector_deinit) OP_VECTOR(struct record) records = { 0 };
	const struct pp_model *model = side->model;
	size_t kept = 0;

	for (size_t i = 0; i < model->samples.count; i++) {
		const struct pp_sample *sample = &model->samples.items[i];

		if (sample->column == column && side->ends[i] != PP_ROOT)
			OP_TRY(op_vector_push(
				&records, (struct record){ nodes[side->ends[i]], side->thread_of[i],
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
		op_buffer_append_varint(numbers, record->thread);
	op_vector_for_each(record, &records)
		op_buffer_append_varint(numbers, record->period);
	op_vector_for_each(record, &records)
		op_buffer_append_varint(numbers, record->amount.samples);
	op_vector_for_each(record, &records)
		op_buffer_append_varint(numbers, record->amount.weight);
	return NULL;
}

static struct op_error *pack_side(const struct pp_page *page, size_t index, const uint32_t *nodes,
				  struct op_buffer *numbers)
{
	OP_SCOPED(side_deinit)
	struct side side = { .model = pp_report_side(page->report, index)->model,
			     .ends = page->paths->ends[index],
			     .threads = OP_TABLE_INIT_SET(struct thread) };

	OP_TRY(find_threads(&side));
	pack_threads(&side, numbers);
	for (size_t column = 0; column < page->report->columns; column++)
		OP_TRY(pack_records(&side, column, nodes, numbers));
	return NULL;
}

struct op_error *pp_page_pack_stacks(const struct pp_page *page, struct op_buffer *numbers)
{
	OP_AUTO_FREE uint32_t *nodes = calloc(page->paths->all.count, sizeof(*nodes));

	OP_TRY(nodes ? pp_paths_sort(page->paths, compare_functions) : op_error_no_memory());
	pack_tree(page->paths, nodes, numbers);
	for (size_t side = 0; side < pp_report_sides(page->report); side++)
		OP_TRY(pack_side(page, side, nodes, numbers));
	return NULL;
}
