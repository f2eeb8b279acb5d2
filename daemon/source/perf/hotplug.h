/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * An event on a CPU dies when that CPU goes offline, and the kernel tells nobody. This notices a
 * CPU that has come online, and has the broker open its events again.
 */
#ifndef OP_DAEMON_SOURCE_PERF_HOTPLUG_H
#define OP_DAEMON_SOURCE_PERF_HOTPLUG_H

#include "daemon/source/perf/counters.h"

struct perf_hotplug {
	struct source *source;
	struct perf_counters *counters;
	/* For each CPU, what tells one time online from the next, or 0. */
	OP_VECTOR(uint64_t) lives;
	int64_t checked_ns;
	bool is_stopped;
	/* A CPU has run with no sideband event. The caller clears this. */
	bool missed_records;
};

/* Before the events are opened. `hotplug` starts out zeroed. */
OP_MUST_CHECK struct op_error *perf_hotplug_init(struct perf_hotplug *hotplug,
						 struct source *source,
						 struct perf_counters *counters);
void perf_hotplug_deinit(struct perf_hotplug *hotplug);

/* Call it often while sampling, since it works only now and then, and once with `is_stopped`. */
OP_MUST_CHECK struct op_error *perf_hotplug_check(struct perf_hotplug *hotplug);

#endif
