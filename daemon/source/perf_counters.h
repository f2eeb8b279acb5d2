/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * The open events of a perf_event recording. Each CPU has two rings: one for all samples, and one
 * for the account of processes and mappings. So a flood of samples cannot cost a mapping, and what
 * a ring has lost is known to be of one kind.
 */
#ifndef OP_DAEMON_SOURCE_PERF_COUNTERS_H
#define OP_DAEMON_SOURCE_PERF_COUNTERS_H

#include "daemon/source/perf_ring.h"
#include "daemon/source/perf_sizes.h"

/* In every sample and, but for the address, at the end of every other record. */
#define PERF_COMMON_FIELDS \
	(PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME)

/* A sample's header and those fields. */
#define PERF_COMMON_SIZE 40
#define PERF_TGID_OFFSET 24

struct perf_counter {
	uint64_t id;
	int fd;
	/* Its place in the source's list, or OP_NONE for the account of processes. */
	uint32_t event;
	/* OP_NONE once another has taken its place. */
	uint32_t cpu;
	bool gives_period;
	uint64_t reported_lost;
};

struct perf_counters {
	/* Of struct perf_counter, by id. */
	struct op_table by_id;
	OP_VECTOR(struct perf_ring) rings;
	/* The first of them hold the account of processes. */
	size_t account_rings;
	int epoll;
	/* The kernel can tell at any time how many records an event has lost. */
	bool counts_losses;
	/* Each sample ends with the id of its cgroup. */
	bool has_cgroups;
	/* The most frames that the kernel walks. */
	uint32_t stack_limit;
	struct perf_sizes sizes;
};

/* Opens the source's requested events, disabled, and sets each one's precision. */
OP_MUST_CHECK struct op_error *perf_counters_open(struct perf_counters *counters,
						  struct source *source,
						  const struct perf_target *target);
void perf_counters_close(struct perf_counters *counters);

/* Replaces the system-wide events of a CPU that has been offline, enabled and with the old rings.
 */
OP_MUST_CHECK struct op_error *perf_counters_revive(struct perf_counters *counters, uint32_t cpu);

enum perf_counter_kind {
	PERF_ACCOUNT,
	PERF_SAMPLING
};

OP_MUST_CHECK struct op_error *perf_counters_enable(const struct perf_counters *counters,
						    enum perf_counter_kind kind, bool on);

/* What the counter has lost since the last call. Needs `counts_losses`. */
uint64_t perf_counter_take_losses(struct perf_counter *counter);

#endif
