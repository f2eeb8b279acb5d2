/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * The event OFF_CPU. A thread that leaves its CPU is sampled, then a record says whether it was
 * only preempted, and another says when it runs again.
 */
#ifndef OP_DAEMON_SOURCE_PERF_OFF_CPU_H
#define OP_DAEMON_SOURCE_PERF_OFF_CPU_H

#include "daemon/source/perf/records.h"

/* Adds it as the last of the source's events, or says which privilege is missing. */
OP_MUST_CHECK struct op_error *perf_off_cpu_add_event(struct source *source);

/* Begins the waits of the threads that are blocked already, which no record will tell of. */
OP_MUST_CHECK struct op_error *perf_off_cpu_find_sleepers(struct perf_records *records,
							  const struct perf_target *target);

/* For the waits of a struct perf_records. */
OP_MUST_CHECK struct op_error *perf_off_cpu_look_again(struct waits *waits, struct actor actor);

/* Its place in the source's list, or OP_NONE. */
static inline uint32_t perf_off_cpu_event(const struct source *source)
{
	return source->settings->off_cpu ? (uint32_t)source->requested.count - 1 : OP_NONE;
}

#endif
