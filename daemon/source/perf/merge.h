/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Takes the records of all rings in the order of their times. */
#ifndef OP_DAEMON_SOURCE_PERF_MERGE_H
#define OP_DAEMON_SOURCE_PERF_MERGE_H

#include "daemon/source/perf/records.h"
#include "daemon/source/perf/relay.h"

/* All zeros is a valid start. */
struct perf_merge {
	/* The rings that have a record due, as a heap. */
	OP_VECTOR(struct perf_due) due;
	uint64_t scratch[LARGEST_PERF_RECORD / sizeof(uint64_t)];
};

void perf_merge_deinit(struct perf_merge *merge);

/*
 * Up to a time that was read before the call. No record needs holding back for longer: the kernel
 * has published a fork or a mapping before any thread can run in it. `relay` may be NULL.
 */
OP_MUST_CHECK struct op_error *perf_merge_until(struct perf_merge *merge,
						struct perf_records *records,
						struct perf_relay *relay, int64_t until_ns);

#endif
