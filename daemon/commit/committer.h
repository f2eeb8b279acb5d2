/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * The thread that does the session's slow work, so that a large image or a busy disk never keeps
 * the kernel's buffers from being read. After committer_wait(), and until more is handed over, the
 * caller may use the session itself.
 */
#ifndef OP_DAEMON_COMMIT_COMMITTER_H
#define OP_DAEMON_COMMIT_COMMITTER_H

#include "daemon/commit/session.h"

struct committer;

OP_MUST_CHECK struct op_error *committer_create(struct session *session,
						struct committer **committer);
/* Until then, what it is given only waits. */
OP_MUST_CHECK struct op_error *committer_start(struct committer *committer);
/* Once started, it finishes what it was given first. */
void committer_destroy(struct committer *committer);

struct run_plan {
	struct op_run run;
	const struct op_stored_event *events;
	size_t event_count;
};

/* `run` must last until the second has returned. If that fails, what came after is dropped. */
OP_MUST_CHECK struct op_error *committer_begin_run(struct committer *committer,
						   const struct run_plan *run);
OP_MUST_CHECK struct op_error *committer_await_run(struct committer *committer);
/* Whether that would return at once, as was seen before the kernel's buffers need reading again. */
bool committer_await_run_briefly(struct committer *committer);

OP_MUST_CHECK struct op_error *committer_prepare(struct committer *committer, struct image *image);

/* Takes over the slice, even on failure. */
OP_MUST_CHECK struct op_error *committer_submit(struct committer *committer, struct slice *slice);

/* The slices that are not committed yet. */
unsigned int committer_backlog(struct committer *committer);

/* The last commit failed. Any slice, also an empty one, makes it try again. */
bool committer_is_failing(const struct committer *committer);

/* Why, or NULL. It does not wait. */
OP_MUST_CHECK struct op_error *committer_last_failure(struct committer *committer);

void committer_wait(struct committer *committer);
/* Whether it was done before the kernel's buffers need reading again. */
bool committer_wait_briefly(struct committer *committer);

/* Waits, and fails unless the last commit went through. */
OP_MUST_CHECK struct op_error *committer_sync(struct committer *committer);

#endif
