/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The perf_event source. */
#ifndef OP_DAEMON_SOURCE_PERF_H
#define OP_DAEMON_SOURCE_PERF_H

#include <sys/types.h>

#include "daemon/source/source.h"

struct perf_target {
	enum {
		PERF_TARGET_SYSTEM,
		/* A running process with all its threads, and what they start. */
		PERF_TARGET_PROCESS,
		/* A child that has yet to exec, at which sampling begins by itself. */
		PERF_TARGET_COMMAND,
	} kind;
	pid_t pid;
	/* For the session, or NULL. */
	const char *description;
};

OP_MUST_CHECK struct op_error *
perf_source_open(struct tally *tally, const struct perf_target *target, struct source **source);

#endif
