// SPDX-License-Identifier: LGPL-2.1-or-later
#include "libop/base/safe_path.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <string.h>

#include "libop/base/file.h"
#include "libop/base/privilege.h"

#define PLACE (O_PATH | O_NOFOLLOW | O_CLOEXEC)
/* As many as the kernel follows. */
#define MOST_LINKS 40

int op_safe_path_reopen(int place, int flags)
{
	/* Without O_NONBLOCK, a lease on the file would keep us waiting. */
	return open(op_file_link_of(place).path, flags | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
}

static bool is_invoker(uid_t user)
{
	struct op_account invoker;

	return op_privilege_find_invoker(&invoker) && invoker.user == user;
}

/*
 * Lets other users through whatever root's umask is. A new directory inside the invoking user's own
 * goes to that user.
 */
static void settle_new_directory(int parent, int place)
{
	OP_AUTO_CLOSE int fd = geteuid() == 0 ? openat(place, ".", O_RDONLY | O_CLOEXEC) : -1;
	struct stat outer, own;

	if (fd < 0 || fstat(parent, &outer) < 0 || fstat(fd, &own) < 0 || own.st_uid != 0)
		return;
	if (!is_invoker(outer.st_uid) || fchown(fd, outer.st_uid, outer.st_gid) < 0)
		fchmod(fd, 0755);
}

/* NOLINTBEGIN(misc-no-recursion): MOST_LINKS bounds it. */
static struct op_error *walk(int *directory, const char *path, bool create, int *links);

/* The kernel would follow the links inside the target too, whoever owns them. */
static struct op_error *follow_link(int *directory, const char *path, int link, int *links)
{
	char target[PATH_MAX + 1] = "";

	if (readlinkat(link, "", target, PATH_MAX) < 0 || ++*links > MOST_LINKS)
		return op_error_from_errno(*links > MOST_LINKS ? ELOOP : errno, "cannot open %s",
					   path);
	return walk(directory, target, false, links);
}

/* `name` is the last part of `path`. */
static struct op_error *descend(int *directory, const char *path, const char *name, bool create,
				int *links)
{
	bool is_new = create && mkdirat(*directory, name, 0755) == 0;
	int failure = create && !is_new && errno != EEXIST ? errno : 0;
	OP_AUTO_CLOSE int next = openat(*directory, name, PLACE);
	struct stat status;

	if (next < 0 && failure)
		return op_error_from_errno(failure, "cannot create the directory %s", path);
	if (next < 0 || fstat(next, &status) < 0)
		return op_error_from_errno(errno, "cannot open %s", path);
	if (S_ISLNK(status.st_mode) && geteuid() == 0 && status.st_uid != 0 &&
	    !is_invoker(status.st_uid))
		return op_error_create(
			OP_ERROR_INVALID,
			"%s is a link of user %u, who could point it anywhere; name the directory itself",
			path, status.st_uid);
	if (S_ISLNK(status.st_mode))
		return follow_link(directory, path, next, links);
	if (is_new)
		settle_new_directory(*directory, next);
	/* This also sets off an automount, which a bare O_PATH does not. */
	op_close(&next);
	next = openat(*directory, name, PLACE | O_DIRECTORY);
	if (next < 0 && errno == ENOTDIR)
		return op_error_create(OP_ERROR_SYSTEM, "'%s' is not a directory", path);
	if (next < 0)
		return op_error_from_errno(errno, "cannot open %s", path);
	op_close(directory);
	*directory = op_steal_fd(&next);
	return NULL;
}

static struct op_error *walk(int *directory, const char *path, bool create, int *links)
{
	OP_AUTO_FREE char *walked = strdup(path);

	if (!walked)
		return op_error_no_memory();
	if (*path == '/') {
		op_close(directory);
		*directory = open("/", PLACE);
	}
	for (char *name = walked; *(name += strspn(name, "/"));) {
		char *end = strchrnul(name, '/'), following = *end;

		*end = '\0';
		OP_TRY(descend(directory, walked, name, create, links));
		*end = following;
		name = end;
	}
	return NULL;
}
/* NOLINTEND(misc-no-recursion) */

struct op_error *op_safe_path_open_directory(const char *path, bool create, int *fd)
{
	OP_AUTO_CLOSE int directory = *path == '/' ? -1 : open(".", PLACE);

	OP_TRY(walk(&directory, path, create, &(int){ 0 }));
	*fd = op_steal_fd(&directory);
	return NULL;
}

static struct op_error *refuse(const char *name, const char *wanted)
{
	return op_error_create(OP_ERROR_INVALID, "%s is a link or not a plain %s; remove it", name,
			       wanted);
}

struct op_error *op_safe_path_open_folder(int folder, const char *name, bool create, int *fd)
{
	int failure = create && mkdirat(folder, name, 0775) < 0 && errno != EEXIST ? errno : 0;

	*fd = openat(folder, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	if (*fd >= 0)
		return NULL;
	if (errno == ELOOP || errno == ENOTDIR)
		return refuse(name, "folder");
	return failure ? op_error_from_errno(failure, "cannot create %s", name) :
			 op_error_from_errno(errno, "cannot open %s", name);
}

struct op_error *op_safe_path_open_plain(int folder, const char *name, int *fd, struct stat *status)
{
	OP_AUTO_CLOSE int place = openat(folder, name, PLACE);

	if (place < 0 || fstat(place, status) < 0)
		return op_error_from_errno(errno, "cannot open %s", name);
	if (!S_ISREG(status->st_mode) && !S_ISDIR(status->st_mode))
		return refuse(name, "file");
	*fd = op_safe_path_reopen(place, O_RDONLY);
	return *fd < 0 ? op_error_from_errno(errno, "cannot open %s", name) : NULL;
}

struct op_error *op_safe_path_open_own(int folder, const char *name, int flags, mode_t mode,
				       int *fd)
{
	*fd = openat(folder, name, flags | O_CREAT | O_EXCL | O_CLOEXEC, mode);
	if (*fd >= 0)
		return NULL;

	int failure = errno;
	OP_AUTO_CLOSE int place = openat(folder, name, PLACE);
	struct stat status;

	if (place < 0 || fstat(place, &status) < 0)
		return op_error_from_errno(failure, "cannot write %s", name);
	if (!S_ISREG(status.st_mode) || status.st_nlink > 1)
		return refuse(name, "file");
	*fd = op_safe_path_reopen(place, flags);
	return *fd < 0 ? op_error_from_errno(errno, "cannot write %s", name) : NULL;
}

DIR *op_safe_path_list(int folder)
{
	OP_AUTO_CLOSE int fd = openat(folder, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	DIR *listing = fd < 0 ? NULL : fdopendir(fd);

	if (listing)
		op_steal_fd(&fd);
	return listing;
}

const char *op_safe_path_next(DIR *listing)
{
	for (const struct dirent *entry; listing && (entry = readdir(listing));)
		if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0)
			return entry->d_name;
	return NULL;
}
