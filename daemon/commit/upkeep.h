/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Holds the current session to --max-size and --keep, and tells the log what that has cost. */
#ifndef OP_DAEMON_COMMIT_UPKEEP_H
#define OP_DAEMON_COMMIT_UPKEEP_H

#include "daemon/recorder/settings.h"

/* All zeros is a valid start. */
struct upkeep {
	/* What is yet to be told, as in struct op_trim. */
	struct op_dropped untold[2];
	int64_t told_ns;
	bool is_failing;
};

/* After a commit. True if the store has given everything new numbers. */
bool upkeep_run(struct upkeep *upkeep, struct op_store *store, const struct settings *settings);

/* Tells the rest, at the end of a run. */
void upkeep_flush(struct upkeep *upkeep);

#endif
