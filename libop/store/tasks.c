// SPDX-License-Identifier: GPL-2.0-or-later
#include "libop/store/tasks.h"

#include "libop/store/internal.h"

void op_context_set_task(struct op_context *context, struct op_task task)
{
	context->task = task;
	context->has_task =
		task.tgid != context->tgid || task.tid != context->tid || task.cpu != context->cpu;
}

bool op_tasks_exist(const struct op_profile *profile)
{
	op_vector_for_each(context, &profile->contexts)
		if (context->has_task)
			return true;
	return false;
}

struct op_error *op_tasks_find_alike(const struct op_profile *profile, uint32_t **alike)
{
	OP_SCOPED(op_profile_deinit) struct op_profile folded = { 0 };
	OP_SCOPED(op_dictionary_deinit) struct op_dictionary dictionary = { 0 };
	/* By the number of a folded context. */
	OP_AUTO_FREE uint32_t *firsts = calloc(profile->contexts.count + 1, sizeof(*firsts));
	OP_AUTO_FREE uint32_t *found = calloc(profile->contexts.count + 1, sizeof(*found));

	if (!firsts || !found)
		return op_error_no_memory();
	OP_TRY(op_dictionary_init(&dictionary, &folded));
	for (uint32_t i = 0; i < profile->contexts.count; i++) {
		struct op_context context = profile->contexts.items[i];
		size_t known = folded.contexts.count;
		uint32_t number;

		context.has_task = false;
		OP_TRY(op_dictionary_context(&dictionary, context, &number));
		if (number == known)
			firsts[number] = i;
		found[i] = firsts[number];
	}
	*alike = op_steal(found);
	return NULL;
}

void op_tasks_forget(struct op_profile *profile)
{
	op_vector_for_each(context, &profile->contexts)
		context->has_task = false;
}

struct op_error *op_tasks_fold(const uint32_t *alike, op_count_list *counts)
{
	OP_SCOPED(op_table_deinit) struct op_table sums = OP_COUNTS_INIT;

	op_vector_for_each(count, counts) {
		count->context = alike[count->context];
		OP_TRY(op_counts_add(&sums, count));
	}
	op_vector_deinit(counts);
	*counts = op_counts_take_list(&sums);
	return NULL;
}
