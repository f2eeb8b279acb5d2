// SPDX-License-Identifier: GPL-2.0-or-later
#include "daemon/session_dir.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "cli/message.h"
#include "daemon/commit/image_cache.h"
#include "libop/base/file.h"
#include "libop/base/text.h"
#include "libop/store/layout.h"
#include "libop/store/legacy.h"

/* A recorder that was just killed holds its lock until the kernel has cleared it away. */
#define LOCK_ATTEMPTS 50
#define LOCK_PAUSE_MICROSECONDS 20000

static char *in_samples(const char *session_dir, const char *name)
{
	return op_text_format("%s/" OP_SAMPLES_FOLDER "/%s", session_dir, name);
}

static struct op_error *advise_on_writing(struct op_error *error)
{
	return op_error_advise(error,
			       "choose a directory that you can write to with --session-dir=DIR%s",
			       geteuid() ? ", or use sudo" : "");
}

/* Root may be writing where another user can put links. */
static struct op_error *open_own_file(const char *path, int flags, int *result)
{
	struct stat status;

	if (!path)
		return op_error_no_memory();

	OP_AUTO_CLOSE int fd =
		open(path, flags | O_CREAT | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC, 0644);

	if (fd < 0 || fstat(fd, &status) < 0)
		return advise_on_writing(op_error_from_errno(errno, "cannot write %s", path));
	if (!S_ISREG(status.st_mode) || status.st_nlink > 1)
		return op_error_create(OP_ERROR_INVALID, "%s is not a plain file; remove it", path);
	*result = op_steal_fd(&fd);
	return NULL;
}

static bool is_same_file(int one, int other)
{
	struct stat a, b;

	return fstat(one, &a) == 0 && fstat(other, &b) == 0 && a.st_dev == b.st_dev &&
	       a.st_ino == b.st_ino;
}

static struct op_error *name_holder(const char *session_dir, const char *lock_path)
{
	int64_t pid = 0;

	op_error_destroy(op_file_read_number(AT_FDCWD, lock_path, &pid));
	return op_error_create(
		OP_ERROR_BUSY,
		"pid %lld is recording into %s; end it ('opcontrol --shutdown', if it is the daemon), or choose another --session-dir",
		(long long)pid, session_dir);
}

struct op_error *session_dir_lock(const char *session_dir, int *lock)
{
	OP_AUTO_FREE char *samples = in_samples(session_dir, "");
	OP_AUTO_FREE char *path = op_text_format("%s/" OP_LOCK_FILE, session_dir);
	struct op_error *error =
		samples ? op_file_make_directories(samples, 0755) : op_error_no_memory();
	OP_AUTO_CLOSE int fd = -1;

	if (error)
		return advise_on_writing(error);
	OP_TRY(open_own_file(path, O_RDWR, &fd));
	if (is_same_file(fd, *lock))
		return NULL;
	for (int attempt = 1; flock(fd, LOCK_EX | LOCK_NB) < 0; attempt++) {
		if (errno != EWOULDBLOCK)
			return op_error_from_errno(errno, "cannot lock %s", path);
		if (attempt == LOCK_ATTEMPTS)
			return name_holder(session_dir, path);
		usleep(LOCK_PAUSE_MICROSECONDS);
	}
	/* The number is only a courtesy, and --reset has to work on a full disk. */
	if (ftruncate(fd, 0) == 0)
		dprintf(fd, "%d", (int)getpid());
	op_close(lock);
	*lock = op_steal_fd(&fd);
	return NULL;
}

void session_dir_unlock(int *lock)
{
	if (*lock >= 0 && ftruncate(*lock, 0) == 0)
		flock(*lock, LOCK_UN);
	op_close(lock);
}

struct op_error *session_dir_open_log(const char *session_dir, const char *name, int *fd)
{
	OP_AUTO_FREE char *path = in_samples(session_dir, name);

	return open_own_file(path, O_WRONLY | O_APPEND, fd);
}

struct op_error *session_dir_reset(const char *session_dir)
{
	OP_AUTO_FREE char *current = in_samples(session_dir, OP_CURRENT_SESSION);

	OP_TRY(current ? op_file_remove_tree(AT_FDCWD, current) : op_error_no_memory());
	/* If a saved session cannot be read, there is no telling which copies it needs. */
	op_error_destroy(image_cache_prune(session_dir, INT64_MAX));
	return NULL;
}

/* A session that we cannot read may be worth keeping. */
static bool has_content(const char *folder)
{
	OP_AUTO(op_profile_destroy) struct op_profile *profile = NULL;

	if (op_legacy_is_session(folder))
		return true;

	OP_AUTO(op_error_destroy) struct op_error *error = op_profile_load(folder, &profile);

	return error ? error->kind != OP_ERROR_NOT_FOUND :
		       profile->counts.count || profile->losses.count;
}

struct op_error *session_dir_save(const char *session_dir, const char *name, bool *saved)
{
	OP_AUTO_FREE char *current = in_samples(session_dir, OP_CURRENT_SESSION);
	OP_AUTO_FREE char *target = in_samples(session_dir, name);
	struct stat status;

	if (!current || !target)
		return op_error_no_memory();
	if (!*name || *name == '.' || strchr(name, '/') || strcmp(name, OP_CURRENT_SESSION) == 0)
		return op_error_create(
			OP_ERROR_INVALID,
			"a session cannot be called '%s'; choose a name that has no slash, does not start with a dot and is not '" OP_CURRENT_SESSION
			"'",
			name);
	if (lstat(target, &status) == 0)
		return op_error_create(OP_ERROR_INVALID,
				       "%s exists already; choose another name, or remove it",
				       target);
	*saved = has_content(current);
	if (*saved && rename(current, target) < 0)
		return op_error_from_errno(errno, "cannot save the session as %s", target);
	return NULL;
}

struct op_error *session_dir_spare_old_samples(const char *session_dir, const char *name)
{
	OP_AUTO_FREE char *folder = in_samples(session_dir, name);

	if (!folder)
		return op_error_no_memory();
	for (unsigned int number = 1; op_legacy_is_session(folder); number++) {
		OP_AUTO_FREE char *target =
			op_text_format("%s/" OP_SAMPLES_FOLDER "/oprofile-%u", session_dir, number);

		if (!target)
			return op_error_no_memory();
		if (access(target, F_OK) == 0)
			continue;
		if (rename(folder, target) < 0)
			return advise_on_writing(
				op_error_from_errno(errno, "cannot rename %s", folder));
		cli_note("OProfile's samples in %s are kept as session:%s", folder,
			 op_file_base_name(target));
	}
	return NULL;
}

struct op_error *session_dir_rotate(const char *session_dir)
{
	OP_AUTO_FREE char *current = in_samples(session_dir, OP_CURRENT_SESSION);
	OP_AUTO_FREE char *previous = in_samples(session_dir, OP_PREVIOUS_SESSION);

	if (!current || !previous)
		return op_error_no_memory();
	OP_TRY(session_dir_spare_old_samples(session_dir, OP_CURRENT_SESSION));
	if (access(current, F_OK) < 0)
		return NULL;
	OP_TRY(session_dir_spare_old_samples(session_dir, OP_PREVIOUS_SESSION));
	OP_TRY(op_file_remove_tree(AT_FDCWD, previous));
	if (rename(current, previous) < 0)
		return advise_on_writing(op_error_from_errno(errno, "cannot rename %s", current));
	return NULL;
}

void session_dir_mark_dump(const char *session_dir)
{
	OP_AUTO_FREE char *path = op_text_format("%s/complete_dump", session_dir);
	OP_AUTO_CLOSE int fd = -1;

	if (op_succeeds(open_own_file(path, O_WRONLY, &fd)))
		dprintf(fd, "1\n");
}
