/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Names the code that running processes generate. An address gets a new generation, and so a new
 * frame, whenever its code may have changed. A frame is named from what the runtime has written up
 * to the sample's time, and named again if what it writes later shows otherwise.
 *
 * Jobs find and parse the runtimes' files. While one does, that process's samples have to wait.
 */
#ifndef OP_DAEMON_RUNTIME_JITS_H
#define OP_DAEMON_RUNTIME_JITS_H

#include "daemon/process/sample.h"
#include "daemon/source/record.h"
#include "daemon/system/jobs.h"
#include "libop/base/table.h"

struct jits {
	/* Its user sets these, and then calls jits_init(). */
	/* NULL in a replay, where RECORD_CODE tells what the files said. */
	struct jobs *jobs;
	/* For notes and, with `yields_code`, a RECORD_CODE for all that is read. */
	struct record_sink sink;
	bool yields_code;
	/* Gets the sink's state, and a location with its new name. An empty name withdraws one. */
	struct op_error *(*rename)(void *state, struct location location);

	struct op_table by_process;
};

void jits_init(struct jits *jits);
void jits_deinit(struct jits *jits);

/*
 * Moves each frame in plain anonymous memory to the generation that it had at that time, and gives
 * it its name. It can return job_pending().
 */
OP_MUST_CHECK struct op_error *jits_place(struct jits *jits, int64_t time_ns,
					  struct location *frames, size_t depth);

OP_MUST_CHECK struct op_error *jits_take_code(struct jits *jits, const struct record *record);

/* Call it often. It reads on in the files whose turn it is, and lets go of ended processes. */
OP_MUST_CHECK struct op_error *jits_follow(struct jits *jits);

/* Returns job_pending() until every process's file has been looked for and read since that time. */
OP_MUST_CHECK struct op_error *jits_read_all(struct jits *jits, int64_t time_ns);

#endif
