/* SPDX-License-Identifier: GPL-2.0-or-later */
/* What operf was asked for, and how far it has come. */
#ifndef OP_DAEMON_CMD_OPERF_H
#define OP_DAEMON_CMD_OPERF_H

#include "cli/launch.h"
#include "cli/options.h"
#include "daemon/recorder/repeat.h"
#include "daemon/recorder/selection.h"
#include "daemon/recorder/settings.h"

struct invocation {
	struct cli_options options;
	struct settings settings;
	struct selection selection;
	/* The profiling ends with the processes of --pid. */
	bool follows_pids;
	bool system_wide;
	bool per_task;
	/* NULL for the current session. */
	const char *session;
	bool append;
	/* Each is 0 unless given. */
	int64_t duration_ns;
	uint64_t runs;
	/* NULL for a single run. */
	struct repetition *repetition;
	/* Readable once the duration is over, or -1. */
	int timer;
	bool is_time_up;
	bool can_run_again;

	const char *const *words;
	struct cli_launch command;
	uint32_t command_pid;
	bool cannot_run;
	bool was_signalled;
};

/* operf_options.c. `*is_answered` is set if the command line only asked for help or the version. */
OP_MUST_CHECK struct op_error *operf_parse(struct invocation *invocation, int argc, char **argv,
					   bool *is_answered);

#endif
