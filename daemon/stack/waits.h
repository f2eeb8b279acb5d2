/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Off-CPU time: counts the time from a thread's blocking until it runs again, under the stack that
 * it left. Where records may be missing, as at the start and after a loss, a wait is unsure. It
 * counts on only once the host has found its thread blocked in the same place.
 */
#ifndef OP_DAEMON_STACK_WAITS_H
#define OP_DAEMON_STACK_WAITS_H

#include "daemon/process/tracker.h"

struct waits {
	/* Its user sets these, and then calls waits_init(). */
	struct tracker *tracker;
	/* Counts a piece of a wait that began at `began_ns`. It can return job_pending(). */
	struct op_error *(*count)(void *state, const struct sample *piece, int64_t began_ns);
	void *state;

	struct op_table by_tid;
	/* The threads that the host is yet to be asked about, and how many it is being asked. */
	OP_VECTOR(uint32_t) to_ask;
	unsigned int asking;
};

void waits_init(struct waits *waits);
/* Forgets the waits that are open. The structure can be used on. */
void waits_deinit(struct waits *waits);

/* False if a record of the thread has come since the host was asked, and has told more. */
bool waits_expect_found(const struct waits *waits, uint32_t tid);

/* Takes a sample with SAMPLE_BEGINS_WAIT or, if `was_found`, with SAMPLE_FOUND_BLOCKED. */
OP_MUST_CHECK struct op_error *waits_begin(struct waits *waits, const struct sample *sample,
					   bool was_found);

/* The thread runs again. It can return job_pending(). */
OP_MUST_CHECK struct op_error *waits_end(struct waits *waits, struct sample_id id);

/* The thread was only preempted, or has exited. */
void waits_cancel(struct waits *waits, uint32_t tid);

/* Records were lost, so every open wait is unsure. */
void waits_mark_unsure(struct waits *waits);

/* Any thread that the tracker knows may have been blocked since before the first record. */
OP_MUST_CHECK struct op_error *waits_suspect_all(struct waits *waits);

/*
 * Counts the open waits up to that time, to which all records have been taken, and lines up the
 * unsure ones for waits_ask(). Returns job_pending() if any wait has had to be left out.
 */
OP_MUST_CHECK struct op_error *waits_count_until(struct waits *waits, int64_t time_ns);

/* Call it often. It asks the host about a few threads at a time, since each answer is a stack. */
OP_MUST_CHECK struct op_error *waits_ask(struct waits *waits);

/* Takes the answer to QUESTION_BLOCKED, and puts its sample into the tracker's sink. */
OP_MUST_CHECK struct op_error *waits_take_answer(struct waits *waits, const struct record *record);

#endif
