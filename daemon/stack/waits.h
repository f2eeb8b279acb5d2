/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Counts the time from a thread's blocking until it runs again, under the stack that it left. */
#ifndef OP_DAEMON_STACK_WAITS_H
#define OP_DAEMON_STACK_WAITS_H

#include "daemon/process/processes.h"

struct waits {
	struct op_table by_tid;
	/* Calls waits_found() if the thread of a doubted wait is blocked now. Or NULL. */
	struct op_error *(*look_again)(struct waits *waits, struct actor actor);
};

void waits_init(struct waits *waits);
/* Forgets the waits that are open, and can be used on. */
void waits_deinit(struct waits *waits);

/* The thread is leaving its CPU, with this sample. */
OP_MUST_CHECK struct op_error *waits_begin(struct waits *waits, struct actor actor,
					   const char *cgroup, const struct raw_frame *frames,
					   const struct sample *sample);

/* It was only preempted, or it runs and we have missed since when. */
void waits_cancel(struct waits *waits, uint32_t tid);

OP_MUST_CHECK struct op_error *waits_end(struct waits *waits, struct processes *processes,
					 struct actor actor);

/* Records were lost. An open wait counts on only once its thread is found in the same place. */
void waits_doubt(struct waits *waits);

/* The thread is blocked, with these user frames, since a time that no record has told of. */
OP_MUST_CHECK struct op_error *waits_found(struct waits *waits, struct actor actor,
					   const struct raw_frame *frames,
					   const struct sample *sample);

/* Counts the open waits up to that time, to which all records have been taken. */
OP_MUST_CHECK struct op_error *waits_settle(struct waits *waits, struct processes *processes,
					    int64_t time_ns);

#endif
