// SPDX-License-Identifier: GPL-2.0-or-later
#include "daemon/source/perf/overlap.h"

struct claim {
	uint32_t event;
	uint32_t cpu;
	uint64_t id;
};

struct thread_claims {
	uint32_t tid;
	OP_VECTOR(struct claim) claims;
};

void perf_overlap_init(struct perf_overlap *overlap)
{
	overlap->by_tid = OP_TABLE_INIT_KEYED(struct thread_claims, tid);
}

void perf_overlap_deinit(struct perf_overlap *overlap)
{
	op_table_for_each(struct thread_claims, thread, &overlap->by_tid)
		op_vector_deinit(&thread->claims);
	op_table_deinit(&overlap->by_tid);
}

struct op_error *perf_overlap_claim(struct perf_overlap *overlap,
				    const struct perf_counter *counter, uint32_t tid,
				    bool *is_first)
{
	struct thread_claims *thread = op_table_insert(&overlap->by_tid, &tid, NULL);

	if (!thread)
		return op_error_no_memory();
	op_vector_for_each(claim, &thread->claims) {
		if (claim->event == counter->event && claim->cpu == counter->cpu) {
			*is_first = claim->id == counter->id;
			return NULL;
		}
	}
	*is_first = true;
	return op_vector_push(&thread->claims,
			      (struct claim){ counter->event, counter->cpu, counter->id });
}

void perf_overlap_forget(struct perf_overlap *overlap, uint32_t tid)
{
	struct thread_claims *thread = op_table_find(&overlap->by_tid, &tid);

	if (!thread)
		return;
	op_vector_deinit(&thread->claims);
	op_table_remove(&overlap->by_tid, thread);
}
