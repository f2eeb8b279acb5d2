// SPDX-License-Identifier: GPL-2.0-or-later
/* The client library of debuginfod brings libcurl, so it is loaded only for a download. */
#include "libop/elf/debuginfod.h"

#include <dlfcn.h>
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

#include "libop/base/file.h"
#include "libop/base/text.h"

#define CLIENT_LIBRARY "libdebuginfod.so.1"
#define URLS_VARIABLE "DEBUGINFOD_URLS"
#define CACHE_VARIABLE "DEBUGINFOD_CACHE_PATH"
#define TIMEOUT_VARIABLE "DEBUGINFOD_TIMEOUT"
#define RETRY_VARIABLE "DEBUGINFOD_RETRY_LIMIT"
/* The library's own default. */
#define USUAL_RETRIES 2
#define PROBE_SECONDS 10
#define PROBE_BUILD_ID "0000000000000000000000000000000000000000"
#define FIND_DEBUG_FILE "debuginfod_find_debuginfo"
/* Any further ones are never given up. */
#define MOST_SERVERS 64

typedef void *begin_function(void);
typedef void end_function(void *client);
typedef int find_function(void *client, const char *build_id, int size, char **path);

static void *library;

/*
 * For each word of DEBUGINFOD_URLS, the errno for which that server was given up, or 0. A child
 * can write anything here, so these are only ever compared and shown as numbers or their meanings.
 */
static uint8_t own_failures[MOST_SERVERS], *failures = own_failures;

/* The library takes its settings only from the environment. This changes one within a scope. */
struct setting {
	const char *name;
	char *former;
};

static struct setting setting_change(const char *name, const char *value)
{
	const char *former = getenv(name);
	struct setting setting = { name, former ? strdup(former) : NULL };

	setenv(name, value, 1);
	return setting;
}

static void setting_restore(struct setting *setting)
{
	if (setting->former)
		setenv(setting->name, setting->former, 1);
	else
		unsetenv(setting->name);
	free(setting->former);
}

#define SCOPED_SETTING OP_SCOPED(setting_restore) OP_UNUSED struct setting

static long number_in(const char *variable, long usual)
{
	const char *text = getenv(variable);

	return text ? strtol(text, NULL, 10) : usual;
}

/* A word of DEBUGINFOD_URLS. Start with zeros. */
struct word {
	const char *text;
	int length;
	/* Counts from 1. */
	size_t number;
};

static bool next_word(const char *urls, struct word *word)
{
	const char *next = word->text ? word->text + word->length : urls;

	next += strspn(next, " ");
	*word = (struct word){ next, (int)strcspn(next, " "), word->number + 1 };
	return word->length;
}

static int failure_of(struct word word)
{
	return word.number <= MOST_SERVERS ? failures[word.number - 1] : 0;
}

/* A word such as "ima:enforcing" is a policy for the servers after it. */
static bool is_server_in_use(struct word word)
{
	return !op_text_after(word.text, "ima:") && !failure_of(word);
}

/* A report that started as root has given up the right to write root's cache. */
static bool has_cache(void)
{
	const char *folder = getenv(CACHE_VARIABLE);

	if (!folder)
		folder = getenv("XDG_CACHE_HOME");
	if (folder)
		op_succeeds(op_file_make_directories(folder, 0700));
	else
		folder = getenv("HOME");
	return folder && !access(folder, W_OK | X_OK);
}

static int ask_once(const char *function, const char *build_id, char **path)
{
	begin_function *begin = (begin_function *)dlsym(library, "debuginfod_begin");
	find_function *find = (find_function *)dlsym(library, function);
	end_function *end = (end_function *)dlsym(library, "debuginfod_end");
	void *client = begin && find && end ? begin() : NULL;

	if (!client)
		return -ENOSYS;

	int fd = find(client, build_id, 0, path);

	end(client);
	return fd;
}

/* Whether the library's result means that a server could not be reached, or did not answer. */
static bool is_server_failure(int result)
{
	return result == -ETIME || result == -ECONNREFUSED || result == -ECONNRESET ||
	       result == -EHOSTUNREACH;
}

/* The library would try again after a time-out too, and so wait three times for a silent server. */
static int ask(const char *urls, const char *function, const char *build_id, char **path)
{
	long retries = number_in(RETRY_VARIABLE, USUAL_RETRIES);
	SCOPED_SETTING no_retries = setting_change(RETRY_VARIABLE, "0");
	SCOPED_SETTING servers = setting_change(URLS_VARIABLE, urls);
	int fd;

	do
		fd = ask_once(function, build_id, path);
	while (fd < 0 && fd != -ENOENT && fd != -EFBIG && fd != -ETIME && retries-- > 0);
	return fd;
}

/* The file outlives its folder, through the descriptor. */
static int ask_without_cache(const char *urls, const char *function, const char *build_id)
{
	char folder[] = P_tmpdir "/opscope-debuginfod-XXXXXX";

	if (!mkdtemp(folder))
		return -errno;

	SCOPED_SETTING cache = setting_change(CACHE_VARIABLE, folder);
	int fd = ask(urls, function, build_id, NULL);

	op_succeeds(op_file_remove_tree(AT_FDCWD, folder));
	return fd;
}

/* Asks one server for a build that nobody has. A server that works soon says so. */
static int probe(struct word server)
{
	OP_AUTO_FREE char *url = strndup(server.text, (size_t)server.length);
	long usual = number_in(TIMEOUT_VARIABLE, PROBE_SECONDS);
	char seconds[24];

	snprintf(seconds, sizeof(seconds), "%ld",
		 usual > 0 ? OP_MIN(usual, PROBE_SECONDS) : PROBE_SECONDS);

	SCOPED_SETTING timeout = setting_change(TIMEOUT_VARIABLE, seconds);
	int fd = url ? ask_without_cache(url, FIND_DEBUG_FILE, PROBE_BUILD_ID) : -ENOMEM;

	return fd < 0 ? fd : close(fd);
}

/*
 * Gives up the servers that caused `result`, and tells whether there were any. The library asks all
 * servers at once and does not say which failed, nor whether a download just took too long.
 */
static bool give_up(const char *urls, size_t asked, int result)
{
	bool is_certain = asked == 1 && (result != -ETIME || !number_in("DEBUGINFOD_MAXTIME", 0));
	bool has_given_up = false;

	for (struct word word = { 0 }; next_word(urls, &word) && word.number <= MOST_SERVERS;) {
		if (!is_server_in_use(word))
			continue;

		int own = is_certain ? result : probe(word);

		if (is_server_failure(own)) {
			failures[word.number - 1] = (uint8_t)-own;
			has_given_up = true;
		}
	}
	return has_given_up;
}

bool op_debuginfod_is_wanted(void)
{
	const char *servers = getenv(URLS_VARIABLE);

	return servers && *servers;
}

struct op_error *op_debuginfod_download(const char *build_id, bool executable, int *result,
					struct op_buffer *path)
{
	const char *function = executable ? "debuginfod_find_executable" : FIND_DEBUG_FILE;
	const char *variable = getenv(URLS_VARIABLE);
	OP_AUTO_BUFFER struct op_buffer urls = { 0 }, in_use = { 0 };
	size_t asked = 0;

	if (!variable || !*variable)
		return op_error_create(OP_ERROR_NOT_FOUND, "there is no debuginfod server");
	if (!library)
		library = dlopen(CLIENT_LIBRARY, RTLD_NOW | RTLD_LOCAL);
	if (!library)
		return op_error_create(OP_ERROR_UNSUPPORTED, URLS_VARIABLE
				       " is set, but " CLIENT_LIBRARY
				       " is missing; on Debian, install libdebuginfod1");
	op_buffer_append_text(&urls, variable);
	OP_TRY(op_buffer_check(&urls));
	/* With a blank list the library still looks in its cache, and with an empty one it does
	 * not. */
	op_buffer_append_text(&in_use, " ");
	for (struct word word = { 0 }; next_word(urls.bytes, &word);) {
		asked += is_server_in_use(word);
		if (!failure_of(word))
			op_buffer_printf(&in_use, "%.*s ", word.length, word.text);
	}
	OP_TRY(op_buffer_check(&in_use));

	OP_AUTO_FREE char *kept = NULL;
	int fd = has_cache() ? ask(in_use.bytes, function, build_id, &kept) :
			       ask_without_cache(in_use.bytes, function, build_id);

	if (fd == -ENOENT || (fd < 0 && !asked) ||
	    (is_server_failure(fd) && give_up(urls.bytes, asked, fd)))
		return op_error_create(OP_ERROR_NOT_FOUND, "no debuginfod server has %s", build_id);
	if (fd < 0)
		return op_error_from_errno(-fd, "cannot download from " URLS_VARIABLE " (%s)",
					   urls.bytes);
	op_buffer_append_text(path, kept ? kept : "");
	*result = fd;
	return NULL;
}

void op_debuginfod_share_with_children(void)
{
	if (failures != own_failures)
		return;

	void *shared =
		mmap(NULL, MOST_SERVERS, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);

	if (shared != MAP_FAILED)
		failures = memcpy(shared, own_failures, MOST_SERVERS);
}

struct op_error *op_debuginfod_take_warning(void)
{
	static bool is_taken[MOST_SERVERS];
	const char *urls = getenv(URLS_VARIABLE);

	for (struct word word = { 0 }; urls && next_word(urls, &word);) {
		int failure = failure_of(word);

		if (!failure || is_taken[word.number - 1])
			continue;
		is_taken[word.number - 1] = true;
		return op_error_create(
			OP_ERROR_SYSTEM,
			"the debuginfod server %.*s is not asked again, so names and lines may be missing: %s; check " URLS_VARIABLE
			"%s",
			word.length, word.text,
			failure == ETIME ? "it did not answer in time" : strerror(failure),
			failure == ETIME ? ", or raise " TIMEOUT_VARIABLE : "");
	}
	return NULL;
}
