/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * A system-wide event dies when its CPU goes offline, and the kernel tells nobody. This notices a
 * CPU that has come back, and opens its events again. All zeros has not looked at any CPU yet.
 */
#ifndef OP_DAEMON_SOURCE_PERF_HOTPLUG_H
#define OP_DAEMON_SOURCE_PERF_HOTPLUG_H

#include "daemon/source/perf/records.h"
#include "daemon/source/perf/relay.h"

struct perf_hotplug {
	/* For each CPU, what tells one time online from the next, or 0. */
	OP_VECTOR(uint64_t) lives;
	int64_t checked_ns;
	/* A CPU has run with no sideband event. The caller clears it. */
	bool missed_records;
};

/* Before the events are opened. */
OP_MUST_CHECK struct op_error *perf_hotplug_init(struct perf_hotplug *hotplug);
void perf_hotplug_deinit(struct perf_hotplug *hotplug);

/* Call it often while sampling, with the rings just read: it works now and then. */
OP_MUST_CHECK struct op_error *perf_hotplug_check(struct perf_hotplug *hotplug,
						  struct perf_records *records,
						  struct perf_counters *counters,
						  struct perf_relay *relay, bool is_last);

#endif
