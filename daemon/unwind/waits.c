// SPDX-License-Identifier: GPL-2.0-or-later
#include "daemon/unwind/waits.h"

#include <string.h>

#include "daemon/attribute/procfs.h"
#include "libop/base/clock.h"

struct wait {
	uint32_t tid;
	/* Its time is how far the wait has been counted. */
	struct actor actor;
	const char *cgroup;
	struct sample sample;
	struct raw_frame *frames;
};

void waits_init(struct waits *waits)
{
	*waits = (struct waits){ .by_tid = OP_TABLE_INIT_KEYED(struct wait, tid) };
}

void waits_deinit(struct waits *waits)
{
	op_table_for_each(struct wait, wait, &waits->by_tid)
		free(wait->frames);
	op_table_deinit(&waits->by_tid);
}

struct op_error *waits_begin(struct waits *waits, struct actor actor, const char *cgroup,
			     const struct raw_frame *frames, const struct sample *sample)
{
	OP_AUTO_FREE struct raw_frame *copy = malloc(sample->depth * sizeof(*copy));
	struct wait *wait = copy ? op_table_insert(&waits->by_tid, &actor.tid, NULL) : NULL;

	if (!wait)
		return op_error_no_memory();
	memcpy(copy, frames, sample->depth * sizeof(*copy));
	free(wait->frames);
	*wait = (struct wait){ actor.tid, actor, cgroup, *sample, op_steal(copy) };
	return NULL;
}

void waits_cancel(struct waits *waits, uint32_t tid)
{
	struct wait *wait = op_table_find(&waits->by_tid, &tid);

	if (!wait)
		return;
	free(wait->frames);
	op_table_remove(&waits->by_tid, wait);
}

static struct op_error *count_until(struct wait *wait, struct processes *processes, int64_t time_ns)
{
	if (time_ns <= wait->actor.time_ns)
		return NULL;
	wait->sample.weight = (uint64_t)(time_ns - wait->actor.time_ns);
	wait->sample.time_ns = wait->actor.time_ns = time_ns;
	return processes_sample(processes, wait->actor, wait->cgroup, wait->frames, &wait->sample);
}

struct op_error *waits_end(struct waits *waits, struct processes *processes, struct actor actor)
{
	struct wait *wait = op_table_find(&waits->by_tid, &actor.tid);

	if (wait)
		OP_TRY(count_until(wait, processes, actor.time_ns));
	waits_cancel(waits, actor.tid);
	return NULL;
}

static void cancel_those_not_blocked(struct waits *waits)
{
	waits->in_doubt = false;
	for (size_t i = waits->by_tid.count; i-- > 0;) {
		const struct wait *wait = op_table_at(&waits->by_tid, i);

		if (!procfs_thread_is_blocked(wait->actor.tgid, wait->tid))
			waits_cancel(waits, wait->tid);
	}
}

struct op_error *waits_settle(struct waits *waits, struct processes *processes, int64_t now_ns,
			      bool forced)
{
	if (!forced && now_ns - waits->settled_ns < OP_NS_PER_SECOND)
		return NULL;
	waits->settled_ns = now_ns;
	if (waits->in_doubt)
		cancel_those_not_blocked(waits);
	op_table_for_each(struct wait, wait, &waits->by_tid)
		OP_TRY(count_until(wait, processes, now_ns));
	return NULL;
}
