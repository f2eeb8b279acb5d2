/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * The open events of a perf_event recording. Each CPU has a ring for all samples, and another for
 * the sideband records of processes and mappings. So a flood of samples cannot cost a mapping, and
 * what a ring has lost is known to be of one kind.
 *
 * An event that follows tasks starts a full period in each new one, and so misses those that live
 * for less. Where the kernel allows it, events are therefore opened on the CPUs, also for a
 * command.
 */
#ifndef OP_DAEMON_SOURCE_PERF_COUNTERS_H
#define OP_DAEMON_SOURCE_PERF_COUNTERS_H

#include "daemon/source/perf/members.h"
#include "daemon/source/perf/period.h"
#include "daemon/source/perf/ring.h"
#include "daemon/source/perf/sizes.h"

/* In every sample and, but for the address, at the end of every other record. */
#define PERF_COMMON_FIELDS \
	(PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME)

/* A sample's header and those fields. */
#define PERF_COMMON_SIZE 40
#define PERF_TGID_OFFSET 24

enum perf_counter_kind {
	PERF_SAMPLING,
	PERF_ACCOUNT,
	/* When tasks go on and off their CPUs, where that is needed to place unsampled work. */
	PERF_SWITCHES,
};

struct perf_counter {
	uint64_t id;
	int fd;
	enum perf_counter_kind kind;
	/* Its place in the source's list, or OP_NONE unless it samples. */
	uint32_t event;
	/* OP_NONE once another has taken its place. */
	uint32_t cpu;
	/* The one that it was opened for, or OP_NONE if it counts all on its CPU. */
	uint32_t thread;
	/* It only holds the ring of a CPU that has not been online yet. */
	bool is_placeholder;
	bool gives_period;
	struct perf_period period;
	uint64_t reported_lost;
};

/* Over the thread and all that inherited the counter from it. */
struct perf_reading {
	uint64_t value;
	uint64_t enabled_ns;
	uint64_t running_ns;
	/* Only with `counts_losses`. */
	uint64_t lost;
};

struct perf_counters {
	/* Of struct perf_counter, by id. */
	struct op_table by_id;
	OP_VECTOR(struct perf_ring) rings;
	/* The first of them hold no samples. */
	size_t account_rings;
	int epoll;
	bool is_cpu_wide;
	/* The CPUs' records tell of processes that are not the target's, too. */
	bool sees_strangers;
	/* Some events are inherited from task to task. */
	bool follows_tasks;
	/* A thread that was born while they were opened may be sampled by two. */
	bool may_overlap;
	bool logs_switches;
	/* Descendants that we may not look at. */
	unsigned int closed_processes;
	/* The kernel can tell at any time how many records an event has lost. */
	bool counts_losses;
	/* Each sample ends with the id of its cgroup. */
	bool has_cgroups;
	/* The most frames that the kernel walks. */
	uint32_t stack_limit;
	struct perf_sizes sizes;
	struct perf_members members;
};

/* Opens the source's requested events, disabled, and sets each one's precision. */
OP_MUST_CHECK struct op_error *perf_counters_open(struct perf_counters *counters,
						  struct source *source,
						  const struct perf_target *target);
void perf_counters_close(struct perf_counters *counters);

/* Replaces the system-wide events of a CPU that has been offline, enabled and with the old rings.
 */
OP_MUST_CHECK struct op_error *perf_counters_revive(struct perf_counters *counters, uint32_t cpu);

OP_MUST_CHECK struct op_error *perf_counters_enable(const struct perf_counters *counters,
						    enum perf_counter_kind kind, bool on);

/* Enables those that count on the CPUs. Those that follow a command start with its exec. */
OP_MUST_CHECK struct op_error *perf_counters_await_exec(const struct perf_counters *counters);

/* False if it cannot be read. */
bool perf_counter_read(const struct perf_counter *counter, struct perf_reading *reading);

/* What the counter has lost since the last call. Needs `counts_losses`. */
uint64_t perf_counter_take_losses(struct perf_counter *counter);

#endif
