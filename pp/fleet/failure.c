// SPDX-License-Identifier: GPL-2.0-or-later
/* Puts a server's error into plain words, without the credentials. */
#include "pp/fleet/server.h"

#include <stdio.h>

#define MOST_QUOTED 300

enum {
	HTTP_UNAUTHORIZED = 401,
	HTTP_FORBIDDEN = 403,
	HTTP_TIMEOUT = 408,
	HTTP_TOO_MANY_REQUESTS = 429,
	HTTP_SERVER_ERROR = 500,
};

enum {
	CAUSE_LOGIN,
	CAUSE_GRANT,
	CAUSE_TABLE,
	CAUSE_SHARD
};

/* By ClickHouse's error codes. Its own text is left out where it would name the user. */
static const struct cause {
	long codes[5];
	enum op_error_kind kind;
	bool quoted;
	const char *meaning;
	const char *remedy;
} causes[] = {
	[CAUSE_LOGIN] = { { 192, 193, 194, 195, 516 },
			  OP_ERROR_PERMISSION,
			  false,
			  "does not accept the credentials",
			  "give the right ones in a file for --credentials, or in OPSCOPE_FLEET_USER and OPSCOPE_FLEET_PASSWORD" },
	[CAUSE_GRANT] = { { 164, 291, 452, 497 },
			  OP_ERROR_PERMISSION,
			  false,
			  "does not let this account do that",
			  "use one that may read the fleet's database, and write it for --push and --init-fleet" },
	[CAUSE_TABLE] = { { 60, 81 },
			  OP_ERROR_NOT_FOUND,
			  true,
			  "lacks a table",
			  "run 'opexport --init-fleet' for each server of the cluster" },
	[CAUSE_SHARD] = { { 32, 209, 210, 279, 519 },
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
	{ { 243 },
	  OP_ERROR_BUSY,
	  true,
	  "has no room left",
	  "keep fewer days with 'opexport --init-fleet --keep', or add a disk" },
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

/* As GRANT takes it, such as "SELECT ON opscope.slices". The server also lists the columns. */
static void name_grant(const struct pp_access *access, const char *answer, struct op_buffer *grant)
{
	const char *need = strstr(answer, "necessary to have ");
	const char *privilege = need ? strstr(need, "grant ") : NULL;
	const char *object = privilege ? strstr(privilege, " ON ") : NULL;
	OP_AUTO_BUFFER struct op_buffer text = { 0 };

	if (!object)
		return;
	privilege += strlen("grant ");
	op_buffer_append(&text, privilege,
			 OP_MIN(strcspn(privilege, "("), (size_t)OP_MAX(object - privilege, 0)));
	op_buffer_append(&text, object, strlen(" ON ") + strcspn(object + strlen(" ON "), " :\n"));
	quote(access, op_buffer_text(&text), grant);
}

/* An exception that came after the status follows the rows that were sent by then. */
static const char *find_exception(const struct op_buffer *body, long exception)
{
	char start[32];
	int length = snprintf(start, sizeof(start), "Code: %ld", exception);
	const char *found = exception && body->size ?
				    memmem(body->bytes, body->size, start, (size_t)length) :
				    NULL;

	return found ? found : exception ? "" : op_buffer_text(body);
}

struct op_error *pp_explain_failure(const struct pp_access *access, struct pp_http_status outcome,
				    const struct op_buffer *body)
{
	const char *answer = find_exception(body, outcome.exception);
	const char *code = op_text_after(answer, "Code: ");
	const struct cause *cause = outcome.exception ? find_cause(outcome.exception) :
				    code	      ? find_cause(strtol(code, NULL, 10)) :
							NULL;
	long status = outcome.status;
	OP_AUTO_BUFFER struct op_buffer words = { 0 };

	if (cause == &causes[CAUSE_GRANT])
		name_grant(access, answer, &words);
	if (words.size)
		return op_error_create(
			cause->kind, "%s %s; %s lacks the grant %s", access->url, cause->meaning,
			strstr(answer, "Received from ") ? "the account in remote_servers" : "it",
			op_buffer_text(&words));
	/* A shard that lacks a table is reported with the code of one that does not answer. */
	if (cause == &causes[CAUSE_SHARD] && strstr(answer, "There is no table "))
		cause = &causes[CAUSE_TABLE];
	if (cause == &causes[CAUSE_LOGIN] && strstr(answer, "Received from "))
		cause = &shard_login;
	if ((!cause || cause == &other_cause) &&
	    (status == HTTP_UNAUTHORIZED || status == HTTP_FORBIDDEN))
		cause = &causes[CAUSE_LOGIN];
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
				       cause == &causes[CAUSE_LOGIN] ? what_is_missing(access) : "",
				       cause->remedy);
	quote(access, answer, &words);
	if (!words.size)
		op_buffer_printf(&words, "code %ld", outcome.exception);
	return op_error_create(cause->kind, "%s %s (%s); %s", access->url, cause->meaning,
			       op_buffer_text(&words), cause->remedy);
}
