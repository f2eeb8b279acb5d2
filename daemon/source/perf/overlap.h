/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * A thread that is born while we attach to its process may inherit its creator's counters, and is
 * given its own as well, since nothing tells which it has. Only one of each pair is listened to.
 */
#ifndef OP_DAEMON_SOURCE_PERF_OVERLAP_H
#define OP_DAEMON_SOURCE_PERF_OVERLAP_H

#include "daemon/source/perf/counters.h"

struct perf_overlap {
	struct op_table by_tid;
};

void perf_overlap_init(struct perf_overlap *overlap);
void perf_overlap_deinit(struct perf_overlap *overlap);

/* Whether this is the first counter of its event and CPU that has sampled the thread. */
OP_MUST_CHECK struct op_error *perf_overlap_claim(struct perf_overlap *overlap,
						  const struct perf_counter *counter, uint32_t tid,
						  bool *is_first);

/* The thread has exited. */
void perf_overlap_forget(struct perf_overlap *overlap, uint32_t tid);

#endif
