// SPDX-License-Identifier: GPL-2.0-or-later
#include "pp/fleet/server.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <stdio.h>
#include <sys/stat.h>

#include "cli/message.h"
#include "libop/base/file.h"

#define DEFAULT_DATABASE "opscope"
#define USER_VARIABLE "OPSCOPE_FLEET_USER"
#define PASSWORD_VARIABLE "OPSCOPE_FLEET_PASSWORD"
#define MOST_CREDENTIAL_BYTES 65536

void pp_access_deinit(struct pp_access *access)
{
	op_arena_deinit(&access->texts);
}

static const char *from_environment(const char *given, const char *variable)
{
	const char *value = given ? given : getenv(variable);

	return value && (given || *value) ? value : NULL;
}

static bool is_identifier(const char *name)
{
	size_t length = 0;

	while (isalnum((unsigned char)name[length]) || name[length] == '_')
		length++;
	return length && !name[length] && !isdigit((unsigned char)*name);
}

static bool is_loopback_ipv4(struct in_addr address)
{
	return address.s_addr == htonl(INADDR_ANY) ||
	       ntohl(address.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
}

/* `host` is the rest of a URL, from its host on. */
static bool is_loopback(const char *host)
{
	bool is_ipv6 = *host == '[';
	size_t length = strcspn(host + is_ipv6, is_ipv6 ? "]%" : ":/?#");
	char name[INET6_ADDRSTRLEN];
	struct in6_addr ipv6;
	struct in_addr ipv4;

	if (length >= sizeof(name))
		return false;
	snprintf(name, sizeof(name), "%.*s", (int)length, host + is_ipv6);
	if (!is_ipv6)
		return !strcasecmp(name, "localhost") || !strcasecmp(name, "localhost.") ||
		       (inet_aton(name, &ipv4) && is_loopback_ipv4(ipv4));
	if (inet_pton(AF_INET6, name, &ipv6) != 1)
		return false;
	ipv4.s_addr = ipv6.s6_addr32[3];
	return IN6_IS_ADDR_LOOPBACK(&ipv6) || IN6_IS_ADDR_UNSPECIFIED(&ipv6) ||
	       (IN6_IS_ADDR_V4MAPPED(&ipv6) && is_loopback_ipv4(ipv4));
}

static struct op_error *parse_url(struct pp_access *access, const char *url)
{
	size_t length = strcspn(url, "?#");
	const char *host = op_text_after(url, "https://");

	if (strchr(url, '@'))
		return op_error_create(
			OP_ERROR_INVALID,
			"a URL must not hold credentials, which others could see; put them in a file for --credentials, or in " USER_VARIABLE
			" and " PASSWORD_VARIABLE);
	if (!host)
		host = op_text_after(url, "http://");
	if (!host || strchr(":/?#", *host) || strpbrk(url, " \t\r\n"))
		return op_error_create(
			OP_ERROR_INVALID,
			"the fleet's URL is that of ClickHouse's HTTP interface, such as https://HOST:8443 or http://HOST:8123");
	access->is_loopback = is_loopback(host);
	access->database =
		url[length] ? op_text_after(url + length, "?database=") : DEFAULT_DATABASE;
	if (!access->database || !is_identifier(access->database))
		return op_error_create(
			OP_ERROR_INVALID,
			"the only parameter of the fleet's URL is ?database=NAME, in letters, digits and _; credentials go in a file for --credentials");
	access->url = op_arena_copy_text(&access->texts, url, length);
	return access->url ? NULL : op_error_no_memory();
}

/* The variables' own names work too, so that one file can serve a shell or systemd as well. */
static const char **field_named(struct pp_access *access, const char *key)
{
	if (op_text_after(key, "export "))
		key += strlen("export ");
	if (!strcasecmp(key, "user") || !strcasecmp(key, "username") || !strcmp(key, USER_VARIABLE))
		return &access->user;
	if (!strcasecmp(key, "password") || !strcmp(key, PASSWORD_VARIABLE))
		return &access->password;
	return NULL;
}

static struct op_error *read_credentials(struct pp_access *access, const char *path)
{
	OP_AUTO_BUFFER struct op_buffer content = { 0 };
	struct op_lines lines;
	struct stat status;

	OP_TRY(op_file_read(AT_FDCWD, path, MOST_CREDENTIAL_BYTES, &content));
	OP_TRY(op_lines_init(&lines, &content, path));
	for (char *line; (line = op_lines_next(&lines));) {
		line = op_text_trim(line);
		if (!*line || *line == '#')
			continue;

		const char *key = op_text_trim(strsep(&line, "="));
		const char **field = line ? field_named(access, key) : NULL;

		if (!field || *field)
			return op_error_create(
				OP_ERROR_INVALID,
				"%s:%u: expected one line 'user=NAME' and one 'password=TEXT'",
				path, lines.number);
		*field = op_arena_strdup(&access->texts, op_text_unquote(op_text_trim(line)));
		if (!*field)
			return op_error_no_memory();
	}
	if (!access->user && !access->password)
		return op_error_create(
			OP_ERROR_INVALID,
			"%s holds no credentials; write the lines 'user=NAME' and 'password=TEXT'",
			path);
	if (!stat(path, &status) && (status.st_mode & S_IROTH))
		cli_warn("everyone can read %s; run 'chmod 600' on it", path);
	return NULL;
}

struct op_error *pp_access_init(struct pp_access *access, const struct pp_fleet_options *options)
{
	const char *credentials =
		from_environment(options->credentials, "OPSCOPE_FLEET_CREDENTIALS");

	OP_TRY(parse_url(access, options->url));
	access->ca_file = from_environment(options->ca_file, "OPSCOPE_FLEET_CA_FILE");
	if (credentials)
		OP_TRY(read_credentials(access, credentials));
	access->user = from_environment(access->user, USER_VARIABLE);
	access->password = from_environment(access->password, PASSWORD_VARIABLE);
	if (access->password && *access->password && !access->is_loopback &&
	    op_text_after(access->url, "http://"))
		cli_warn("the password travels unencrypted to %s; use https", access->url);
	return NULL;
}
