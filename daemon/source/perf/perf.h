/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The perf_event source. */
#ifndef OP_DAEMON_SOURCE_PERF_PERF_H
#define OP_DAEMON_SOURCE_PERF_PERF_H

#include <sys/types.h>

#include "daemon/source/source.h"

struct perf_target {
	enum {
		PERF_TARGET_SYSTEM,
		/* Running processes with all their threads and descendants. */
		PERF_TARGET_PROCESSES,
		/* A child that has yet to exec, at which sampling begins by itself. */
		PERF_TARGET_COMMAND,
	} kind;
	/* A command has one. They must outlive the source. */
	const uint32_t *pids;
	size_t pid_count;
	/* Events follow the tasks even where they could be opened on the CPUs. */
	bool per_task;
	/* For the session, or NULL. */
	const char *description;
};

OP_MUST_CHECK struct op_error *
perf_source_open(struct tally *tally, const struct perf_target *target, struct source **source);

/*
 * Call it before the source is stopped, if the target has ended by itself. `cpu_ns` is what wait4()
 * gave for a command, or 0.
 */
void perf_source_target_ended(struct source *source, int64_t cpu_ns);

#endif
