/* SPDX-License-Identifier: GPL-2.0-or-later */
/* A command that is measured: forked first, and let run once its counters are open. */
#ifndef OP_CLI_LAUNCH_H
#define OP_CLI_LAUNCH_H

#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "libop/base/error.h"

/* The status of a measuring tool's own failure, as env(1) and timeout(1) have it. */
#define CLI_OWN_FAILURE 125

/* All zeros is no command. */
struct cli_launch {
	const char *name;
	/* 0 once it has been waited for. */
	pid_t pid;
	int channel;
	/* As a shell gives it: the exit code, 128 and the signal, or 126 or 127 if it cannot run.
	 */
	int status;
	/* The signal that ended it, or 0. */
	int fatal_signal;
	/*
	 * Once the command has ended: its CPU time, with that of the descendants that it waited
	 * for.
	 */
	int64_t cpu_ns;
};

/* The command will run with `mask` as its blocked signals, and this moment's resource limits. */
OP_MUST_CHECK struct op_error *cli_launch_prepare(struct cli_launch *launch,
						  const char *const *words, const sigset_t *mask);

/* Returns once the command has been executed, or could not be. */
OP_MUST_CHECK struct op_error *cli_launch_release(struct cli_launch *launch);

/* Whether the command has ended, and so has a status. */
bool cli_launch_reap(struct cli_launch *launch, bool wait);

/* A command that was never released ends without running. */
void cli_launch_deinit(struct cli_launch *launch);

#endif
