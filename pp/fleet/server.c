// SPDX-License-Identifier: GPL-2.0-or-later
#include "pp/fleet/server.h"

#include <ctype.h>
#include <endian.h>
#include <errno.h>
#include <inttypes.h>
#include <sys/random.h>

#include "pp/view/output.h"

#define HTTP_OK 200
#define DEFAULT_TIMEOUT_SECONDS 120

struct op_error *pp_server_init(struct pp_server *server, const struct pp_fleet_options *options)
{
	server->suffix = "";
	server->timeout_seconds =
		options->timeout_seconds ? (long)options->timeout_seconds : DEFAULT_TIMEOUT_SECONDS;
	OP_TRY(pp_access_init(&server->access, options));
	return pp_http_create(&server->access, &server->http);
}

void pp_server_deinit(struct pp_server *server)
{
	op_buffer_deinit(&server->pins);
	pp_http_destroy(server->http);
	pp_access_deinit(&server->access);
}

struct op_error *pp_random_key(uint64_t *key)
{
	if (TEMP_FAILURE_RETRY(getrandom(key, sizeof(*key), 0)) < 0)
		return op_error_from_errno(errno, "cannot get a random number");
	return NULL;
}

void pp_add_parameter(struct op_buffer *parameters, const char *name, const char *suffix,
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
	struct pp_http_status status;

	op_buffer_append_text(parameters, op_buffer_text(&server->pins));
	/* Without this, an error could follow half a result under the status of a success. */
	op_buffer_append_text(parameters, "wait_end_of_query=1");
	OP_TRY(op_buffer_check(parameters));
	request.parameters = parameters->bytes;
	request.timeout_seconds = server->timeout_seconds;
	server->failed = true;
	OP_TRY(pp_http_post(server->http, &request, &status, answer));
	if (status.status != HTTP_OK || status.exception)
		return pp_explain_failure(&server->access, status, answer);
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

	/* Otherwise rows for another shard would only be queued when the answer comes. */
	pp_add_parameter(parameters, "insert_distributed_sync", "", "1");
	OP_TRY(post(server, parameters, request, &answer));
	return answer.size ? not_understood(server) : NULL;
}

static void add_set(const struct pp_key_set *set, const char *boundary,
		    struct op_buffer *parameters, struct op_buffer *body)
{
	pp_add_parameter(parameters, set->name, "_structure", "key UInt64");
	pp_add_parameter(parameters, set->name, "_format", "RowBinary");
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

	pp_add_parameter(&parameters, "query", "", sql->bytes);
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
				const char *condition, struct pp_selection selection)
{
	OP_AUTO_BUFFER struct op_buffer columns = { 0 };

	selection.fields = pp_tables[table].fields;
	pp_record_describe(selection.fields, false, &columns);
	OP_TRY(op_buffer_check(&columns));
	return pp_server_select(server, &selection, "SELECT %s FROM `%s`.%s%s WHERE %s",
				columns.bytes, server->access.database, pp_tables[table].name,
				server->suffix, condition);
}

struct op_error *pp_server_execute(struct pp_server *server, const char *format, ...)
{
	OP_AUTO_BUFFER struct op_buffer parameters = { 0 };
	OP_AUTO_BUFFER struct op_buffer sql = { 0 };
	va_list arguments;

	va_start(arguments, format);
	op_buffer_vprintf(&sql, format, arguments);
	va_end(arguments);
	return command(server, &parameters, (struct pp_http_request){ .body = &sql, .once = true });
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
	pp_add_parameter(&parameters, "query", "", sql.bytes);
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
	if (row->version > PP_FLEET_VERSION)
		return op_error_create(
			OP_ERROR_UNSUPPORTED,
			"the database %s at %s has version %" PRIu32
			" of the fleet's schema, and this opscope knows version %d; use a newer opscope, or another database with ?database=NAME",
			server->access.database, server->access.url, row->version,
			PP_FLEET_VERSION);
	return NULL;
}

/* The shard that keeps the fewest days decides for all. */
static struct op_error *read_first_day(struct pp_server *server, const char *suffix, bool *found)
{
	static const struct pp_field fields[] = { PP_FIELD(pp_state_row, first_day, U32), { 0 } };
	struct pp_state_row row = { 0 };
	struct op_error *error =
		pp_server_select(server, &(struct pp_selection){ .fields = fields, .row = &row },
				 "SELECT max(kept) FROM (SELECT argMax(" PP_FIRST_KEPT_DAY
				 ", serial) AS kept FROM `%s`.state%s GROUP BY shard)",
				 server->access.database, suffix);

	if (error && error->kind != OP_ERROR_NOT_FOUND)
		return error;
	server->failed = false;
	server->first_day = row.first_day;
	*found = op_succeeds(error);
	return NULL;
}

/* Schema 1 has no table `state`. A cluster counts as schema 1 until all its shards have one. */
static struct op_error *read_state(struct pp_server *server)
{
	OP_TRY(read_first_day(server, server->suffix, &server->has_sums));
	if (!*server->suffix)
		return NULL;
	return server->has_sums ? pp_server_check_shards(server) :
				  read_first_day(server, "", &(bool){ false });
}

struct op_error *pp_server_check(struct pp_server *server)
{
	OP_SCOPED(op_arena_deinit) struct op_arena arena = { 0 };
	struct pp_version_row row;

	OP_TRY(pp_server_pin_settings(server));
	OP_TRY(pp_server_read_version(server, &arena, &row));
	server->failed = !row.version;
	if (!row.version)
		return op_error_create(
			OP_ERROR_NOT_FOUND,
			"%s has no fleet in the database %s; create one with 'opexport --init-fleet=URL'",
			server->access.url, server->access.database);
	server->suffix = *row.cluster ? PP_CLUSTER_SUFFIX : "";
	server->accepted = true;
	return read_state(server);
}
