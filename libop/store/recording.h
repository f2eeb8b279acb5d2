/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Tells a run that is being recorded from one that was cut short. The database shows both as
 * unfinished, so a writer holds a lock on the session's folder, which ends with its process.
 */
#ifndef OP_STORE_RECORDING_H
#define OP_STORE_RECORDING_H

#include "libop/store/profile.h"
#include "libop/store/sql.h"

/* A descriptor that holds the lock until it is closed, or -1 where the file system has no locks. */
int op_recording_lock(const char *folder);

/*
 * Whether a writer holds the lock; also true if that cannot be told. A recorder can start or stop
 * while a transaction begins, so ask both before and after beginning one.
 */
bool op_recording_is_locked(const char *folder);

/*
 * Calls op_database_begin_reading() and op_rows_load(). Sets `profile->recording`, and adds a note
 * to each run that was cut short.
 */
OP_MUST_CHECK struct op_error *
op_recording_begin_reading(const char *folder, struct op_profile *profile, sqlite3 **database);

#endif
