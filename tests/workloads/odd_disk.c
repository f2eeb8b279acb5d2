// SPDX-License-Identifier: GPL-2.0-or-later
/*
 * To be preloaded: a session's files act as on the file system that ODD_DISK names.
 *   jffs2     has no shared writable mappings, and no mknod().
 *   nfs       has its own magic number, shows no other machine the locks on a folder, and renames a
 *             database that is removed. That cannot go while the file "in-use" is in ODD_DISK_TOP.
 *   lockless  has no locks.
 */
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/magic.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#define REAL(name) ((__typeof__(name) *)dlsym(RTLD_NEXT, #name))
#define HIDDEN_NAME ".nfs0001"

static bool is_kind(const char *kind)
{
	const char *wanted = getenv("ODD_DISK");

	return wanted && strcmp(wanted, kind) == 0;
}

static bool is_on(const char *kind, int fd)
{
	const char *top = getenv("ODD_DISK_TOP");
	char link[32], path[PATH_MAX] = "";

	snprintf(link, sizeof(link), "/proc/self/fd/%d", fd);
	return top && is_kind(kind) && readlink(link, path, sizeof(path) - 1) > 0 &&
	       strncmp(path, top, strlen(top)) == 0;
}

static int fail(int number)
{
	errno = number;
	return -1;
}

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): glibc has reserved ones.
void *mmap64(void *address, size_t size, int rights, int flags, int fd, off64_t offset)
{
	if (!(flags & MAP_SHARED) || !(rights & PROT_WRITE) || !is_on("jffs2", fd))
		return REAL(mmap64)(address, size, rights, flags, fd, offset);
	errno = EINVAL;
	return MAP_FAILED;
}

void *mmap(void *address, size_t size, int rights, int flags, int fd, off_t offset)
{
	return mmap64(address, size, rights, flags, fd, offset);
}

int mknod(const char *path, mode_t mode, dev_t device)
{
	return is_kind("jffs2") ? fail(ENOSYS) : REAL(mknod)(path, mode, device);
}

int fstatfs64(int fd, struct statfs64 *system)
{
	int result = REAL(fstatfs64)(fd, system);

	if (result == 0 && is_on("nfs", fd))
		system->f_type = NFS_SUPER_MAGIC;
	return result;
}

int fstatfs(int fd, struct statfs *system)
{
	int result = REAL(fstatfs)(fd, system);

	if (result == 0 && is_on("nfs", fd))
		system->f_type = NFS_SUPER_MAGIC;
	return result;
}

int fcntl64(int fd, int command, ...)
{
	bool locks = command == F_SETLK || command == F_GETLK || command == F_OFD_SETLK ||
		     command == F_OFD_GETLK;
	struct stat status;
	va_list rest;

	va_start(rest, command);

	void *argument = va_arg(rest, void *);

	va_end(rest);
	if (!locks)
		return REAL(fcntl64)(fd, command, argument);
	if (fstat(fd, &status) == 0 && S_ISDIR(status.st_mode)) {
		if (command == F_OFD_SETLK && is_on("nfs", fd))
			return 0;
	} else if (is_on("lockless", fd)) {
		return fail(ENOLCK);
	}
	return REAL(fcntl64)(fd, command, argument);
}

int fcntl(int fd, int command, ...) __attribute__((alias("fcntl64")));

int flock(int fd, int operation)
{
	return is_on("lockless", fd) ? fail(ENOLCK) : REAL(flock)(fd, operation);
}

int unlinkat(int folder, const char *name, int flags)
{
	char mark[PATH_MAX];

	snprintf(mark, sizeof(mark), "%s/in-use", getenv("ODD_DISK_TOP"));
	if (!is_on("nfs", folder) || access(mark, F_OK) < 0)
		return REAL(unlinkat)(folder, name, flags);
	if (strcmp(name, "profile.db") == 0)
		return renameat(folder, name, folder, HIDDEN_NAME);
	return strcmp(name, HIDDEN_NAME) == 0 ? fail(EBUSY) : REAL(unlinkat)(folder, name, flags);
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
