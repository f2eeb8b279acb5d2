/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Splits a privileged process in two. A child, the broker, keeps the privilege and serves requests.
 * The process itself goes on as the recorder, with none.
 */
#ifndef OP_DAEMON_SYSTEM_SPLIT_H
#define OP_DAEMON_SYSTEM_SPLIT_H

#include "daemon/broker/requests.h"

/*
 * Start no thread before this. What `grants` points to must last. A process without privilege needs
 * no broker, and only gives up the network.
 */
OP_MUST_CHECK struct op_error *split_privilege(const struct broker_grants *grants);

/* Ends the broker, if there is one. */
void split_end(void);

bool split_has_broker(void);

/* Readable once the broker has gone, or -1. */
int split_watch_fd(void);

/* Closes the calling thread's link to the broker. A thread calls this before it ends. */
void split_leave_thread(void);

/*
 * Has the request served, by the broker or, where there is none, here. `given_fd` may be -1, and
 * `result_fd` NULL. The error is OP_ERROR_BUSY with the number ETIMEDOUT after `seconds`.
 */
OP_MUST_CHECK struct op_error *split_ask(const struct op_buffer *request, int given_fd, int seconds,
					 struct op_buffer *answer, int *result_fd);

#endif
