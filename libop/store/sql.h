/* SPDX-License-Identifier: GPL-2.0-or-later */
/* SQLite statements, with every value bound and none pasted in, and their compressed blobs. */
#ifndef OP_STORE_SQL_H
#define OP_STORE_SQL_H

#include <sqlite3.h>
#include <stdint.h>

#include "libop/base/buffer.h"

struct op_sql_value {
	const char *text;
	const struct op_buffer *blob;
	int64_t number;
};

#define OP_SQL_INT(value) ((struct op_sql_value){ .number = (int64_t)(value) })
#define OP_SQL_TEXT(value) ((struct op_sql_value){ .text = (value) ? (value) : "" })
#define OP_SQL_BLOB(value) ((struct op_sql_value){ .blob = (value) })

/* The `values, count` arguments of the functions below. */
#define OP_SQL_WITH(...)                              \
	(const struct op_sql_value[]){ __VA_ARGS__ }, \
		sizeof((const struct op_sql_value[]){ __VA_ARGS__ }) / sizeof(struct op_sql_value)
#define OP_SQL_NO_VALUES NULL, 0

/* A result row, whose columns are taken in order. */
struct op_sql_row {
	sqlite3_stmt *statement;
	int column;
};

int64_t op_sql_int(struct op_sql_row *row);
/* A text or a blob lasts until the next row. */
const char *op_sql_text(struct op_sql_row *row);
const void *op_sql_blob(struct op_sql_row *row, size_t *size);

typedef struct op_error *op_sql_visitor(void *state, struct op_sql_row *row);

OP_MUST_CHECK struct op_error *op_sql_query(sqlite3 *database, const char *sql,
					    const struct op_sql_value *values, size_t count,
					    op_sql_visitor *visit, void *state);
OP_MUST_CHECK struct op_error *op_sql_run(sqlite3 *database, const char *sql,
					  const struct op_sql_value *values, size_t count);
/* The first column of the last row; 0 when there is none. */
OP_MUST_CHECK struct op_error *op_sql_number(sqlite3 *database, const char *sql,
					     const struct op_sql_value *values, size_t count,
					     int64_t *number);
OP_MUST_CHECK struct op_error *op_sql_script(sqlite3 *database, const char *sql);

/* Commits the open transaction, or rolls it back and returns `error` when there is one. */
OP_MUST_CHECK struct op_error *op_sql_end(sqlite3 *database, struct op_error *error);

/* A session may come from anyone, and none of ours has a view or a trigger. */
void op_sql_distrust(sqlite3 *database);

/* Replaces all that `to` holds. */
OP_MUST_CHECK struct op_error *op_sql_copy(sqlite3 *from, sqlite3 *to);

OP_NEW_ERROR struct op_error *op_sql_error(sqlite3 *database);
OP_NEW_ERROR struct op_error *op_sql_damaged(const char *what);

/* A blob is one zstd frame, with its size and a checksum. Packing replaces `packed`'s content. */
OP_MUST_CHECK struct op_error *op_blob_pack(const struct op_buffer *plain,
					    struct op_buffer *packed);

/* Appends what the row's next column holds. */
OP_MUST_CHECK struct op_error *op_blob_unpack(struct op_sql_row *row, struct op_buffer *plain);

typedef struct op_error *op_blob_changer(void *state, const struct op_buffer *plain,
					 struct op_buffer *changed);

/* Runs a statement in which `changed(BLOB)` unpacks the blob, calls `change`, and packs again. */
OP_MUST_CHECK struct op_error *op_sql_change_blobs(sqlite3 *database, const char *sql,
						   const struct op_sql_value *values, size_t count,
						   op_blob_changer *change, void *state);

#endif
