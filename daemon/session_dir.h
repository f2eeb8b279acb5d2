/* SPDX-License-Identifier: GPL-2.0-or-later */
/* A session directory as a whole: who may write to it, its log, and its named sessions. */
#ifndef OP_DAEMON_SESSION_DIR_H
#define OP_DAEMON_SESSION_DIR_H

#include <stdbool.h>

#include "libop/base/error.h"

/*
 * Creates the directory if need be, and becomes its only writer for as long as `*lock` is open. The
 * kernel holds the lock, so it cannot go stale. A lock that `*lock` already has is kept if it is
 * still this directory's.
 */
OP_MUST_CHECK struct op_error *session_dir_lock(const char *session_dir, int *lock);
void session_dir_unlock(int *lock);

OP_MUST_CHECK struct op_error *session_dir_open_log(const char *session_dir, const char *name,
						    int *fd);

/* The rest need the lock, and the current session closed. */

OP_MUST_CHECK struct op_error *session_dir_reset(const char *session_dir);

/* `*saved` is false when the current session has nothing in it. */
OP_MUST_CHECK struct op_error *session_dir_save(const char *session_dir, const char *name,
						bool *saved);

/* Moves a session that OProfile wrote out of the way, under a name of its own. */
OP_MUST_CHECK struct op_error *session_dir_spare_old_samples(const char *session_dir,
							     const char *name);

/* Makes the current session the previous one. */
OP_MUST_CHECK struct op_error *session_dir_rotate(const char *session_dir);

/* For scripts that wait for OProfile's sign of a dump. */
void session_dir_mark_dump(const char *session_dir);

#endif
