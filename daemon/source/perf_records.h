/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Turns perf_event's records into samples and into the account of processes. */
#ifndef OP_DAEMON_SOURCE_PERF_RECORDS_H
#define OP_DAEMON_SOURCE_PERF_RECORDS_H

#include "daemon/attribute/cgroups.h"
#include "daemon/attribute/processes.h"
#include "daemon/source/perf_counters.h"
#include "daemon/source/perf_stacks.h"
#include "daemon/unwind/waits.h"

struct perf_records {
	struct source *source;
	struct perf_counters *counters;
	struct processes *processes;
	struct cgroups cgroups;
	struct perf_stacks stacks;
	struct waits waits;
	uint32_t own_pid;
	/* The wall clock less the monotonic one. */
	int64_t wall_offset_ns;
	/* A ring has said that it lost something. */
	bool saw_loss;
	struct raw_frame frames[MAX_STACK_DEPTH];
};

/* When the ring's next record was written. */
int64_t perf_records_time(const struct perf_ring *ring, const struct perf_event_header *header);

OP_MUST_CHECK struct op_error *perf_records_take(struct perf_records *records,
						 struct perf_ring *ring, const void *record);

/* Accounts for `count` records that the ring of `event`, or OP_NONE for the account, had no room
 * for. */
OP_MUST_CHECK struct op_error *perf_records_lost(struct perf_records *records, uint32_t event,
						 uint64_t count);

#endif
