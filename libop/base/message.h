/* SPDX-License-Identifier: LGPL-2.1-or-later */
/*
 * Messages on a stream socket between two of our processes: a 32-bit length and that many bytes,
 * with at most one descriptor. `peer` names the other process in errors, which are OP_ERROR_BUSY
 * if it was too slow. After an error the socket is of no more use.
 */
#ifndef OP_BASE_MESSAGE_H
#define OP_BASE_MESSAGE_H

#include <sys/types.h>

#include "libop/base/buffer.h"

/* How long the peer may keep a message waiting. */
void op_message_set_timeout(int socket, int seconds);

/* `fd` is -1, or a descriptor to pass along. */
OP_MUST_CHECK struct op_error *op_message_send(int socket, const char *peer,
					       const struct op_buffer *message, int fd);

/*
 * `fd` may be NULL. Otherwise it gets a descriptor that the caller closes, or -1: none was sent, or
 * this process has too many.
 */
OP_MUST_CHECK struct op_error *op_message_receive(int socket, const char *peer,
						  struct op_buffer *message, int *fd);

/* In OP_LIBEXECDIR. */
#define OP_SYMBOLIZER_PROGRAM "opscope-reader"

/* Starts a program of ours with the other end of `*socket` as its input. `option` may be NULL. */
OP_MUST_CHECK struct op_error *op_peer_start(const char *program, const char *option, pid_t *pid,
					     int *socket);

/* Kills the process and waits for it. */
void op_peer_end(pid_t pid);

#endif
