// SPDX-License-Identifier: GPL-2.0-or-later
/* Finds the samples whose user stack may have been written over, as unwinder.h describes. */
#include "daemon/stack/unwinder.h"

#include <linux/perf_event.h>

/* An exec is announced only after the parent has been woken, so the kernel's frames must tell. */
static struct op_error *find_exec(struct unwinder *unwinder, const struct record_sample *sample,
				  bool *is_in_exec)
{
	struct unwind_cache *cache = &unwinder->cache;

	OP_TRY(images_kernel(unwinder->images, &unwinder->kernel));
	cache->is_waiting = false;

	const struct kernel_map *map = unwind_cache_kernel(cache, unwinder->kernel);

	for (size_t i = 0; map && i < sample->chain_length; i++)
		*is_in_exec |= kernel_map_is_in_exec(map, sample->chain[i]);
	OP_TRY(op_steal(cache->error));
	return cache->is_waiting ? job_pending() : NULL;
}

struct op_error *drop_released_stack(struct unwinder *unwinder, const struct task *task,
				     struct record_sample *sample)
{
	bool is_released = task->is_exiting;

	if (sample->frames[0].space != FRAME_KERNEL)
		return NULL;
	if (!is_released && task->is_forked)
		OP_TRY(find_exec(unwinder, sample, &is_released));
	if (!is_released)
		return NULL;
	sample->stack_size = 0;
	/* The user side's first entry is from a register, and the others are from the stack. */
	for (size_t i = 0; i + 2 < sample->chain_length; i++)
		if (sample->chain[i] == PERF_CONTEXT_USER)
			sample->chain_length = i + 2;
	return NULL;
}
