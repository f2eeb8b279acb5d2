/* SPDX-License-Identifier: GPL-2.0-or-later */
/* A session's tables, and the way from each released version of them to the present one. */
#ifndef OP_STORE_SCHEMA_H
#define OP_STORE_SCHEMA_H

#include "libop/store/sql.h"

/* For a new, empty database. */
OP_MUST_CHECK struct op_error *op_schema_create(sqlite3 *database);

/* Fails unless the database is a session that this opscope can read. */
OP_MUST_CHECK struct op_error *op_schema_check(sqlite3 *database);

/*
 * For a writer. Brings the session to the present version, in one transaction. Fails for one with a
 * feature that this opscope does not know, since rewriting a segment would lose that part of it.
 */
OP_MUST_CHECK struct op_error *op_schema_migrate(sqlite3 *database);

OP_MUST_CHECK struct op_error *op_schema_is_old(sqlite3 *database, bool *is_old);

enum op_reading {
	/* Only what all versions have alike: runs, events, slices' times, and images' identities.
	 */
	OP_READ_OUTLINE,
	/* A session of an older version is copied into memory for this, and migrated there. */
	OP_READ_SAMPLES,
};

/* As op_database_begin_reading(), and fails for a feature that a reader has to know. */
OP_MUST_CHECK struct op_error *op_schema_begin_reading(const char *folder, enum op_reading reading,
						       sqlite3 **database);

/* The migrations, each from the version in its name to the next. They run inside a transaction. */
OP_MUST_CHECK struct op_error *op_schema_migrate_from_1(sqlite3 *database);

#endif
