// SPDX-License-Identifier: GPL-2.0-or-later
#include "cli/output_file.h"

#include <errno.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/xattr.h>

#include "libop/base/clock.h"
#include "libop/base/file.h"
#include "libop/base/text.h"
#include "libop/store/layout.h"

#define SQLITE_MAGIC "SQLite format 3"
#define COPY_STEP ((size_t)64 << 20)

void cli_output_file_deinit(struct cli_output_file *file)
{
	if (file->draft == CLI_DRAFT_NAMED)
		unlinkat(file->place.folder, file->draft_name, 0);
	file->draft = CLI_DRAFT_NONE;
	op_close(&file->fd);
	cli_output_place_deinit(&file->place);
}

static struct op_error *failure(const struct cli_output_file *file)
{
	return op_error_from_errno(errno, "cannot write %s", file->path);
}

static bool is_private(const struct cli_output_file *file)
{
	return !(file->mode & (S_IRWXG | S_IRWXO));
}

/* SQLite would take a file with one of these names for a part of the database beside it. */
static bool is_session_database(const struct cli_output_place *place)
{
	const char *suffix = op_text_after(place->name, OP_DATABASE_FILE);
	char magic[sizeof(SQLITE_MAGIC)];
	OP_AUTO_CLOSE int fd = -1;

	return suffix &&
	       (!*suffix || !strcmp(suffix, "-wal") || !strcmp(suffix, "-shm") ||
		!strcmp(suffix, "-journal")) &&
	       op_succeeds(op_file_open_regular(place->folder, OP_DATABASE_FILE, &fd)) &&
	       read(fd, magic, sizeof(magic)) == sizeof(magic) &&
	       !memcmp(magic, SQLITE_MAGIC, sizeof(magic));
}

/* Whoever opened the descriptor has chosen whether the file is emptied, so it is not done here. */
static struct op_error *open_descriptor(struct cli_output_file *file)
{
	struct stat named, own;

	if (fstatat(file->place.folder, file->place.name, &named, 0) == 0 &&
	    fstat(STDOUT_FILENO, &own) == 0 && op_file_is_same(&named, &own))
		file->fd = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0);
	else
		file->fd = openat(file->place.folder, file->place.name,
				  O_WRONLY | O_APPEND | O_NOCTTY | O_CLOEXEC);
	return file->fd < 0 ? failure(file) : NULL;
}

/* Opens the file that `old` describes, and no other that has taken its name since. */
static struct op_error *open_existing(const struct cli_output_file *file, int *fd)
{
	struct stat now;

	*fd = openat(file->place.folder, file->place.name,
		     O_WRONLY | O_NOFOLLOW | O_NOCTTY | O_CLOEXEC);
	if (*fd < 0 || fstat(*fd, &now) < 0)
		return failure(file);
	if (!op_file_is_same(&now, &file->old) || now.st_uid != file->old.st_uid)
		return op_error_create(OP_ERROR_BUSY, "%s was replaced meanwhile; try again",
				       file->path);
	return NULL;
}

static struct op_error *open_special(struct cli_output_file *file)
{
	if (S_ISFIFO(file->old.st_mode) && is_private(file) && !cli_output_trusts(file->old.st_uid))
		return op_error_create(
			OP_ERROR_PERMISSION,
			"cannot write %s: it is a FIFO of user %u, and the profile is private; remove it, or name another file",
			file->path, file->old.st_uid);
	return open_existing(file, &file->fd);
}

/* With an access control list, the mode's bits for the group are those of the list's mask. */
static bool old_has_access_list(const struct cli_output_file *file)
{
	OP_AUTO_CLOSE int old =
		openat(file->place.folder, file->place.name, O_PATH | O_NOFOLLOW | O_CLOEXEC);

	return getxattr(op_file_link_of(old).path, "system.posix_acl_access", NULL, 0) > 0;
}

/* A private file is never given to the old file's owner, who may have planted it to read ours. */
static void inherit_owner_and_mode(const struct cli_output_file *file)
{
	const struct stat *old = &file->old;
	mode_t mode = old->st_mode & file->mode;

	cli_output_give_to_invoker(file->fd);
	if (is_private(file))
		return;

	bool has_group = fchown(file->fd, old->st_uid, old->st_gid) == 0 ||
			 fchown(file->fd, (uid_t)-1, old->st_gid) == 0;

	if (!has_group || old_has_access_list(file))
		mode &= (mode_t)~S_IRWXG | (mode & S_IRWXO) << 3;
	fchmod(file->fd, mode);
}

static void name_draft(struct cli_output_file *file)
{
	snprintf(file->draft_name, sizeof(file->draft_name), ".opscope-%x-%llx", getpid(),
		 (unsigned long long)op_clock_ns(CLOCK_REALTIME) & 0xffffffff);
}

static struct op_error *open_draft(struct cli_output_file *file)
{
	mode_t mode = file->replaces ? S_IRUSR | S_IWUSR : file->mode;

	name_draft(file);
	file->draft = CLI_DRAFT_UNNAMED;
	file->fd = openat(file->place.folder, ".", O_TMPFILE | O_RDWR | O_CLOEXEC, mode);
	/* Not every file system has unnamed files, and giving one a name takes /proc. */
	if (file->fd < 0 || access(op_file_link_of(file->fd).path, F_OK) < 0) {
		op_close(&file->fd);
		file->fd = openat(file->place.folder, file->draft_name,
				  O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, mode);
		file->draft = file->fd < 0 ? CLI_DRAFT_NONE : CLI_DRAFT_NAMED;
	}
	if (file->fd < 0 && file->replaces && (errno == EACCES || errno == EROFS)) {
		file->fd = memfd_create("draft", MFD_CLOEXEC);
		file->draft = CLI_DRAFT_IN_MEMORY;
	}
	if (file->fd < 0)
		return failure(file);
	if (file->replaces)
		inherit_owner_and_mode(file);
	else
		cli_output_give_to_invoker(file->fd);
	return NULL;
}

static struct op_error *open_place(struct cli_output_file *file)
{
	const struct cli_output_place *place = &file->place;

	if (place->is_descriptor)
		return open_descriptor(file);
	if (is_session_database(place))
		return op_error_create(
			OP_ERROR_INVALID,
			"%s belongs to a session's database, which writing would destroy; name another file",
			file->path);
	if (fstatat(place->folder, place->name, &file->old, AT_SYMLINK_NOFOLLOW) < 0)
		return errno == ENOENT ? open_draft(file) : failure(file);
	if (!S_ISREG(file->old.st_mode))
		return open_special(file);
	/* A rename would also replace a file that its owner has protected from writing. */
	if (faccessat(place->folder, place->name, W_OK, AT_EACCESS) < 0)
		return failure(file);
	file->replaces = true;
	return open_draft(file);
}

struct op_error *cli_output_file_open(struct cli_output_file *file, const char *path, mode_t mode)
{
	file->path = path;
	file->mode = mode;
	OP_TRY(cli_output_place_find(path, 0, &file->place));
	return open_place(file);
}

struct op_error *cli_output_file_open_at(struct cli_output_file *file, int folder, const char *name,
					 mode_t mode)
{
	file->path = name;
	file->mode = mode;
	file->place.folder = fcntl(folder, F_DUPFD_CLOEXEC, 0);
	if (file->place.folder < 0)
		return failure(file);
	file->place.name = strdup(name);
	return file->place.name ? open_place(file) : op_error_no_memory();
}

/* For a file that no rename can replace: a mount point, or one in a folder that is not ours. */
static struct op_error *copy_into_old(struct cli_output_file *file)
{
	off_t size = lseek(file->fd, 0, SEEK_END);
	OP_AUTO_CLOSE int old = -1;

	if (file->old.st_nlink > 1 || (is_private(file) && !cli_output_trusts(file->old.st_uid)))
		return op_error_create(
			OP_ERROR_PERMISSION,
			"cannot replace %s, which has a second name or belongs to another user; name another file",
			file->path);
	OP_TRY(open_existing(file, &old));
	if (file->old.st_mode & ACCESSPERMS & ~file->mode & (S_IRWXG | S_IRWXO) &&
	    fchmod(old, file->old.st_mode & file->mode) < 0)
		return failure(file);
	/* With the room reserved first, a full disk leaves the old content as it is. */
	if (size > 0 && fallocate(old, 0, 0, size) < 0 && errno != EOPNOTSUPP) {
		struct op_error *error = failure(file);

		return ftruncate(old, file->old.st_size) < 0 ?
			       op_error_first(error, failure(file)) :
			       error;
	}
	for (off_t done = 0; done < size;) {
		if (TEMP_FAILURE_RETRY(sendfile(old, file->fd, &done, COPY_STEP)) <= 0)
			return failure(file);
	}
	if (ftruncate(old, size) < 0)
		return failure(file);
	if (file->draft == CLI_DRAFT_NAMED)
		unlinkat(file->place.folder, file->draft_name, 0);
	file->draft = CLI_DRAFT_NONE;
	op_close(&file->fd);
	file->fd = op_steal_fd(&old);
	return NULL;
}

struct op_error *cli_output_file_commit(struct cli_output_file *file)
{
	int folder = file->place.folder;

	if (file->draft == CLI_DRAFT_NONE)
		return NULL;
	if (file->draft == CLI_DRAFT_IN_MEMORY)
		return copy_into_old(file);
	/* NFS tells of a failed write only at a close. An old file must also survive a crash. */
	if ((file->replaces ? fdatasync(file->fd) : close(dup(file->fd))) < 0)
		return failure(file);
	if (file->draft == CLI_DRAFT_UNNAMED &&
	    linkat(AT_FDCWD, op_file_link_of(file->fd).path, folder, file->draft_name,
		   AT_SYMLINK_FOLLOW) < 0)
		return failure(file);
	file->draft = CLI_DRAFT_NAMED;
	if (renameat(folder, file->draft_name, folder, file->place.name) < 0)
		return file->replaces && (errno == EBUSY || errno == EPERM) ? copy_into_old(file) :
									      failure(file);
	file->draft = CLI_DRAFT_NONE;
	return NULL;
}
