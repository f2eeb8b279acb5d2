/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Without privilege, events can only follow tasks, and each new task starts a full period. What a
 * task does after its last sample is never sampled, and for a short task that is all of it. The
 * kernel may be closed to us too. This yields samples with FRAME_UNSAMPLED for that work.
 *
 * How much work there is comes from the totals. Whose it is comes from the times at which tasks
 * were switched in and out. The kernel can also write each task's count as the task exits, but it
 * does that into the rings of other CPUs, which allow only one writer.
 */
#ifndef OP_DAEMON_SOURCE_PERF_UNSAMPLED_H
#define OP_DAEMON_SOURCE_PERF_UNSAMPLED_H

#include "daemon/source/perf/multiplex.h"

struct perf_unsampled_event {
	bool applies;
	/* In the event's own unit: all that has happened, and what is in the profile. */
	uint64_t total;
	uint64_t counted;
};

/* All zeros counts nothing. */
struct perf_unsampled {
	const struct source *source;
	struct perf_multiplex *multiplex;
	/* One for each of the source's events. */
	OP_VECTOR(struct perf_unsampled_event) events;
	/* By CPU: the task that is on it and how far its time has been added up, or tid 0. */
	OP_VECTOR(struct sample_id) running;
	/* By thread and event: the time on a CPU that no sample has stood for. */
	struct op_table shortfalls;
	int64_t settled_ns;
	/* That of the latest sample. */
	uint64_t cgroup_id;
	/* Whether a process has been forked, and whether there has been an exec since. */
	bool saw_child;
	bool saw_other_program;
};

bool perf_unsampled_applies(const struct op_event *event);

OP_MUST_CHECK struct op_error *perf_unsampled_init(struct perf_unsampled *unsampled,
						   const struct source *source,
						   struct perf_multiplex *multiplex);
void perf_unsampled_deinit(struct perf_unsampled *unsampled);

/* Follows a record from the rings of that CPU. A sample's weight must not be scaled yet. */
OP_MUST_CHECK struct op_error *perf_unsampled_follow(struct perf_unsampled *unsampled, uint32_t cpu,
						     const struct record *record);

/*
 * Returns whether it is time to settle. Call it before taking a batch of records, so that no sample
 * that the totals include is still to come after the batch.
 */
bool perf_unsampled_read_totals(struct perf_unsampled *unsampled,
				const struct perf_counters *counters, bool is_final);

/* Yields what the samples up to that time have missed. */
OP_MUST_CHECK struct op_error *perf_unsampled_settle(struct perf_unsampled *unsampled,
						     struct perf_counters *counters,
						     int64_t time_ns);

/*
 * Yields what timed events lack of `cpu_ns`, the CPU time of the whole command. A task's events end
 * before it has freed its memory, so only its parent learns of that time.
 */
OP_MUST_CHECK struct op_error *perf_unsampled_fill_up(struct perf_unsampled *unsampled,
						      int64_t time_ns, int64_t cpu_ns);

#endif
