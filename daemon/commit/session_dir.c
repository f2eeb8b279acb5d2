// SPDX-License-Identifier: GPL-2.0-or-later
#include "daemon/commit/session_dir.h"

#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>

#include "cli/message.h"
#include "daemon/commit/image_cache.h"
#include "daemon/system/procfs.h"
#include "libop/base/clock.h"
#include "libop/base/file.h"
#include "libop/base/safe_path.h"
#include "libop/base/text.h"
#include "libop/legacy/legacy.h"
#include "libop/sandbox/accounts.h"

#define LOCK_ATTEMPTS 50
/* A recorder that was killed holds its lock while the kernel closes its events, CPU by CPU. */
#define LOCK_ATTEMPTS_WHILE_EXITING 3000
#define LOCK_PAUSE_MICROSECONDS 20000
#define REMOVAL_ATTEMPTS 10
#define REMAINS_PREFIX ".removed-"

static struct op_error *advise_on_writing(struct op_error *error)
{
	if (!error || error->kind == OP_ERROR_INVALID)
		return error;
	return op_error_advise(error,
			       "choose a directory that you can write to with --session-dir=DIR%s",
			       geteuid() && !split_has_broker() ? ", or use sudo" : "");
}

static struct op_error *in_directory(const struct session_dir *dir, struct op_error *error)
{
	return error ? advise_on_writing(op_error_prefix(error, "%s", dir->path)) : NULL;
}

static struct op_error *in_samples(const struct session_dir *dir, struct op_error *error)
{
	return error ? op_error_prefix(error, "%s/" OP_SAMPLES_FOLDER, dir->path) : NULL;
}

static struct op_error *open_part(const struct session_dir *dir, enum session_part part, int *fd)
{
	return broker_session_part(dir->top, &dir->access, part, fd);
}

static uint32_t holder_of(int lock)
{
	char pid[16] = "";

	return pread(lock, pid, sizeof(pid) - 1, 0) > 0 ? (uint32_t)strtoul(pid, NULL, 10) : 0;
}

static struct op_error *locking_error(const struct session_dir *dir)
{
	int number = errno;
	struct op_error *error =
		op_error_from_errno(number, "cannot lock %s/" OP_LOCK_FILE, dir->path);

	if (!op_file_lacks_locks(number))
		return error;
	return op_error_advise(
		error,
		"recording needs file locks, so mount the file system with them (NFS: start its lock service, or use -o nolock), or choose another --session-dir");
}

static struct op_error *wait_for_lock(const struct session_dir *dir, int lock)
{
	int most_attempts = LOCK_ATTEMPTS;

	/* The store takes this other kind of lock, which a file system can lack by itself. */
	if (!op_file_has_locks(lock))
		return locking_error(dir);
	for (int attempt = 1; flock(lock, LOCK_EX | LOCK_NB) < 0; attempt++) {
		if (errno != EWOULDBLOCK)
			return locking_error(dir);
		if (attempt == most_attempts)
			return op_error_create(
				OP_ERROR_BUSY,
				"pid %u is recording into %s; end it ('opcontrol --shutdown', if it is the daemon), or choose another --session-dir",
				holder_of(lock), dir->path);
		if (procfs_is_exiting(holder_of(lock)))
			most_attempts = LOCK_ATTEMPTS_WHILE_EXITING;
		usleep(LOCK_PAUSE_MICROSECONDS);
	}
	return NULL;
}

static struct op_error *take_lock(struct session_dir *dir)
{
	OP_AUTO_CLOSE int fd = -1;

	OP_TRY(in_directory(dir, open_part(dir, SESSION_LOCK, &fd)));
	OP_TRY(wait_for_lock(dir, fd));
	/* The pid in the file is only for messages, and --reset has to work on a full disk. */
	if (ftruncate(fd, 0) == 0)
		dprintf(fd, "%d", (int)getpid());
	op_close(&dir->lock);
	dir->lock = op_steal_fd(&fd);
	return NULL;
}

struct op_error *session_dir_lock(struct session_dir *dir, const char *path)
{
	dir->path = path;
	OP_TRY(advise_on_writing(op_safe_path_open_directory(path, true, &dir->top)));
	return take_lock(dir);
}

void session_dir_close(struct session_dir *dir)
{
	if (dir->lock >= 0 && ftruncate(dir->lock, 0) == 0)
		flock(dir->lock, LOCK_UN);
	op_close(&dir->lock);
	op_close(&dir->samples);
	op_close(&dir->images);
	op_close(&dir->top);
}

static bool is_gone(int fd)
{
	struct stat status;

	return fd < 0 || (fstat(fd, &status) == 0 && !status.st_nlink);
}

bool session_dir_is_gone(const struct session_dir *dir)
{
	return is_gone(dir->top);
}

struct op_error *session_dir_restore(struct session_dir *dir)
{
	if (session_dir_is_gone(dir))
		return op_error_create(
			OP_ERROR_NOT_FOUND,
			"%s has been removed under the daemon; 'opcontrol --start' begins afresh",
			dir->path);
	if (is_gone(dir->lock))
		OP_TRY(take_lock(dir));
	if (is_gone(dir->samples)) {
		op_close(&dir->samples);
		OP_TRY(in_directory(dir, open_part(dir, SESSION_SAMPLES, &dir->samples)));
		if (dir->access.is_private && dir->access.invoker != NO_USER &&
		    !access_has_list(dir->samples))
			cli_warn(
				"this file system has no access control lists, so user %u needs sudo, or the group " ACCOUNT_NAME
				", to read the session",
				dir->access.invoker);
	}
	if (!dir->wants_images || !is_gone(dir->images))
		return NULL;
	op_close(&dir->images);

	struct op_error *error = open_part(dir, SESSION_IMAGES, &dir->images);

	dir->wants_images = !error;
	if (error)
		cli_warn_of(
			op_error_prefix(error, "no copies of images are kept in %s", dir->path));
	return NULL;
}

/* Some file systems, such as FAT, have no owners, and a user namespace may have only root. */
static bool can_give_away(int folder, struct op_account account)
{
	OP_AUTO_CLOSE int samples = -1;
	struct stat status;

	if (!op_succeeds(op_safe_path_open_folder(folder, OP_SAMPLES_FOLDER, true, &samples)) ||
	    fstat(samples, &status) < 0 || status.st_uid == account.user)
		return true;

	bool can = fchown(samples, account.user, (gid_t)-1) == 0;
	uid_t former = status.st_uid;

	can = can && fstat(samples, &status) == 0 && status.st_uid == account.user;
	return fchown(samples, former, (gid_t)-1) == 0 && can;
}

static struct access choose_access(int folder, bool system_wide)
{
	struct access access = { .is_private = system_wide || geteuid() == 0,
				 .owner = { geteuid(), getegid() },
				 .invoker = op_accounts_invoking_user(),
				 .spare_recorder = NO_USER };
	struct stat status = { 0 };

	if (geteuid() != 0)
		return access;
	access.spare_recorder = op_accounts_spare_recorder();

	struct op_account account = op_accounts_recorder(access.spare_recorder);

	fstat(folder, &status);
	access.invoker_removes = status.st_uid == access.invoker;
	access.group_reads = can_give_away(folder, account);
	if (access.group_reads)
		access.owner = account;
	else
		cli_warn(
			"the session's files cannot be given to user %u here, so the recorder keeps root's id, without its capabilities",
			account.user);
	return access;
}

struct op_error *session_dir_prepare(struct session_dir *dir, bool system_wide, bool wants_images)
{
	dir->access = choose_access(dir->top, system_wide);
	if (dir->access.is_private)
		umask(dir->access.group_reads ? 027 : 077);
	/* Copies from earlier recordings are still ours to prune. */
	dir->wants_images = wants_images || faccessat(dir->top, OP_IMAGES_FOLDER, F_OK, 0) == 0;
	return session_dir_restore(dir);
}

struct op_error *session_dir_enter(struct session_dir *dir, const char *path)
{
	struct stat status;

	OP_TRY(session_dir_lock(dir, path));
	OP_TRY(in_directory(
		dir, op_safe_path_open_folder(dir->top, OP_SAMPLES_FOLDER, true, &dir->samples)));
	op_error_destroy(op_safe_path_open_folder(dir->top, OP_IMAGES_FOLDER, false, &dir->images));
	if (fstat(dir->samples, &status) < 0)
		return op_error_from_errno(errno, "cannot open %s", dir->path);
	/* Sessions that root has put into another's folder are still root's to remove. */
	struct stat current = status;

	fstatat(dir->samples, OP_CURRENT_SESSION, &current, AT_SYMLINK_NOFOLLOW);
	if (!status.st_uid || !current.st_uid)
		return NULL;
	return op_privilege_become((struct op_account){ status.st_uid, status.st_gid });
}

static struct op_error *open_log(const struct session_dir *dir, const char *name, int *fd)
{
	return advise_on_writing(in_samples(
		dir, op_safe_path_open_own(dir->samples, name, O_WRONLY | O_APPEND, 0664, fd)));
}

struct op_error *session_dir_open_log(const struct session_dir *dir, const char *name, int *fd)
{
	OP_AUTO_CLOSE int former = -1;

	OP_TRY(open_log(dir, name, &former));
	access_prepare_append(&dir->access, dir->samples, former);
	/* A full disk must not stop the recording, so a log that cannot be copied is set aside. */
	if (!op_succeeds(exposed_file_replace(dir->samples, name))) {
		char older[NAME_MAX + 1];

		snprintf(older, sizeof(older), "%s.old", name);
		OP_TRY(session_dir_rename(dir, name, older));
	}
	return open_log(dir, name, fd);
}

struct op_error *session_dir_prepare_append(const struct session_dir *dir, int folder)
{
	if (!access_prepare_append(&dir->access, dir->samples, folder))
		cli_warn(
			"%s/" OP_SAMPLES_FOLDER
			"/%s holds what another user recorded, so user %u needs sudo, or the group " ACCOUNT_NAME
			", to read it; a new session, as after 'opcontrol --save=NAME', needs neither",
			dir->path, dir->session, dir->access.invoker);
	OP_TRY(in_samples(dir, exposed_file_replace(folder, OP_DATABASE_FILE "-wal")));
	return in_samples(dir, exposed_file_replace(folder, OP_DATABASE_FILE));
}

struct op_error *session_dir_open_current(const struct session_dir *dir, int *fd)
{
	if (op_succeeds(op_safe_path_open_folder(dir->samples, dir->session, false, fd)))
		return NULL;
	OP_TRY(in_samples(dir, op_safe_path_open_folder(dir->samples, dir->session, true, fd)));
	/* SQLite makes only the folder's content last through a power cut. */
	fsync(dir->samples);
	return NULL;
}

/*
 * NFS and FUSE keep a removed file under a hidden name for as long as a report has it open, and so
 * its folder cannot go yet. Such a folder gets a hidden name too, until the next removal.
 */
static bool hide_remains(const struct session_dir *dir, const char *name)
{
	char hidden[64];

	snprintf(hidden, sizeof(hidden), REMAINS_PREFIX "%" PRId64, op_clock_ns(CLOCK_REALTIME));
	return renameat(dir->samples, name, dir->samples, hidden) == 0;
}

static void remove_remains(const struct session_dir *dir)
{
	OP_AUTO(closedir) DIR *listing = op_safe_path_list(dir->samples);

	for (const char *name; (name = op_safe_path_next(listing));)
		if (op_text_after(name, REMAINS_PREFIX))
			op_error_destroy(op_file_remove_tree(dir->samples, name));
}

/* The database goes first: a report, or a start after a crash, must not find it without its WAL. */
struct op_error *session_dir_remove(const struct session_dir *dir, const char *name)
{
	OP_AUTO_CLOSE int folder = -1;

	remove_remains(dir);
	if (op_succeeds(op_safe_path_open_folder(dir->samples, name, false, &folder)))
		OP_TRY(in_samples(dir, op_file_remove_tree(folder, OP_DATABASE_FILE)));
	/* A report that had just opened it makes the WAL again. */
	for (int attempt = 1; attempt < REMOVAL_ATTEMPTS; attempt++)
		if (op_succeeds(op_file_remove_tree(dir->samples, name)))
			return NULL;

	OP_AUTO(op_error_destroy) struct op_error *error = op_file_remove_tree(dir->samples, name);

	if (error && (error->number == EBUSY || error->number == ENOTEMPTY) &&
	    hide_remains(dir, name))
		return NULL;
	return in_samples(dir, op_steal(error));
}

struct op_error *session_dir_reset(const struct session_dir *dir, int64_t before_ns)
{
	OP_TRY(session_dir_remove(dir, OP_CURRENT_SESSION));
	/* If a saved session cannot be read, there is no telling which copies it needs. */
	op_error_destroy(image_cache_prune(dir, before_ns));
	return NULL;
}

bool session_dir_has_old_samples(const struct session_dir *dir, const char *name)
{
	OP_AUTO_CLOSE int folder = -1;

	return op_succeeds(op_safe_path_open_folder(dir->samples, name, false, &folder)) &&
	       op_legacy_is_session(op_layout_open_folder(folder).path);
}

/* A session that we cannot read may be worth keeping. */
static bool has_content(const struct session_dir *dir)
{
	OP_AUTO(op_profile_destroy) struct op_profile *profile = NULL;
	OP_AUTO_CLOSE int folder = -1;
	bool has_slices = false;
	OP_AUTO(op_error_destroy)
	struct op_error *error =
		op_safe_path_open_folder(dir->samples, OP_CURRENT_SESSION, false, &folder);

	if (!error && session_dir_has_old_samples(dir, OP_CURRENT_SESSION))
		return true;
	if (!error)
		error = op_profile_load_runs(op_layout_open_folder(folder).path, OP_CURRENT_SESSION,
					     &profile, &has_slices);
	return error ? error->kind != OP_ERROR_NOT_FOUND : has_slices;
}

bool session_dir_has(const struct session_dir *dir, const char *name)
{
	struct stat status;

	return fstatat(dir->samples, name, &status, AT_SYMLINK_NOFOLLOW) == 0;
}

/* A power cut must not bring back the old name for a session that has been written to since. */
struct op_error *session_dir_rename(const struct session_dir *dir, const char *from, const char *to)
{
	if (renameat(dir->samples, from, dir->samples, to) < 0)
		return advise_on_writing(in_samples(
			dir, op_error_from_errno(errno, "cannot rename %s to %s", from, to)));
	fsync(dir->samples);
	return NULL;
}

struct op_error *session_dir_check_name(const char *name)
{
	OP_AUTO_BUFFER struct op_buffer shown = { 0 };

	op_text_append_escaped(&shown, name);
	if (*name && *name != '.' && !strpbrk(name, "/,") && strlen(name) <= NAME_MAX &&
	    strcmp(name, op_buffer_text(&shown)) == 0 && strcmp(name, OP_CURRENT_SESSION) != 0 &&
	    !op_text_ends_with(name, ".log") && !op_text_ends_with(name, ".log.old"))
		return NULL;
	return op_error_create(
		OP_ERROR_INVALID,
		"a session cannot be called '%.300s'; choose a plain name of up to %d bytes that has no slash, comma or control character, does not start with a dot or end in .log, and is not '" OP_CURRENT_SESSION
		"'",
		name, NAME_MAX);
}

struct op_error *session_dir_save(const struct session_dir *dir, const char *name, bool *saved)
{
	OP_TRY(session_dir_check_name(name));
	if (session_dir_has(dir, name))
		return op_error_create(OP_ERROR_INVALID,
				       "%s/" OP_SAMPLES_FOLDER
				       "/%s exists already; choose another name, or remove it",
				       dir->path, name);
	*saved = has_content(dir);
	return *saved ? session_dir_rename(dir, OP_CURRENT_SESSION, name) : NULL;
}

void session_dir_mark_dump(const struct session_dir *dir)
{
	OP_AUTO_CLOSE int fd = -1;

	if (op_succeeds(open_part(dir, SESSION_DUMP_MARK, &fd)))
		dprintf(fd, "1\n");
}
