/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * The open events of a perf_event recording. Each CPU has a ring for all samples, and another for
 * the sideband records of processes and mappings. So a flood of samples cannot cost a mapping, and
 * what a ring has lost is known to be of one kind.
 *
 * An event that follows tasks starts a full period in each new task, and so misses those that live
 * for less. Where the kernel allows it, events are therefore opened on the CPUs, also for a
 * command.
 */
#ifndef OP_DAEMON_SOURCE_PERF_COUNTERS_H
#define OP_DAEMON_SOURCE_PERF_COUNTERS_H

#include "daemon/source/perf/period.h"
#include "daemon/source/perf/ring.h"
#include "daemon/source/source.h"
#include "daemon/system/procfs.h"
#include "libop/base/table.h"
#include "libop/counters/perf.h"

/* In every sample and, but for the address, at the end of every other record. */
#define PERF_COMMON_FIELDS \
	(PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME)

struct perf_counter {
	uint64_t id;
	int fd;
	enum perf_role role;
	/* Its place in the source's list, or OP_NONE unless it samples. */
	uint32_t event;
	/* OP_NONE once another counter has taken its place. */
	uint32_t cpu;
	/* The thread that it was opened for, or OP_NONE if it counts all tasks on its CPU. */
	uint32_t thread;
	/* Its index among the counters' `attrs`. */
	uint32_t attr;
	/* It only holds the ring of a CPU that has not been online yet. */
	bool is_placeholder;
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

struct perf_sizes {
	/* Of each CPU's rings, by role. */
	size_t rings[PERF_SWITCHES + 1];
	/* Of the user stack with each sample. 0 leaves the registers out too. */
	uint32_t copy;
	/* How long a ring holds out with the largest samples, or 0 if there is no telling. */
	int64_t ring_ns;
};

/* What counters were opened with. Those with the same role, event and encoding share one. */
struct perf_attr {
	/* First, since the broker's grants point to it. */
	union op_perf_attr opened;
	struct perf_attr_key {
		enum perf_role role;
		uint32_t event;
		const struct op_encoding *encoding;
	} key;
};

struct perf_counters {
	/* Of struct perf_counter, by id. */
	struct op_table by_id;
	OP_VECTOR(struct perf_ring) rings;
	int epoll;
	OP_VECTOR(struct perf_attr) attrs;
	struct perf_sizes sizes;

	bool is_cpu_wide;
	/* A thread that was born while the counters were opened may be sampled by two of them. */
	bool may_overlap;
	bool logs_switches;
	/* Descendants that we may not look at. */
	unsigned int closed_processes;
	/* The kernel can tell at any time how many records an event has lost. */
	bool counts_losses;
	bool has_cgroups;
	/* The most frames that the kernel walks. */
	uint32_t stack_limit;

	/* The CPUs at the last check, and for each what tells one time online from the next. */
	struct op_cpu_set online;
	uint64_t cpu_lives[OP_MAX_CPUS];
	int64_t hotplug_check_ns, next_hotplug_check_ns;
	/* Unless 0, a CPU may have run with no sideband event since then. The gap's report clears
	 * it. */
	int64_t missed_since_ns;
	/* When sampling was stopped, or 0. */
	int64_t stopped_ns;
};

/* open.c: opens the source's requested events, disabled, and sets each one's precision. */
OP_MUST_CHECK struct op_error *perf_counters_open(struct perf_counters *counters,
						  struct source *source);
void perf_counters_close(struct perf_counters *counters);

/* Or OP_NONE if no counter has been opened with that key. */
uint32_t perf_counters_find_attr(const struct perf_counters *counters, struct perf_attr_key key);

/* Or NULL. */
struct perf_ring *perf_counters_find_ring(const struct perf_counters *counters, enum perf_role role,
					  uint32_t cpu);

/* Puts `fd`, a new event on the same CPU, in the counter's place: enabled and with the old ring. */
OP_MUST_CHECK struct op_error *perf_counters_replace(struct perf_counters *counters, uint64_t id,
						     uint32_t attr, int *fd);

/* A counter that follows a command is not enabled here: the command's exec does that. */
OP_MUST_CHECK struct op_error *perf_counters_enable(const struct perf_counters *counters,
						    enum perf_role role, bool on);
OP_MUST_CHECK struct op_error *perf_counters_disable_all(const struct perf_counters *counters);

/* False if the counter cannot be read. */
bool perf_counter_read(const struct perf_counter *counter, struct perf_reading *reading);

/* What the counter has lost since the last call. Needs `counts_losses`. */
uint64_t perf_counter_take_losses(struct perf_counter *counter);

/* sizes.c: for the source's events, with the rings halved so often for want of locked memory. */
struct perf_sizes perf_sizes_choose(const struct source *source, bool is_cpu_wide, size_t cpus,
				    uint32_t stack_limit, unsigned int halvings);

/* The copy of the stack that the options ask for. */
uint32_t perf_sizes_wanted_copy(const struct source_options *options);

/* hotplug.c: notes which CPUs are online, before their events are opened. */
void perf_hotplug_init(struct perf_counters *counters, const struct op_cpu_set *online);

/* Reopens the events of CPUs that have come online. Call it often, and once after a stop. */
OP_MUST_CHECK struct op_error *perf_hotplug_check(struct perf_counters *counters,
						  const struct source *source);

#endif
