// SPDX-License-Identifier: GPL-2.0-or-later
/* Gives counters to every thread of running processes and of their descendants. */
#include "daemon/source/perf/counters.h"

#include <errno.h>

/* Each round opens only the threads that were born during the last, so few are ever needed. */
#define MOST_ROUNDS 8

struct attaching {
	struct perf_counters *counters;
	const struct source_target *target;
	procfs_id_visitor *open;
	void *state;
	/* The tids that have been tried. */
	struct op_table tried;
	bool has_thread;
};

static void attaching_deinit(struct attaching *attaching)
{
	op_table_deinit(&attaching->tried);
}

static struct op_error *attach_to_thread(void *state, uint32_t thread)
{
	struct attaching *attaching = state;
	bool is_new;

	if (!op_table_insert(&attaching->tried, &thread, &is_new))
		return op_error_no_memory();
	if (!is_new)
		return NULL;

	struct op_error *error = attaching->open(attaching->state, thread);

	attaching->has_thread |= !error;
	if (!error || error->number != ESRCH)
		return error;
	op_error_destroy(error);
	return NULL;
}

static bool is_named(const struct source_target *target, uint32_t tgid)
{
	for (size_t i = 0; i < target->pid_count; i++)
		if (target->pids[i] == tgid)
			return true;
	return false;
}

static struct op_error *attach_to_process(void *state, uint32_t tgid)
{
	struct attaching *attaching = state;
	struct op_error *error = procfs_each_thread(tgid, attach_to_thread, attaching);

	if (!error || error->kind != OP_ERROR_PERMISSION || is_named(attaching->target, tgid))
		return error;
	op_error_destroy(error);
	attaching->counters->closed_processes++;
	return NULL;
}

/* A thread whose creator had no counters yet has inherited none, so the list is read again. */
struct op_error *perf_attach(struct perf_counters *counters, const struct source_target *target,
			     procfs_id_visitor *open, void *state)
{
	OP_SCOPED(attaching_deinit)
	struct attaching attaching = { counters, target, open, state,
				       .tried = OP_TABLE_INIT_SET(uint32_t) };

	for (int round = 0; round < MOST_ROUNDS; round++) {
		size_t tried = attaching.tried.count;

		OP_TRY(procfs_each_descendant(target->pids, target->pid_count, attach_to_process,
					      &attaching));
		if (attaching.tried.count == tried)
			break;
		counters->may_overlap = round > 0;
	}
	if (!attaching.has_thread)
		return op_error_create(OP_ERROR_NOT_FOUND, "process %u has exited", *target->pids);
	return NULL;
}
