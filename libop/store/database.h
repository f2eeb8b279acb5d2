/* SPDX-License-Identifier: GPL-2.0-or-later */
/* A session's database file: opening it, in the journal modes that let anyone read it. */
#ifndef OP_STORE_DATABASE_H
#define OP_STORE_DATABASE_H

#include "libop/store/sql.h"

OP_DEFINE_AUTO(sqlite3, sqlite3_close)

/* Returns inside a transaction, so that all queries see one commit. */
OP_MUST_CHECK struct op_error *op_database_begin_reading(const char *folder, sqlite3 **database);

/* As op_database_begin_reading(), but OP_ERROR_NOT_FOUND unless the session has this uuid. */
OP_MUST_CHECK struct op_error *op_database_begin_again(const char *folder, const char *uuid,
						       sqlite3 **database);

/* Creates the session if there is none. One that is damaged or newer is left untouched. */
OP_MUST_CHECK struct op_error *op_database_open_for_writing(const char *folder, sqlite3 **database);

/* Closes a writer's database, leaving one self-contained file unless a reader prevents that. */
void op_database_finish(sqlite3 *database);

/*
 * The database shows both a run that is being recorded and one that was cut short as unfinished.
 * So a writer holds a lock on the session's folder, until it closes the descriptor returned here.
 * The descriptor is -1 where the file system has no locks.
 */
int op_recording_lock(const char *folder);

/*
 * Whether a writer holds the lock; also true if that cannot be told. A recorder can start or stop
 * while a transaction begins, so ask both before and after beginning one.
 */
bool op_recording_is_locked(const char *folder);

#endif
