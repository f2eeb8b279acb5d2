/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* A program of our own that runs beside the caller, and exchanges the messages of message.h. */
#ifndef OP_BASE_PEER_H
#define OP_BASE_PEER_H

#include <sys/types.h>

#include "libop/base/error.h"

/* In OP_LIBEXECDIR. */
#define OP_SYMBOLIZER_PROGRAM "opscope-reader"

/* Starts the program with the other end of `*socket` as its standard input. `option` may be NULL.
 */
OP_MUST_CHECK struct op_error *op_peer_start(const char *program, const char *option, pid_t *pid,
					     int *socket);

/* Kills the process and waits for it. */
void op_peer_end(pid_t pid);

#endif
