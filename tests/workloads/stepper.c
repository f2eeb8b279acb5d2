// SPDX-License-Identifier: GPL-2.0-or-later
/*
 * To be preloaded: the first process stops itself before each call that opens, makes, renames or
 * removes a session's folder or database, so that a test can act at just that moment.
 */
#include <dlfcn.h>
#include <fcntl.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define REAL(name) ((__typeof__(name) *)dlsym(RTLD_NEXT, #name))

static pid_t first;

__attribute__((constructor)) static void note_first(void)
{
	first = getpid();
	unsetenv("LD_PRELOAD");
}

static void stop_for(const char *path)
{
	if (getpid() == first &&
	    (strstr(path, "profile.db") || strstr(path, "current") || strstr(path, "previous")))
		raise(SIGSTOP);
}

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): glibc has reserved ones.
int open64(const char *path, int flags, ...)
{
	va_list rest;

	va_start(rest, flags);

	mode_t mode = va_arg(rest, mode_t);

	va_end(rest);
	stop_for(path);
	return REAL(open64)(path, flags, mode);
}

int open(const char *path, int flags, ...) __attribute__((alias("open64")));

int mkdirat(int folder, const char *path, mode_t mode)
{
	stop_for(path);
	return REAL(mkdirat)(folder, path, mode);
}

int unlinkat(int folder, const char *path, int flags)
{
	stop_for(path);
	return REAL(unlinkat)(folder, path, flags);
}

int rename(const char *from, const char *to)
{
	stop_for(from);
	return REAL(rename)(from, to);
}

int renameat(int from_folder, const char *from, int to_folder, const char *to)
{
	stop_for(from);
	return REAL(renameat)(from_folder, from, to_folder, to);
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
