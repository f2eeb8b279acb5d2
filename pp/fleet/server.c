// SPDX-License-Identifier: GPL-2.0-or-later
#include "pp/fleet/server.h"

#include <ctype.h>
#include <endian.h>
#include <errno.h>
#include <inttypes.h>
#include <sys/random.h>

#include "pp/view/output.h"

#define MOST_QUOTED 300

enum {
	HTTP_OK = 200,
	HTTP_UNAUTHORIZED = 401,
	HTTP_FORBIDDEN = 403,
	HTTP_TIMEOUT = 408,
	HTTP_TOO_MANY_REQUESTS = 429,
	HTTP_SERVER_ERROR = 500,
};

/* By ClickHouse's error codes. Its own text is left out where it would name the user. */
static const struct cause {
	long codes[5];
	enum op_error_kind kind;
	bool quoted;
	const char *meaning;
	const char *remedy;
} causes[] = {
	{ { 192, 193, 194, 195, 516 },
	  OP_ERROR_PERMISSION,
	  false,
	  "does not accept the credentials",
	  "give the right ones in a file for --credentials, or in OPSCOPE_FLEET_USER and OPSCOPE_FLEET_PASSWORD" },
	{ { 164, 291, 497 },
	  OP_ERROR_PERMISSION,
	  false,
	  "does not let this account do that",
	  "use one that may read the fleet's database, and write it for --push and --init-fleet" },
	{ { 60, 81 },
	  OP_ERROR_NOT_FOUND,
	  true,
	  "lacks a table",
	  "run 'opexport --init-fleet' for each server of the cluster" },
	{ { 32, 209, 210, 279, 519 },
	  OP_ERROR_BUSY,
	  true,
	  "cannot reach one of its shards",
	  "start that shard, and check that 'opexport --init-fleet' was run for it" },
	{ { 158, 159, 241, 307, 396 },
	  OP_ERROR_BUSY,
	  true,
	  "ran into one of its limits",
	  "raise it, or ask for less with time:, host: or label:" },
	{ { 201, 202, 252 },
	  OP_ERROR_BUSY,
	  false,
	  "is overloaded",
	  "try again later, and let machines push less often with --interval" },
	{ { 243 }, OP_ERROR_BUSY, true, "has no room left", "drop the oldest days, or add a disk" },
};

static const struct cause shard_login = {
	{ 0 },
	OP_ERROR_PERMISSION,
	false,
	"cannot log in to one of its shards",
	"give each shard's user and password in the server's remote_servers"
};

static const struct cause other_cause = {
	{ 0 }, OP_ERROR_BUSY, true, "failed", "its log may tell more"
};

static const struct cause *find_cause(long code)
{
	for (const struct cause *cause = causes; cause < causes + OP_COUNT_OF(causes); cause++) {
		for (size_t i = 0; code && i < OP_COUNT_OF(cause->codes); i++) {
			if (cause->codes[i] == code)
				return cause;
		}
	}
	return &other_cause;
}

static const char *after_secret(const char *text, const char *secret)
{
	return secret && *secret ? op_text_after(text, secret) : NULL;
}

/* The first sentence of the innermost exception, without the names of C++ classes. */
static void quote(const struct pp_access *access, const char *answer, struct op_buffer *text)
{
	static const char marker[] = "Exception: ";
	static const char *const ends[] = { ", e.what()", "Stack trace", " (version ",
					    ": Insertion status" };
	const char *end = answer + strlen(answer);

	for (size_t i = 0; i < OP_COUNT_OF(ends); i++) {
		const char *found = strstr(answer, ends[i]);

		if (found && found < end)
			end = found;
	}
	for (const char *next; (next = strstr(answer, marker)) && next < end;)
		answer = next + strlen(marker);
	if (memchr(answer, '\n', (size_t)(end - answer)))
		end = strchr(answer, '\n');
	while (end > answer && strchr(" .,:", end[-1]))
		end--;
	while (answer < end && text->size < MOST_QUOTED && !text->failed) {
		const char *rest = after_secret(answer, access->password);

		if (!rest)
			rest = after_secret(answer, access->user);
		op_buffer_append(text, rest ? "***" : answer, rest ? strlen("***") : 1);
		answer = rest ? rest : answer + 1;
	}
}

static const char *what_is_missing(const struct pp_access *access)
{
	bool has_password = access->password && *access->password;

	if (access->user && *access->user)
		return has_password ? "" : ", which have no password";
	return has_password ? ", which name no user" : " of its default user";
}

/* Puts the server's error into plain words, without the credentials. */
static struct op_error *explain_error(const struct pp_access *access, long status,
				      const char *answer)
{
	const char *code = op_text_after(answer, "Code: ");
	const struct cause *cause = code ? find_cause(strtol(code, NULL, 10)) : NULL;
	OP_AUTO_BUFFER struct op_buffer words = { 0 };

	if (cause == &causes[0] && strstr(answer, "Received from "))
		cause = &shard_login;
	if ((!cause || cause == &other_cause) &&
	    (status == HTTP_UNAUTHORIZED || status == HTTP_FORBIDDEN))
		cause = &causes[0];
	/* A proxy's page may repeat our request, so none of it is shown. */
	if (!cause)
		return op_error_create(
			status >= HTTP_SERVER_ERROR || status == HTTP_TIMEOUT ||
					status == HTTP_TOO_MANY_REQUESTS ?
				OP_ERROR_BUSY :
				OP_ERROR_UNSUPPORTED,
			"%s answers with HTTP status %ld; check that the URL leads to ClickHouse's HTTP port, without a redirect",
			access->url, status);
	if (!cause->quoted)
		return op_error_create(cause->kind, "%s %s%s; %s", access->url, cause->meaning,
				       cause == &causes[0] ? what_is_missing(access) : "",
				       cause->remedy);
	quote(access, answer, &words);
	return op_error_create(cause->kind, "%s %s (%s); %s", access->url, cause->meaning,
			       op_buffer_text(&words), cause->remedy);
}

struct op_error *pp_server_init(struct pp_server *server, const struct pp_fleet_options *options)
{
	server->suffix = "";
	OP_TRY(pp_access_init(&server->access, options));
	return pp_http_create(&server->access, &server->http);
}

void pp_server_deinit(struct pp_server *server)
{
	pp_http_destroy(server->http);
	pp_access_deinit(&server->access);
}

struct op_error *pp_random_key(uint64_t *key)
{
	if (TEMP_FAILURE_RETRY(getrandom(key, sizeof(*key), 0)) < 0)
		return op_error_from_errno(errno, "cannot get a random number");
	return NULL;
}

static void add_parameter(struct op_buffer *parameters, const char *name, const char *suffix,
			  const char *value)
{
	op_buffer_printf(parameters, "%s%s=", name, suffix);
	for (; *value; value++) {
		if (isalnum((unsigned char)*value) || strchr("_.-", *value))
			op_buffer_append(parameters, value, 1);
		else
			op_buffer_printf(parameters, "%%%02X", (unsigned char)*value);
	}
	op_buffer_append_text(parameters, "&");
}

static struct op_error *post(struct pp_server *server, struct op_buffer *parameters,
			     struct pp_http_request request, struct op_buffer *answer)
{
	long status;

	/* Without this, an error could follow half a result under the status of a success. */
	op_buffer_append_text(parameters, "wait_end_of_query=1");
	OP_TRY(op_buffer_check(parameters));
	request.parameters = parameters->bytes;
	request.timeout_seconds = server->timeout_seconds;
	server->failed = true;
	OP_TRY(pp_http_post(server->http, &request, &status, answer));
	if (status != HTTP_OK)
		return explain_error(&server->access, status, op_buffer_text(answer));
	server->failed = false;
	return NULL;
}

static struct op_error *not_understood(struct pp_server *server)
{
	server->failed = true;
	return op_error_create(
		OP_ERROR_UNSUPPORTED,
		"the answer of %s is not what ClickHouse would give; check that this is its HTTP port",
		server->access.url);
}

/* ClickHouse answers all but a SELECT with nothing, so any text is no proof of success. */
static struct op_error *command(struct pp_server *server, struct op_buffer *parameters,
				struct pp_http_request request)
{
	OP_AUTO_BUFFER struct op_buffer answer = { 0 };

	OP_TRY(post(server, parameters, request, &answer));
	return answer.size ? not_understood(server) : NULL;
}

static void add_set(const struct pp_key_set *set, const char *boundary,
		    struct op_buffer *parameters, struct op_buffer *body)
{
	add_parameter(parameters, set->name, "_structure", "key UInt64");
	add_parameter(parameters, set->name, "_format", "RowBinary");
	op_buffer_printf(
		body,
		"--%s\r\nContent-Disposition: form-data; name=\"%s\"; filename=\"%s\"\r\n\r\n",
		boundary, set->name, set->name);
	for (size_t i = 0; i < set->keys->count; i++) {
		const uint64_t *key = op_table_at(set->keys, i);

		op_buffer_append(body, &(uint64_t){ htole64(*key) }, sizeof(*key));
	}
	op_buffer_append_text(body, "\r\n");
}

static struct op_error *ask(struct pp_server *server, const struct pp_key_set *sets,
			    const struct op_buffer *sql, struct op_buffer *answer)
{
	OP_AUTO_BUFFER struct op_buffer parameters = { 0 };
	OP_AUTO_BUFFER struct op_buffer body = { 0 };
	uint64_t random;

	if (!sets->name)
		return post(server, &parameters, (struct pp_http_request){ .body = sql }, answer);
	OP_TRY(op_buffer_check(sql));
	OP_TRY(pp_random_key(&random));

	OP_AUTO_FREE char *header =
		op_text_format("Content-Type: multipart/form-data; boundary=%016" PRIx64, random);

	if (!header)
		return op_error_no_memory();

	const char *boundary = strchr(header, '=') + 1;

	add_parameter(&parameters, "query", "", sql->bytes);
	for (; sets->name; sets++)
		add_set(sets, boundary, &parameters, &body);
	op_buffer_printf(&body, "--%s--\r\n", boundary);
	return post(server, &parameters,
		    (struct pp_http_request){ .header = header, .body = &body }, answer);
}

struct op_error *pp_server_select(struct pp_server *server, const struct pp_selection *selection,
				  const char *format, ...)
{
	OP_AUTO_BUFFER struct op_buffer sql = { 0 };
	OP_AUTO_BUFFER struct op_buffer answer = { 0 };
	va_list arguments;

	va_start(arguments, format);
	op_buffer_vprintf(&sql, format, arguments);
	va_end(arguments);
	op_buffer_append_text(&sql, " FORMAT RowBinary");
	OP_TRY(ask(server, selection->sets, &sql, &answer));

	struct op_cursor rows = op_cursor_over(answer.bytes, answer.size, false);

	while (op_cursor_left(&rows)) {
		OP_TRY(pp_record_decode(selection->fields, &rows, selection->arena,
					selection->row));
		if (rows.failed)
			return not_understood(server);
		if (selection->visit)
			OP_TRY(selection->visit(selection->state, selection->row));
	}
	return NULL;
}

struct op_error *pp_server_read(struct pp_server *server, enum pp_table table,
				const struct op_table *keys, struct pp_selection selection)
{
	OP_AUTO_BUFFER struct op_buffer columns = { 0 };

	selection.fields = pp_tables[table].fields;
	if (keys)
		selection.sets[0] = (struct pp_key_set){ "wanted", keys };
	pp_record_describe(selection.fields, false, &columns);
	OP_TRY(op_buffer_check(&columns));
	return pp_server_select(server, &selection, "SELECT %s FROM `%s`.%s%s%s", columns.bytes,
				server->access.database, pp_tables[table].name, server->suffix,
				keys ? " WHERE key IN wanted" : "");
}

struct op_error *pp_server_execute(struct pp_server *server, const char *format, ...)
{
	OP_AUTO_BUFFER struct op_buffer parameters = { 0 };
	OP_AUTO_BUFFER struct op_buffer sql = { 0 };
	va_list arguments;

	va_start(arguments, format);
	op_buffer_vprintf(&sql, format, arguments);
	va_end(arguments);
	return command(server, &parameters, (struct pp_http_request){ .body = &sql });
}

struct op_error *pp_server_insert(struct pp_server *server, const char *table,
				  const struct pp_field *fields, const struct op_buffer *rows,
				  bool once)
{
	OP_AUTO_BUFFER struct op_buffer parameters = { 0 };
	OP_AUTO_BUFFER struct op_buffer sql = { 0 };
	OP_AUTO_BUFFER struct op_buffer packed = { 0 };

	op_buffer_printf(&sql, "INSERT INTO `%s`.%s%s (", server->access.database, table,
			 server->suffix);
	pp_record_describe(fields, false, &sql);
	op_buffer_append_text(&sql, ") FORMAT RowBinary");
	OP_TRY(op_buffer_check(&sql));
	add_parameter(&parameters, "query", "", sql.bytes);
	add_parameter(&parameters, "insert_distributed_sync", "", "1");
	OP_TRY(pp_gzip(rows, &packed));
	return command(server, &parameters,
		       (struct pp_http_request){
			       .header = "Content-Encoding: gzip", .body = &packed, .once = once });
}

struct op_error *pp_server_read_version(struct pp_server *server, struct op_arena *arena,
					struct pp_version_row *row)
{
	struct pp_selection selection = { .fields = pp_version_fields, .row = row, .arena = arena };

	*row = (struct pp_version_row){ 0, "" };

	struct op_error *error = pp_server_select(
		server, &selection,
		"SELECT version, cluster FROM `%s`.version ORDER BY version DESC, cluster DESC LIMIT 1",
		server->access.database);

	if (error && error->kind != OP_ERROR_NOT_FOUND)
		return error;
	op_error_destroy(error);
	if (row->version && row->version != PP_FLEET_VERSION)
		return op_error_create(
			OP_ERROR_UNSUPPORTED,
			"the database %s at %s has version %" PRIu32
			" of the fleet's schema, and this opscope knows version %d; use a newer opscope, or another database with ?database=NAME",
			server->access.database, server->access.url, row->version,
			PP_FLEET_VERSION);
	return NULL;
}

struct op_error *pp_server_check(struct pp_server *server)
{
	OP_SCOPED(op_arena_deinit) struct op_arena arena = { 0 };
	struct pp_version_row row;

	OP_TRY(pp_server_read_version(server, &arena, &row));
	server->failed = !row.version;
	if (!row.version)
		return op_error_create(
			OP_ERROR_NOT_FOUND,
			"%s has no fleet in the database %s; create one with 'opexport --init-fleet=URL'",
			server->access.url, server->access.database);
	server->suffix = *row.cluster ? PP_CLUSTER_SUFFIX : "";
	return NULL;
}
