// SPDX-License-Identifier: GPL-2.0-or-later
#include "daemon/stack/waits.h"

#include <string.h>

#include "libop/base/clock.h"

struct wait {
	uint32_t tid;
	/* Its time is how far the wait has been counted. */
	struct actor actor;
	const char *cgroup;
	struct sample sample;
	struct raw_frame *frames;
	/* Its thread's waking may have been lost. */
	bool in_doubt;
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
	*wait = (struct wait){ actor.tid, actor, cgroup, *sample, op_steal(copy), false };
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

	if (wait && !wait->in_doubt)
		OP_TRY(count_until(wait, processes, actor.time_ns));
	waits_cancel(waits, actor.tid);
	return NULL;
}

void waits_doubt(struct waits *waits)
{
	op_table_for_each(struct wait, wait, &waits->by_tid)
		wait->in_doubt = true;
}

static bool has_user_frames(const struct wait *wait, const struct raw_frame *frames, size_t depth)
{
	size_t first = 0;

	while (first < wait->sample.depth && wait->frames[first].where != IN_USER_SPACE)
		first++;
	if (wait->sample.depth - first != depth)
		return false;
	for (size_t i = 0; i < depth; i++)
		if (wait->frames[first + i].address != frames[i].address)
			return false;
	return true;
}

struct op_error *waits_found(struct waits *waits, struct actor actor,
			     const struct raw_frame *frames, const struct sample *sample)
{
	struct wait *wait = op_table_find(&waits->by_tid, &actor.tid);

	if (!wait || !has_user_frames(wait, frames, sample->depth))
		return waits_begin(waits, actor, wait ? wait->cgroup : NULL, frames, sample);
	wait->in_doubt = false;
	return NULL;
}

struct op_error *waits_settle(struct waits *waits, struct processes *processes, int64_t time_ns)
{
	for (size_t i = waits->by_tid.count; i-- > 0;) {
		struct wait *wait = op_table_at(&waits->by_tid, i);

		if (wait->in_doubt && waits->look_again)
			OP_TRY(waits->look_again(waits, wait->actor));
		wait = op_table_at(&waits->by_tid, i);
		if (wait->in_doubt)
			waits_cancel(waits, wait->tid);
		else
			OP_TRY(count_until(wait, processes, time_ns));
	}
	return NULL;
}
