/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Parts a privileged process in two: a child, the opener, keeps the privilege and serves requests,
 * and the process itself goes on as the recorder, with none. Each of the recorder's threads has a
 * link of its own, served by a thread of its own, so a file that hangs holds up one request only.
 */
#ifndef OP_DAEMON_SYSTEM_SPLIT_H
#define OP_DAEMON_SYSTEM_SPLIT_H

#include "libop/base/buffer.h"

/*
 * Fix `broker_grants` first, and start no thread before. A process without privilege needs no
 * opener, and only gives up the network.
 */
OP_MUST_CHECK struct op_error *split_privilege(void);

/* Ends the opener, if there is one. */
void split_end(void);

/* Readable once the opener has gone, or -1. */
int split_watch_fd(void);

/*
 * Has the request served, by the opener or, where there is none, here. `given_fd` may be -1, and
 * `result_fd` NULL. The error is OP_ERROR_BUSY with the number ETIMEDOUT after `seconds`.
 */
OP_MUST_CHECK struct op_error *split_ask(const struct op_buffer *request, int given_fd, int seconds,
					 struct op_buffer *answer, int *result_fd);

#endif
