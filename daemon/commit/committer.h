/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * The commit thread. It does the session's slow work, so that a large image or a busy disk never
 * keeps the kernel's buffers from being read.
 *
 * It can be paused at the end of a flush, and it starts out paused. Meanwhile what it is given only
 * waits, and the thread that paused it may use the session, to end a run or to begin one.
 */
#ifndef OP_DAEMON_COMMIT_COMMITTER_H
#define OP_DAEMON_COMMIT_COMMITTER_H

#include "daemon/aggregate/aggregator.h"
#include "daemon/commit/session.h"

struct committer;

OP_MUST_CHECK struct op_error *committer_create(struct session *session,
						struct committer **committer);
/* What still waits is dropped. */
void committer_destroy(struct committer *committer);

/* With `holds_up_source`, which is for a replay, has_room() waits until there is room. */
struct slice_sink committer_sink(struct committer *committer, bool holds_up_source);

/* Unless `pause_at` is 0, the thread pauses after the last slice of the flush with that number. */
void committer_resume(struct committer *committer, uint64_t pause_at);

/* False if the thread has not paused within that time. `*end_ns` gets the end of the flush. */
bool committer_await_pause(struct committer *committer, int64_t timeout_ns, int64_t *end_ns);

/* Why the last commit failed, or NULL. The next slice, also an empty one, makes it try again. */
OP_MUST_CHECK struct op_error *committer_last_failure(struct committer *committer);

#endif
