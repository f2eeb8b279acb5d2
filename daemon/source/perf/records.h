/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Turns perf_event's records into samples and into the account of processes. */
#ifndef OP_DAEMON_SOURCE_PERF_RECORDS_H
#define OP_DAEMON_SOURCE_PERF_RECORDS_H

#include "daemon/process/cgroups.h"
#include "daemon/process/family.h"
#include "daemon/source/perf/counters.h"
#include "daemon/source/perf/multiplex.h"
#include "daemon/source/perf/overlap.h"
#include "daemon/source/perf/stacks.h"
#include "daemon/source/perf/unsampled.h"
#include "daemon/stack/waits.h"

struct perf_records {
	struct source *source;
	struct perf_counters *counters;
	struct processes *processes;
	struct family family;
	struct perf_overlap overlap;
	struct perf_multiplex multiplex;
	struct perf_unsampled unsampled;
	struct cgroups cgroups;
	struct perf_stacks stacks;
	struct waits waits;
	uint32_t own_pid;
	/* That of the latest sample. */
	uint64_t cgroup_id;
	/* Whether a process has been forked, and whether there has been an exec since. */
	bool saw_child;
	bool saw_other_program;
	/* The wall clock less the monotonic one. */
	int64_t wall_offset_ns;
	/* A ring has said that it lost something. */
	bool saw_loss;
	struct raw_frame frames[MAX_STACK_DEPTH];
	/* Any record but a sample, once it has left its ring. */
	uint64_t kept[LARGEST_PERF_RECORD / sizeof(uint64_t)];
};

#define PERF_QUEUE_LENGTH 32

/* A record that is to be taken soon. */
struct perf_queued {
	struct perf_ring *ring;
	uint64_t position;
	struct perf_event_header header;
};

/* The ring as it will be when that is its next record. */
static inline struct perf_ring perf_queued_view(const struct perf_queued *record)
{
	struct perf_ring view = *record->ring;

	view.tail = record->position;
	return view;
}

/* Takes and consumes its ring's next record, unless another reader consumes it first. */
OP_MUST_CHECK struct op_error *perf_records_take(struct perf_records *records,
						 const struct perf_queued *queued,
						 const void *record);

/* Accounts for `count` records that the ring of `event`, or OP_NONE for the account, had no room
 * for. */
OP_MUST_CHECK struct op_error *perf_records_lost(struct perf_records *records, uint32_t event,
						 uint64_t count);

/* Sideband records are missing from here until now. */
void perf_records_doubt(struct perf_records *records);

#endif
