/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Names the code that running processes generate. Jobs find and parse the runtimes' files. While
 * one does, that process's samples have to wait.
 *
 * All processes share one amount of memory, of which each may hold as much as is left free. One
 * that holds more gives up some of its names, and reads them again if their code is sampled.
 */
#ifndef OP_DAEMON_RUNTIME_JITS_H
#define OP_DAEMON_RUNTIME_JITS_H

#include "daemon/process/host.h"
#include "daemon/process/sample.h"
#include "daemon/source/record.h"
#include "daemon/system/jobs.h"
#include "libop/base/table.h"

struct jits {
	/* Its user sets these, and then calls jits_init(). */
	/* NULL in a replay, where RECORD_CODE tells what the files said. */
	struct jobs *jobs;
	/* Optional. In a replay, it may have perf maps instead. */
	struct host *host;
	/* For notes, and for a RECORD_CODE for each range that is read. */
	struct record_sink sink;
	/* One reading's RECORD_CODEs end after this many bytes. 0 if none are wanted. */
	size_t most_code_bytes;
	/* Gets the sink's state, and a location with its new name. An empty name withdraws one. */
	struct op_error *(*rename)(void *state, struct location location);

	size_t most_bytes;
	atomic_size_t bytes;
	struct op_table by_process;
	int64_t swept_ns;
	/* In a replay, a process that was born before this time may have had its code forgotten. */
	int64_t forgotten_ns;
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

/* Call it often, between samples. With too many processes, it lets go of those that are idle. */
OP_MUST_CHECK struct op_error *jits_sweep(struct jits *jits, int64_t time_ns);

/* Returns job_pending() until every process's file has been looked for and read since that time. */
OP_MUST_CHECK struct op_error *jits_read_all(struct jits *jits, int64_t time_ns);

#endif
