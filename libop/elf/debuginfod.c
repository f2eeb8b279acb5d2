// SPDX-License-Identifier: GPL-2.0-or-later
#include "libop/elf/debuginfod.h"

#include <dlfcn.h>
#include <errno.h>
#include <stdio.h>

#include "libop/base/file.h"

#define CLIENT_LIBRARY "libdebuginfod.so.1"
#define CACHE_VARIABLE "DEBUGINFOD_CACHE_PATH"

typedef void *begin_function(void);
typedef void end_function(void *client);
typedef int find_function(void *client, const char *build_id, int size, char **path);

/* A server that is down would otherwise cost its time-out for every image. */
static bool given_up;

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

static struct op_error *fetch(const char *function, const char *build_id, struct op_elf **elf)
{
	static void *library;
	static bool cached;
	const char *servers = getenv("DEBUGINFOD_URLS");

	if (!servers || !*servers || given_up)
		return op_error_create(OP_ERROR_NOT_FOUND, "there is no debuginfod server");
	if (!library) {
		library = dlopen(CLIENT_LIBRARY, RTLD_NOW | RTLD_LOCAL);
		cached = has_cache();
	}
	given_up = !library;
	if (!library)
		return op_error_create(OP_ERROR_UNSUPPORTED,
				       "DEBUGINFOD_URLS is set, but " CLIENT_LIBRARY
				       " is missing; on Debian, install libdebuginfod1");

	OP_AUTO_FREE char *path = NULL;
	OP_AUTO_CLOSE int fd = cached ? ask(library, function, build_id, &path) :
					ask_without_cache(library, function, build_id);

	if (fd >= 0)
		return op_elf_open(fd, path ? path : "the file from debuginfod", 0, elf);
	given_up = fd != -ENOENT && fd != -EFBIG;
	if (fd == -ENOENT)
		return op_error_create(OP_ERROR_NOT_FOUND, "no debuginfod server has %s", build_id);
	return op_error_from_errno(-fd, "cannot download from DEBUGINFOD_URLS (%s)", servers);
}

struct op_error *op_debuginfod_debug_file(const char *build_id, struct op_elf **elf)
{
	return fetch("debuginfod_find_debuginfo", build_id, elf);
}

struct op_error *op_debuginfod_executable(const char *build_id, struct op_elf **elf)
{
	return fetch("debuginfod_find_executable", build_id, elf);
}
