// SPDX-License-Identifier: GPL-2.0-or-later
#include "libop/store/schema.h"

#include "libop/store/database.h"
#include "libop/store/tasks.h"

#define APPLICATION_ID 1869640547 /* "opsc" */
#define FORMAT_VERSION 2

#define QUOTED(number) #number
#define AS_TEXT(number) QUOTED(number)

/* docs/internals/store.md explains each column. */
/* clang-format off */
static const char schema[] =
	"PRAGMA journal_mode = OFF;"
	"PRAGMA page_size = 1024;"
	"PRAGMA auto_vacuum = INCREMENTAL;"
	"BEGIN;"
	"CREATE TABLE session (uuid TEXT NOT NULL);"
	"INSERT INTO session VALUES (lower(printf('%s-%s-4%.3s-%s%.3s-%s', hex(randomblob(4)),"
	" hex(randomblob(2)), hex(randomblob(2)), substr('89ab', 1 + (random() & 3), 1),"
	" hex(randomblob(2)), hex(randomblob(6)))));"
	"CREATE TABLE runs (id INTEGER PRIMARY KEY, host TEXT, boot_id TEXT, kernel_release TEXT,"
	" architecture TEXT, cpu_type TEXT, cpu_name TEXT, source TEXT, backend TEXT, target TEXT,"
	" vmlinux TEXT, notes TEXT, word_size INT, big_endian INT, cpu_count INT, cpu_khz INT,"
	" separation INT, callgraph_depth INT, wall_start_ns INT, monotonic_start_ns INT,"
	" duration_ns INT, finished INT);"
	"CREATE TABLE events (id INTEGER PRIMARY KEY, name TEXT, description TEXT,"
	" mask_description TEXT, unit_mask INT, count INT, frequency INT, precise INT, kernel INT,"
	" user INT, timed INT);"
	"CREATE TABLE run_events (run INT, event INT, PRIMARY KEY (run, event)) WITHOUT ROWID;"
	"CREATE TABLE features (name TEXT PRIMARY KEY, needed_to_read INT) WITHOUT ROWID;"
	"CREATE TABLE segments (id INTEGER PRIMARY KEY, first_sequence INT, last_sequence INT,"
	" start_ns INT, end_ns INT, memory INT, bytes INT, pieces INT);"
	"CREATE TABLE images (segment INT, id INT, kind INT, identity TEXT, path TEXT, size INT,"
	" mtime_ns INT, embedded_offset INT, name TEXT, tgid INT, generation INT, layout BLOB,"
	" PRIMARY KEY (segment, id));"
	"CREATE TABLE pieces (id INTEGER PRIMARY KEY, segment INT, kind TEXT, data BLOB);"
	"CREATE INDEX pieces_by_segment ON pieces (segment, kind);"
	"CREATE TABLE slices (first_sequence INTEGER PRIMARY KEY, last_sequence INT, run INT,"
	" start_ns INT, end_ns INT, grid_seconds INT, samples INT, data BLOB);"
	"CREATE INDEX slices_by_age ON slices (grid_seconds, start_ns);"
	"CREATE TABLE losses (sequence INT, event INT, cause TEXT, samples INT);"
	"CREATE INDEX losses_by_sequence ON losses (sequence);"
	"CREATE TABLE dropped (option TEXT PRIMARY KEY, samples INT, lost INT, start_ns INT,"
	" end_ns INT) WITHOUT ROWID;"
	"PRAGMA application_id = " AS_TEXT(APPLICATION_ID) ";"
	"PRAGMA user_version = " AS_TEXT(FORMAT_VERSION) ";"
	"COMMIT;";
/* clang-format on */

/* By the version that each starts from. */
static struct op_error *(*const migrations[FORMAT_VERSION])(sqlite3 *database) = {
	[1] = op_schema_migrate_from_1,
};

struct op_error *op_schema_create(sqlite3 *database)
{
	return op_sql_script(database, schema);
}

static struct op_error *read_version(sqlite3 *database, int64_t *version)
{
	return op_sql_number(database, "PRAGMA user_version", OP_SQL_NO_VALUES, version);
}

#define UNKNOWN_FEATURES "SELECT name FROM features WHERE name != '" OP_FEATURE_TASKS "'"

static struct op_error *refuse_feature(void *unused OP_UNUSED, struct op_sql_row *row)
{
	return op_error_create(
		OP_ERROR_UNSUPPORTED,
		"it has the feature '%s', which this opscope does not know; use a newer opscope",
		op_sql_text(row));
}

struct op_error *op_schema_check(sqlite3 *database)
{
	int64_t application, version;

	OP_TRY(op_sql_number(database, "PRAGMA application_id", OP_SQL_NO_VALUES, &application));
	OP_TRY(read_version(database, &version));
	if (application != APPLICATION_ID || version < 1)
		return op_sql_damaged("not an opscope database");
	if (version > FORMAT_VERSION)
		return op_error_create(
			OP_ERROR_UNSUPPORTED,
			"it has format version %lld, and this opscope knows up to %d; use a newer opscope",
			(long long)version, FORMAT_VERSION);
	return NULL;
}

static struct op_error *run_migrations(sqlite3 *database, int64_t version)
{
	OP_TRY(op_sql_script(database, "BEGIN IMMEDIATE"));
	for (; version < FORMAT_VERSION; version++)
		OP_TRY(migrations[version](database));
	return op_sql_script(database, "PRAGMA user_version = " AS_TEXT(
					       FORMAT_VERSION) ";"
							       "PRAGMA incremental_vacuum");
}

struct op_error *op_schema_migrate(sqlite3 *database)
{
	int64_t version;

	OP_TRY(read_version(database, &version));
	if (version < FORMAT_VERSION)
		OP_TRY(op_sql_end(database, run_migrations(database, version)));
	return op_sql_query(database, UNKNOWN_FEATURES, OP_SQL_NO_VALUES, refuse_feature, NULL);
}

static struct op_error *copy_to_memory(sqlite3 *from, sqlite3 **to)
{
	if (sqlite3_open(":memory:", to) != SQLITE_OK)
		return op_error_no_memory();
	op_sql_distrust(*to);
	OP_TRY(op_sql_script(*to, "PRAGMA journal_mode = OFF; PRAGMA temp_store = MEMORY"));
	return op_sql_copy(from, *to);
}

static struct op_error *migrate_in_memory(sqlite3 **database)
{
	OP_AUTO(sqlite3_close) sqlite3 *original = op_steal(*database);

	OP_TRY(copy_to_memory(original, database));
	sqlite3_close(op_steal(original));
	return op_schema_migrate(*database);
}

struct op_error *op_schema_is_old(sqlite3 *database, bool *is_old)
{
	int64_t version;

	OP_TRY(read_version(database, &version));
	*is_old = version < FORMAT_VERSION;
	return NULL;
}

struct op_error *op_schema_begin_reading(const char *folder, enum op_reading reading,
					 sqlite3 **result)
{
	OP_AUTO(sqlite3_close) sqlite3 *database = NULL;
	bool is_old = false;

	OP_TRY(op_database_begin_reading(folder, &database));
	OP_TRY(op_schema_is_old(database, &is_old));
	if (!is_old)
		OP_TRY(op_sql_query(database, UNKNOWN_FEATURES " AND needed_to_read",
				    OP_SQL_NO_VALUES, refuse_feature, NULL));
	else if (reading == OP_READ_SAMPLES)
		OP_TRY(migrate_in_memory(&database));
	*result = op_steal(database);
	return NULL;
}
