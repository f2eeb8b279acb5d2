/* SPDX-License-Identifier: GPL-2.0-or-later */
/* How every command writes to stderr: one line, "PROGRAM: text", with users' bytes escaped. */
#ifndef OP_CLI_MESSAGE_H
#define OP_CLI_MESSAGE_H

#include "libop/base/error.h"

OP_PRINTF(1, 2) void cli_note(const char *format, ...);
OP_PRINTF(1, 2) void cli_warn(const char *format, ...);

/* Prints the error as a warning and destroys it. NULL prints nothing. */
void cli_warn_of(struct op_error *error);

/* Copies every later line to a log, after a timestamp. The caller keeps `fd`; -1 stops this. */
void cli_copy_to_log(int fd);

/* A line for the log alone. */
OP_PRINTF(1, 2) void cli_log(const char *format, ...);

/*
 * The last call of main(): flushes stdout, prints and destroys the error, and returns 0 or
 * `failure_status`. A failed write is a failure.
 */
int cli_finish(struct op_error *error, int failure_status);

#endif
