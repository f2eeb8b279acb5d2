/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Reads the rings, and turns perf_event's records into ours in the order of their times. */
#ifndef OP_DAEMON_SOURCE_PERF_RECORDS_H
#define OP_DAEMON_SOURCE_PERF_RECORDS_H

#include "daemon/source/perf/convert.h"
#include "daemon/source/perf/unsampled.h"

/* A ring and its next record. */
struct perf_head {
	struct perf_ring *ring;
	/* Or NULL, if the record is damaged or its counter unknown. */
	struct perf_counter *counter;
	struct op_perf_record record;
};

/*
 * A thread that is born while we attach to its process may inherit its creator's counters, and is
 * given its own as well, since nothing tells which it has. Only the first counter of an event and
 * a CPU that samples the thread is listened to.
 */
struct perf_claim {
	struct perf_claim_key {
		uint32_t tid, event, cpu;
	} key;
	uint64_t counter_id;
};

/* Starts out zeroed, but for the first three. */
struct perf_records {
	struct source *source;
	struct perf_counters *counters;
	struct op_table claims;
	struct perf_multiplex multiplex;
	struct perf_unsampled unsampled;
	uint32_t own_pid;
	/* The wall clock less the monotonic one. */
	int64_t wall_offset_ns;
	/* A ring has said that it lost something. The caller clears this. */
	bool saw_loss;

	/* One for each ring, and a heap of those that have a record due. */
	OP_VECTOR(struct perf_head) heads;
	OP_VECTOR(struct perf_head *) due;
	struct perf_stack_room room;
};

void perf_records_deinit(struct perf_records *records);

/*
 * merge.c: yields all records up to a time that was read before the call. No record needs holding
 * back for longer: the kernel has published a fork or a mapping before any thread can run in it.
 * With `may_pause`, it behaves as READ_UNTIL_BACKLOG says.
 */
OP_MUST_CHECK struct op_error *perf_records_take_until(struct perf_records *records,
						       int64_t until_ns, bool may_pause);

/*
 * merge.c: the earliest time from which sideband records are missing, or INT64_MAX. Each gap is
 * told of once. All records up to `taken_ns` have been taken. The kernel's own word of a loss comes
 * only with the ring's next record, which is too late for the samples in between.
 */
int64_t perf_records_find_gap(struct perf_records *records, int64_t taken_ns);

/* Yields one record of a ring. */
OP_MUST_CHECK struct op_error *perf_records_put(struct perf_records *records,
						const struct perf_head *head);

/* Yields the loss of samples that a full ring had no room for. `event` may be OP_NONE. */
OP_MUST_CHECK struct op_error *perf_records_put_overflow(struct perf_records *records,
							 int64_t time_ns, uint32_t event,
							 uint64_t count);

/* Yields a RECORD_GAP: sideband records are missing from that time until now. */
OP_MUST_CHECK struct op_error *perf_records_put_gap(struct perf_records *records, int64_t time_ns,
						    bool was_ring_full);

#endif
