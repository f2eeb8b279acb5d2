// SPDX-License-Identifier: GPL-2.0-or-later
#include "daemon/commit/task_budget.h"

#include "libop/store/tasks.h"

#define MOST_CREDIT 4096
#define CREDIT_PER_SLICE 1
/* So many threads a slice need no credit, if each has enough samples to be worth asking about. */
#define BUSY_PER_SLICE 64
#define BUSY_SAMPLES 10

/* A `tid` of OP_NONE is the process itself. A process that reuses an id is another. */
struct thread_key {
	uint32_t tgid;
	uint32_t tid;
	uint32_t birth;
};

struct candidate {
	struct thread_key key;
	uint64_t samples;
};

void task_budget_deinit(struct task_budget *budget)
{
	op_table_deinit(&budget->admitted);
}

static bool is_admitted(const struct task_budget *budget, struct thread_key key)
{
	return op_table_find(&budget->admitted, &key);
}

static int compare_candidates(const void *left, const void *right)
{
	const struct candidate *a = left, *b = right;

	return OP_ORDER_BY(OP_COMPARE(b->samples, a->samples), OP_COMPARE(a->key.tgid, b->key.tgid),
			   OP_COMPARE(a->key.tid, b->key.tid));
}

static struct op_error *find_candidates(const struct task_budget *budget, const struct slice *slice,
					struct op_table *candidates)
{
	OP_AUTO_FREE uint64_t *samples = calloc(slice->contexts.count + 1, sizeof(*samples));

	if (!samples)
		return op_error_no_memory();
	slice_for_each_count(count, slice)
		samples[count->context] += count->samples;
	for (size_t i = 0; i < slice->contexts.count; i++) {
		const struct slice_context *context = op_table_at(&slice->contexts, i);
		struct thread_key key = { context->task.tgid, context->task.tid, context->birth };

		if ((context->separation & OP_SEPARATE_THREAD) || is_admitted(budget, key))
			continue;

		struct candidate *candidate = op_table_insert(candidates, &key, NULL);

		if (!candidate)
			return op_error_no_memory();
		candidate->samples += samples[i];
	}
	return NULL;
}

struct op_error *task_budget_admit(struct task_budget *budget, const struct slice *slice,
				   uint64_t store_serial)
{
	OP_SCOPED(op_table_deinit)
	struct op_table candidates = OP_TABLE_INIT_KEYED(struct candidate, key);
	OP_SCOPED(op_vector_deinit) OP_VECTOR(struct candidate) busiest = { 0 };

	if (budget->store_serial != store_serial) {
		task_budget_deinit(budget);
		*budget = (struct task_budget){ OP_TABLE_INIT_SET(struct thread_key), MOST_CREDIT,
						store_serial };
	}
	budget->credit = OP_MIN(budget->credit + CREDIT_PER_SLICE, MOST_CREDIT);
	OP_TRY(find_candidates(budget, slice, &candidates));
	op_table_for_each(struct candidate, candidate, &candidates)
		OP_TRY(op_vector_push(&busiest, *candidate));
	op_vector_sort(&busiest, compare_candidates);
	for (size_t i = 0; i < busiest.count; i++) {
		struct thread_key thread = busiest.items[i].key;
		struct thread_key process = { thread.tgid, OP_NONE, thread.birth };

		if (i >= BUSY_PER_SLICE || busiest.items[i].samples < BUSY_SAMPLES) {
			if (!budget->credit)
				break;
			budget->credit--;
		}
		if (!op_table_insert(&budget->admitted, &thread, NULL) ||
		    !op_table_insert(&budget->admitted, &process, NULL))
			return op_error_no_memory();
	}
	return NULL;
}

void task_budget_set_ids(const struct task_budget *budget, const struct slice_context *context,
			 struct op_context *stored)
{
	struct op_task task = context->task;
	bool by_thread = context->separation & OP_SEPARATE_THREAD;

	stored->tgid = by_thread ? task.tgid : OP_NONE;
	stored->tid = by_thread ? task.tid : OP_NONE;
	stored->cpu = context->separation & OP_SEPARATE_CPU ? task.cpu : OP_NONE;
	if (!by_thread &&
	    !is_admitted(budget, (struct thread_key){ task.tgid, task.tid, context->birth })) {
		task.tid = OP_NONE;
		if (!is_admitted(budget, (struct thread_key){ task.tgid, OP_NONE, context->birth }))
			task.tgid = OP_NONE;
	}
	op_context_set_task(stored, task);
}
