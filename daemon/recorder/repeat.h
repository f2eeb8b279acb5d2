/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * operf --repeat. A recorder gives up its privilege for good, and the next command must have it, so
 * each run is a process of its own.
 */
#ifndef OP_DAEMON_RECORDER_REPEAT_H
#define OP_DAEMON_RECORDER_REPEAT_H

#include "daemon/commit/session.h"

/* What the runs share. */
struct repetition {
	/* The run that is under way, from 1, and how many are wanted. */
	uint64_t run, runs;
	/* Each run adds its own totals, and says whether another is to follow. */
	struct session_totals totals;
	bool goes_on;
};

/*
 * Returns in a new process for each run, with `*repetition` set. The original process passes
 * signals on, and returns after the last run with NULL there and that run's exit status.
 */
OP_MUST_CHECK struct op_error *repeat_fork_runs(uint64_t runs, struct repetition **repetition,
						int *status);

#endif
