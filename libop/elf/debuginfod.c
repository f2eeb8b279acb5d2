// SPDX-License-Identifier: GPL-2.0-or-later
/* The client library of debuginfod brings libcurl, so it is loaded only for a download. */
#include "libop/elf/debug_file.h"

#include <dlfcn.h>
#include <errno.h>
#include <stdio.h>

#include "libop/base/file.h"

#define CLIENT_LIBRARY "libdebuginfod.so.1"
#define CACHE_VARIABLE "DEBUGINFOD_CACHE_PATH"

typedef void *begin_function(void);
typedef void end_function(void *client);
typedef int find_function(void *client, const char *build_id, int size, char **path);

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

static int ask(void *library, const char *function, const char *build_id, char **path)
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

/* The file outlives its folder, through the descriptor. */
static int ask_without_cache(void *library, const char *function, const char *build_id)
{
	char folder[] = P_tmpdir "/opscope-debuginfod-XXXXXX";

	if (!mkdtemp(folder))
		return -errno;

	int fd =
		setenv(CACHE_VARIABLE, folder, 1) ? -errno : ask(library, function, build_id, NULL);

	op_succeeds(op_file_remove_tree(AT_FDCWD, folder));
	return fd;
}

bool op_debuginfod_is_wanted(void)
{
	const char *servers = getenv("DEBUGINFOD_URLS");

	return servers && *servers;
}

struct op_error *op_debuginfod_download(const char *build_id, bool executable, int *result,
					struct op_buffer *path)
{
	const char *function =
		executable ? "debuginfod_find_executable" : "debuginfod_find_debuginfo";
	static void *library;
	static bool cached;

	if (!op_debuginfod_is_wanted())
		return op_error_create(OP_ERROR_NOT_FOUND, "there is no debuginfod server");
	if (!library) {
		library = dlopen(CLIENT_LIBRARY, RTLD_NOW | RTLD_LOCAL);
		cached = has_cache();
	}
	if (!library)
		return op_error_create(OP_ERROR_UNSUPPORTED,
				       "DEBUGINFOD_URLS is set, but " CLIENT_LIBRARY
				       " is missing; on Debian, install libdebuginfod1");

	OP_AUTO_FREE char *kept = NULL;
	int fd = cached ? ask(library, function, build_id, &kept) :
			  ask_without_cache(library, function, build_id);

	if (fd == -ENOENT)
		return op_error_create(OP_ERROR_NOT_FOUND, "no debuginfod server has %s", build_id);
	if (fd < 0)
		return op_error_from_errno(-fd, "cannot download from DEBUGINFOD_URLS (%s)",
					   getenv("DEBUGINFOD_URLS"));
	op_buffer_append_text(path, kept ? kept : "");
	*result = fd;
	return NULL;
}
