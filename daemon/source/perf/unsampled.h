/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Without privilege, events can only follow tasks, and each new task starts a full period. What a
 * task does after its last sample is never sampled, and for a short task that is all of it. The
 * kernel may be closed to us too. This counts that work in the row [unsampled] of its application.
 *
 * How much there is comes from the totals. Whose it is comes from the times at which tasks were
 * switched in and out. The kernel can also write each task's count as it exits, but it does that
 * into the rings of other CPUs, which allow only one writer.
 */
#ifndef OP_DAEMON_SOURCE_PERF_UNSAMPLED_H
#define OP_DAEMON_SOURCE_PERF_UNSAMPLED_H

#include "daemon/process/processes.h"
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
	/* One for each of the source's. */
	OP_VECTOR(struct perf_unsampled_event) events;
	/* By CPU: the task that is on it and how far its time has been added up, or tid 0. */
	OP_VECTOR(struct actor) running;
	/* By thread and event: the time on a CPU that no sample has stood for. */
	struct op_table shortfalls;
	int64_t read_ns;
};

/* Where unsampled work is counted. */
struct perf_unsampled_sink {
	struct processes *processes;
	struct perf_multiplex *multiplex;
	/* Or NULL. */
	const char *cgroup;
};

bool perf_unsampled_applies(const struct op_event *event);

OP_MUST_CHECK struct op_error *perf_unsampled_init(struct perf_unsampled *unsampled,
						   const struct source *source);
void perf_unsampled_deinit(struct perf_unsampled *unsampled);

/* The task is on that CPU from now on, or has left it. */
OP_MUST_CHECK struct op_error *perf_unsampled_switch(struct perf_unsampled *unsampled, uint32_t cpu,
						     struct actor actor, bool is_on);

OP_MUST_CHECK struct op_error *perf_unsampled_sample(struct perf_unsampled *unsampled,
						     struct actor actor,
						     const struct sample *sample);

/*
 * Returns whether it is time to settle. Call it before taking a batch of records, so that no sample
 * that the totals include is still to come after the batch.
 */
bool perf_unsampled_read_totals(struct perf_unsampled *unsampled,
				const struct perf_counters *counters, bool is_final);

/* Counts what the samples up to that time have missed. */
OP_MUST_CHECK struct op_error *perf_unsampled_settle(struct perf_unsampled *unsampled,
						     struct perf_counters *counters,
						     const struct perf_unsampled_sink *sink,
						     int64_t time_ns);

/*
 * Gives `actor` what timed events lack of `cpu_ns`. A task's events end before it has freed its
 * memory, so only its parent learns of that time.
 */
OP_MUST_CHECK struct op_error *perf_unsampled_fill_up(struct perf_unsampled *unsampled,
						      const struct perf_unsampled_sink *sink,
						      struct actor actor, int64_t cpu_ns);

#endif
