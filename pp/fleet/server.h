/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Statements for a ClickHouse server. Their text holds only our own words, numbers and the
 * database's checked name. All else travels as rows, or as a set of keys beside the statement.
 */
#ifndef OP_PP_FLEET_SERVER_H
#define OP_PP_FLEET_SERVER_H

#include "pp/fleet/fleet.h"
#include "pp/fleet/tables.h"

/* Where the server is, and who we are to it. Starts as zeros, and always needs its deinit. */
struct pp_access {
	/* Without a query, and safe to show. */
	const char *url;
	/* The URL names localhost, or one of its addresses. */
	bool is_loopback;
	/* A plain identifier. */
	const char *database;
	/* Each may be NULL. */
	const char *user;
	const char *password;
	const char *ca_file;
	struct op_arena texts;
};

/* No error repeats the URL that was refused, or a line of the credentials. */
OP_MUST_CHECK struct op_error *pp_access_init(struct pp_access *access,
					      const struct pp_fleet_options *options);
void pp_access_deinit(struct pp_access *access);

/* A connection through libcurl, which the first pp_http_create() loads. */
struct pp_http;

struct pp_http_request {
	/* What follows the URL's question mark. */
	const char *parameters;
	/* Or NULL: one more header, such as "Content-Encoding: gzip". */
	const char *header;
	const struct op_buffer *body;
	/* Gives up after so many seconds in which nothing moved. */
	long timeout_seconds;
	/* The request does harm if it arrives twice, so libcurl must not repeat it. */
	bool once;
};

/* `access` must outlive the connection. */
OP_MUST_CHECK struct op_error *pp_http_create(const struct pp_access *access,
					      struct pp_http **http);
void pp_http_destroy(struct pp_http *http);

struct pp_http_status {
	long status;
	/* From the header X-ClickHouse-Exception-Code, or 0. It can come with any status. */
	long exception;
};

/* Any answer is a success. A failure that may pass by itself is OP_ERROR_BUSY. */
OP_MUST_CHECK struct op_error *pp_http_post(struct pp_http *http,
					    const struct pp_http_request *request,
					    struct pp_http_status *status,
					    struct op_buffer *answer);

OP_MUST_CHECK struct op_error *pp_explain_failure(const struct pp_access *access,
						  struct pp_http_status outcome,
						  const struct op_buffer *body);

/* All zeros before pp_server_init(), and needs pp_server_deinit() even after a failure. */
struct pp_server {
	struct pp_access access;
	struct pp_http *http;
	/* A request fails after so many seconds in which nothing moved. */
	long timeout_seconds;
	/* "NAME=VALUE&" for each setting that every request pins. */
	struct op_buffer pins;
	bool may_write;
	/* Whether it has ever accepted us, and had a fleet. */
	bool accepted;
	/* After pp_server_check(): what a table's name needs to stand for the whole fleet. */
	const char *suffix;
	/* Also after it: whether the schema has sums, and the first day that retention leaves. */
	bool has_sums;
	uint32_t first_day;
	/* Whether the last request failed. */
	bool failed;
};

/* Sends nothing yet. */
OP_MUST_CHECK struct op_error *pp_server_init(struct pp_server *server,
					      const struct pp_fleet_options *options);
void pp_server_deinit(struct pp_server *server);

/* A table for one statement, with one column of UInt64. */
struct pp_key_set {
	const char *name;
	/* The keys of its entries are the rows. */
	const struct op_table *keys;
};

/* An empty table of single keys. */
#define PP_KEYS_INIT OP_TABLE_INIT_SET(uint64_t)

struct pp_selection {
	/* The list ends with a set that has no name. */
	struct pp_key_set sets[5];
	const struct pp_field *fields;
	/* Gets each row in turn, and then `visit` is called. */
	void *row;
	/* Gets the rows' texts and arrays. */
	struct op_arena *arena;
	/* Or NULL. */
	struct op_error *(*visit)(void *state, void *row);
	void *state;
};

/* An error that may pass by itself is OP_ERROR_BUSY, and a missing table OP_ERROR_NOT_FOUND. */
OP_MUST_CHECK OP_PRINTF(3,
			4) struct op_error *pp_server_select(struct pp_server *server,
							     const struct pp_selection *selection,
							     const char *format, ...);

/* The whole rows of a table that meet a condition. Fills in the selection's `fields`. */
OP_MUST_CHECK struct op_error *pp_server_read(struct pp_server *server, enum pp_table table,
					      const char *condition, struct pp_selection selection);

/* The statement is sent once, whatever befalls the connection. */
OP_MUST_CHECK OP_PRINTF(2, 3) struct op_error *pp_server_execute(struct pp_server *server,
								 const char *format, ...);

/*
 * Returns when every shard has the rows. After a failure, it may have any of them. Without `once`,
 * which costs a new connection, it may get them twice.
 */
OP_MUST_CHECK struct op_error *pp_server_insert(struct pp_server *server, const char *table,
						const struct pp_field *fields,
						const struct op_buffer *rows, bool once);

/* Appends "NAMESUFFIX=VALUE&" to the parameters of a URL. */
void pp_add_parameter(struct op_buffer *parameters, const char *name, const char *suffix,
		      const char *value);

/* Fills in `pins`, or refuses a server whose settings would change answers and cannot be pinned. */
OP_MUST_CHECK struct op_error *pp_server_pin_settings(struct pp_server *server);

/* Refuses a cluster in which such a setting is in force on a shard, in spite of the pins. */
OP_MUST_CHECK struct op_error *pp_server_check_shards(struct pp_server *server);

/* The version is 0 where there is no schema. One that needs a newer opscope is an error. */
OP_MUST_CHECK struct op_error *pp_server_read_version(struct pp_server *server,
						      struct op_arena *arena,
						      struct pp_version_row *row);

/* Pins the settings, requires a schema, and notes what the schema has. */
OP_MUST_CHECK struct op_error *pp_server_check(struct pp_server *server);

/* Of one server's own tables. Also sets `first_day`. */
OP_MUST_CHECK struct op_error *pp_retention_apply(struct pp_server *server,
						  struct pp_fleet_keep keep);

OP_MUST_CHECK struct op_error *pp_random_key(uint64_t *key);

#endif
