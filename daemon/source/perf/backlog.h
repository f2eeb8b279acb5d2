/* SPDX-License-Identifier: GPL-2.0-or-later */
/* A ring in plain memory, for the samples that have to leave one of the kernel's unread. */
#ifndef OP_DAEMON_SOURCE_PERF_BACKLOG_H
#define OP_DAEMON_SOURCE_PERF_BACKLOG_H

#include "daemon/source/perf/counters.h"

struct perf_backlog {
	/* Its reader has a copy of this, and tells its progress through the control page. */
	struct perf_ring ring;
	uint64_t written;
	bool left_out_copies;
};

/* `size` is a power of two, and only address space until it is used. */
OP_MUST_CHECK struct op_error *perf_backlog_init(struct perf_backlog *backlog, size_t size);
void perf_backlog_deinit(struct perf_backlog *backlog);

/* In bytes. */
uint64_t perf_backlog_length(const struct perf_backlog *backlog);

/*
 * Moves the shared ring's records up to that time, as far as there is room. Other programs' samples
 * go without their copies.
 */
void perf_backlog_take(struct perf_backlog *backlog, struct perf_ring *ring,
		       const struct perf_counters *counters, int64_t until_ns);

/* If it is empty, and its reader idle. */
void perf_backlog_rewind(struct perf_backlog *backlog);

#endif
