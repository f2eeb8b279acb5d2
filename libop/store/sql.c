// SPDX-License-Identifier: GPL-2.0-or-later
#include "libop/store/sql.h"

#include <errno.h>
#include <zstd.h>

#define LARGEST_PLAIN_SIZE (1U << 30)
/* Of one list, over all its blobs. */
#define LARGEST_JOINED_SIZE UINT32_MAX
/* zstd's best is a block of 128 KiB in four bytes. */
#define BEST_RATIO 32768ULL

OP_DEFINE_AUTO(ZSTD_CCtx, ZSTD_freeCCtx)
OP_DEFINE_AUTO(sqlite3_stmt, sqlite3_finalize)

struct op_error *op_sql_damaged(const char *what)
{
	return op_error_create(
		OP_ERROR_INVALID,
		"it is damaged (%s); restore it from a copy, or move it away and record again",
		what);
}

/* After a failed commit, only the file that failed knows why. */
static int system_errno(sqlite3 *database)
{
	int number = sqlite3_system_errno(database);
	sqlite3_file *wal = NULL;

	if (number || sqlite3_errcode(database) != SQLITE_IOERR)
		return number;
	sqlite3_file_control(database, NULL, SQLITE_FCNTL_JOURNAL_POINTER, (void *)&wal);
	if (wal && wal->pMethods)
		wal->pMethods->xFileControl(wal, SQLITE_FCNTL_LAST_ERRNO, &number);
	if (!number)
		sqlite3_file_control(database, NULL, SQLITE_FCNTL_LAST_ERRNO, &number);
	return number;
}

struct op_error *op_sql_error(sqlite3 *database)
{
	int number = system_errno(database);
	const char *message = sqlite3_errmsg(database);

	switch (sqlite3_errcode(database)) {
	case SQLITE_NOMEM:
		return op_error_no_memory();
	case SQLITE_ERROR:
	case SQLITE_CORRUPT:
	case SQLITE_NOTADB:
		return op_sql_damaged(message);
	case SQLITE_FULL:
		return op_error_from_errno(ENOSPC, "the disk is full");
	case SQLITE_BUSY:
	case SQLITE_PROTOCOL:
		return op_error_create(OP_ERROR_BUSY, "another program keeps it locked; try again");
	case SQLITE_READONLY:
		return op_error_create(OP_ERROR_PERMISSION, "it is read-only");
	default:
		if (number)
			return op_error_from_errno(number, "%s", message);
		return op_error_create(OP_ERROR_SYSTEM, "%s", message);
	}
}

int64_t op_sql_int(struct op_sql_row *row)
{
	return sqlite3_column_int64(row->statement, row->column++);
}

const char *op_sql_text(struct op_sql_row *row)
{
	const unsigned char *text = sqlite3_column_text(row->statement, row->column++);

	return text ? (const char *)text : "";
}

const void *op_sql_blob(struct op_sql_row *row, size_t *size)
{
	const void *bytes = sqlite3_column_blob(row->statement, row->column);

	*size = (size_t)sqlite3_column_bytes(row->statement, row->column++);
	return bytes;
}

static int bind(sqlite3_stmt *statement, int position, const struct op_sql_value *value)
{
	if (value->text)
		return sqlite3_bind_text(statement, position, value->text, -1, SQLITE_STATIC);
	if (value->blob)
		return sqlite3_bind_blob64(statement, position, op_buffer_text(value->blob),
					   value->blob->size, SQLITE_STATIC);
	return sqlite3_bind_int64(statement, position, value->number);
}

struct op_error *op_sql_query(sqlite3 *database, const char *sql, const struct op_sql_value *values,
			      size_t count, op_sql_visitor *visit, void *state)
{
	OP_AUTO(sqlite3_finalize) sqlite3_stmt *statement = NULL;
	int status = sqlite3_prepare_v2(database, sql, -1, &statement, NULL);

	for (size_t i = 0; i < count && status == SQLITE_OK; i++)
		status = bind(statement, (int)i + 1, &values[i]);
	if (status != SQLITE_OK)
		return op_sql_error(database);
	while ((status = sqlite3_step(statement)) == SQLITE_ROW)
		if (visit)
			OP_TRY(visit(state, &(struct op_sql_row){ statement, 0 }));
	return status == SQLITE_DONE ? NULL : op_sql_error(database);
}

struct op_error *op_sql_run(sqlite3 *database, const char *sql, const struct op_sql_value *values,
			    size_t count)
{
	return op_sql_query(database, sql, values, count, NULL, NULL);
}

static struct op_error *take_number(void *number, struct op_sql_row *row)
{
	*(int64_t *)number = op_sql_int(row);
	return NULL;
}

struct op_error *op_sql_number(sqlite3 *database, const char *sql,
			       const struct op_sql_value *values, size_t count, int64_t *number)
{
	*number = 0;
	return op_sql_query(database, sql, values, count, take_number, number);
}

struct op_error *op_sql_script(sqlite3 *database, const char *sql)
{
	return sqlite3_exec(database, sql, NULL, NULL, NULL) == SQLITE_OK ? NULL :
									    op_sql_error(database);
}

struct op_error *op_sql_end(sqlite3 *database, struct op_error *error)
{
	if (!error)
		error = op_sql_script(database, "COMMIT");
	if (error && !sqlite3_get_autocommit(database))
		op_error_destroy(op_sql_script(database, "ROLLBACK"));
	return error;
}

void op_sql_distrust(sqlite3 *database)
{
	sqlite3_db_config(database, SQLITE_DBCONFIG_ENABLE_VIEW, 0, NULL);
	sqlite3_db_config(database, SQLITE_DBCONFIG_ENABLE_TRIGGER, 0, NULL);
	sqlite3_db_config(database, SQLITE_DBCONFIG_TRUSTED_SCHEMA, 0, NULL);
}

struct op_error *op_sql_copy(sqlite3 *from, sqlite3 *to)
{
	sqlite3_backup *backup = sqlite3_backup_init(to, "main", from, "main");
	bool is_whole = backup && sqlite3_backup_step(backup, -1) == SQLITE_DONE;

	return sqlite3_backup_finish(backup) == SQLITE_OK && is_whole ? NULL : op_sql_error(to);
}

struct op_error *op_blob_pack(const struct op_buffer *plain, struct op_buffer *packed)
{
	OP_AUTO(ZSTD_freeCCtx) ZSTD_CCtx *compressor = ZSTD_createCCtx();

	OP_TRY(op_buffer_check(plain));
	if (plain->size > LARGEST_PLAIN_SIZE)
		return op_error_create(
			OP_ERROR_INVALID,
			"it has outgrown the format's limit; start another with 'opcontrol --save=NAME'");
	op_buffer_truncate(packed, 0);
	if (!compressor || !op_buffer_extend(packed, ZSTD_compressBound(plain->size)))
		return op_error_no_memory();
	ZSTD_CCtx_setParameter(compressor, ZSTD_c_checksumFlag, 1);

	size_t size =
		ZSTD_compress2(compressor, packed->bytes, packed->size, plain->bytes, plain->size);

	if (ZSTD_isError(size))
		return op_error_create(OP_ERROR_SYSTEM, "cannot compress: %s",
				       ZSTD_getErrorName(size));
	op_buffer_truncate(packed, size);
	return NULL;
}

static struct op_error *unpack(const void *packed, size_t packed_size, struct op_buffer *plain)
{
	unsigned long long size = ZSTD_getFrameContentSize(packed, packed_size);

	/* The values for "unknown" and "error" are larger still. */
	if (size > LARGEST_PLAIN_SIZE || size > packed_size * BEST_RATIO)
		return op_sql_damaged("a blob has no valid size");
	if (size > LARGEST_JOINED_SIZE - plain->size)
		return op_sql_damaged("a list is larger than 4 GiB");

	void *room = op_buffer_extend(plain, (size_t)size);

	if (!room)
		return op_error_no_memory();
	if (ZSTD_decompress(room, (size_t)size, packed, packed_size) != size)
		return op_sql_damaged("a blob does not unpack");
	return NULL;
}

struct op_error *op_blob_unpack(struct op_sql_row *row, struct op_buffer *plain)
{
	size_t size;
	const void *packed = op_sql_blob(row, &size);

	return unpack(packed, size, plain);
}

struct blob_change {
	op_blob_changer *change;
	void *state;
	struct op_error *error;
};

static struct op_error *change_blob(const struct blob_change *work, sqlite3_value *value,
				    struct op_buffer *packed)
{
	OP_AUTO_BUFFER struct op_buffer plain = { 0 };
	OP_AUTO_BUFFER struct op_buffer changed = { 0 };
	const void *bytes = sqlite3_value_blob(value);

	OP_TRY(unpack(bytes, (size_t)sqlite3_value_bytes(value), &plain));
	OP_TRY(work->change(work->state, &plain, &changed));
	return op_blob_pack(&changed, packed);
}

static void call_changer(sqlite3_context *call, int count OP_UNUSED, sqlite3_value **values)
{
	struct blob_change *work = sqlite3_user_data(call);
	OP_AUTO_BUFFER struct op_buffer packed = { 0 };

	work->error = change_blob(work, values[0], &packed);
	if (work->error)
		sqlite3_result_error_code(call, SQLITE_ERROR);
	else
		sqlite3_result_blob64(call, packed.bytes, packed.size, SQLITE_TRANSIENT);
}

struct op_error *op_sql_change_blobs(sqlite3 *database, const char *sql,
				     const struct op_sql_value *values, size_t count,
				     op_blob_changer *change, void *state)
{
	const int flags = SQLITE_UTF8 | SQLITE_DIRECTONLY;
	struct blob_change work = { change, state, NULL };

	if (sqlite3_create_function(database, "changed", 1, flags, &work, call_changer, NULL,
				    NULL) != SQLITE_OK)
		return op_sql_error(database);

	struct op_error *error = op_sql_run(database, sql, values, count);

	sqlite3_create_function(database, "changed", 1, flags, NULL, NULL, NULL, NULL);
	return op_error_first(work.error, error);
}
