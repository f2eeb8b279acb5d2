// SPDX-License-Identifier: LGPL-2.1-or-later
#include "libop/base/file.h"

#include <ctype.h>
#include <errno.h>
#include <linux/fs.h>
#include <linux/magic.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/sendfile.h>
#include <sys/vfs.h>

#include "libop/base/safe_path.h"
#include "libop/base/text.h"

#define READ_SIZE ((size_t)64 * 1024)

static struct op_error *check_regular(const char *path, const struct stat *status)
{
	if (S_ISREG(status->st_mode))
		return NULL;
	return op_error_create(OP_ERROR_INVALID, "%s is %s", path,
			       S_ISDIR(status->st_mode) ? "a directory, not a file" :
							  "not a regular file");
}

struct op_error *op_file_open_regular(int directory, const char *path, int *fd)
{
	struct stat status;

	if (fstatat(directory, path, &status, 0) < 0)
		return op_error_from_errno(errno, "cannot open %s", path);
	OP_TRY(check_regular(path, &status));

	/* The file can be replaced by a FIFO between the two calls, so the open must not block. */
	OP_AUTO_CLOSE int opened =
		openat(directory, path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);

	if (opened < 0 || fstat(opened, &status) < 0)
		return op_error_from_errno(errno, "cannot open %s", path);
	OP_TRY(check_regular(path, &status));
	*fd = op_steal_fd(&opened);
	return NULL;
}

/* Every file of /sys claims to be a page long, whatever it holds. */
static bool is_known_to_exceed(int fd, size_t limit)
{
	struct stat status;

	return fstat(fd, &status) == 0 && S_ISREG(status.st_mode) &&
	       status.st_size > getpagesize() && (uint64_t)status.st_size > limit &&
	       lseek(fd, 0, SEEK_CUR) == 0;
}

struct op_error *op_file_read_fd(int fd, const char *name, size_t limit, struct op_buffer *content)
{
	size_t start = content->size;

	for (bool exceeds = is_known_to_exceed(fd, limit); !exceeds;
	     exceeds = content->size - start > limit) {
		size_t size = content->size;
		size_t wanted = OP_MIN(READ_SIZE - 1, limit - (size - start)) + 1;
		char *room = op_buffer_extend(content, wanted);

		if (!room)
			return op_error_no_memory();

		ssize_t got = TEMP_FAILURE_RETRY(read(fd, room, wanted));

		op_buffer_truncate(content, size + (size_t)OP_MAX(got, 0));
		if (got < 0)
			return op_error_from_errno(errno, "cannot read %s", name);
		if (!got)
			return NULL;
	}
	return op_error_create(OP_ERROR_INVALID, "%s is larger than the limit of %zu bytes", name,
			       limit);
}

struct op_error *op_file_read(int directory, const char *path, size_t limit,
			      struct op_buffer *content)
{
	OP_AUTO_CLOSE int fd = -1;

	op_buffer_truncate(content, 0);
	OP_TRY(op_file_open_regular(directory, path, &fd));
	return op_file_read_fd(fd, path, limit, content);
}

struct op_error *op_file_read_value(int directory, const char *path, struct op_buffer *value)
{
	OP_TRY(op_file_read(directory, path, 4096, value));
	while (value->size && isspace((unsigned char)value->bytes[value->size - 1]))
		op_buffer_truncate(value, value->size - 1);
	return NULL;
}

struct op_error *op_file_read_number(int directory, const char *path, int64_t *number)
{
	OP_AUTO_BUFFER struct op_buffer value = { 0 };
	uint64_t magnitude;

	OP_TRY(op_file_read_value(directory, path, &value));

	const char *text = op_buffer_text(&value);
	bool negative = *text == '-';

	if (!op_text_to_u64(text + negative, 10, &magnitude) || magnitude > INT64_MAX)
		return op_error_create(OP_ERROR_INVALID, "%s holds '%s', not a number", path, text);
	*number = negative ? -(int64_t)magnitude : (int64_t)magnitude;
	return NULL;
}

struct op_error *op_file_write_fd(int fd, const char *name, const void *bytes, size_t size)
{
	for (const char *next = bytes; size;) {
		ssize_t written = TEMP_FAILURE_RETRY(write(fd, next, size));

		if (written <= 0)
			return op_error_from_errno(written ? errno : EIO, "cannot write %s", name);
		next += written;
		size -= (size_t)written;
	}
	return NULL;
}

struct op_error *op_file_copy_fd(int from, int to, uint64_t size)
{
	if (ioctl(to, FICLONE, from) == 0)
		return NULL;
	for (off_t done = 0; (uint64_t)done < size;) {
		ssize_t copied =
			sendfile(to, from, &done, (size_t)OP_MIN(size - (uint64_t)done, 1 << 30));

		if (copied <= 0)
			return op_error_from_errno(copied ? errno : EIO, "cannot copy it");
	}
	return NULL;
}

struct op_error *op_file_replace(int directory, const char *path, mode_t mode, const void *bytes,
				 size_t size)
{
	OP_AUTO_FREE char *draft = op_text_format("%s.%d.tmp", path, (int)getpid());

	if (!draft)
		return op_error_no_memory();
	unlinkat(directory, draft, 0);

	OP_AUTO_CLOSE int fd =
		openat(directory, draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);

	if (fd < 0)
		return op_error_from_errno(errno, "cannot write %s", path);

	struct op_error *error = op_file_write_fd(fd, path, bytes, size);

	if (!error && (fdatasync(fd) < 0 || renameat(directory, draft, directory, path) < 0))
		error = op_error_from_errno(errno, "cannot write %s", path);
	if (error)
		unlinkat(directory, draft, 0);
	return error;
}

struct op_error *op_file_make_directories(const char *path, mode_t mode)
{
	OP_AUTO_FREE char *partial = strdup(path);
	struct stat status;

	if (!partial)
		return op_error_no_memory();
	for (char *end = partial; *end;) {
		end = strchrnul(end + 1, '/');

		char following = *end;

		*end = '\0';
		if (stat(partial, &status) < 0 && mkdir(partial, mode) < 0 && errno != EEXIST)
			return op_error_from_errno(errno, "cannot create the directory %s",
						   partial);
		*end = following;
	}
	if (stat(path, &status) < 0 || !S_ISDIR(status.st_mode))
		return op_error_create(OP_ERROR_INVALID, "'%s' is not a directory", path);
	return NULL;
}

// NOLINTNEXTLINE(misc-no-recursion): as deep as the tree, and descriptors run out first.
struct op_error *op_file_remove_tree(int directory, const char *path)
{
	if (unlinkat(directory, path, 0) == 0 || errno == ENOENT)
		return NULL;
	if (errno != EISDIR)
		return op_error_from_errno(errno, "cannot remove %s", path);

	OP_AUTO_CLOSE int fd =
		openat(directory, path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	OP_AUTO(closedir) DIR *listing = fd < 0 ? NULL : fdopendir(fd);

	if (!listing)
		return op_error_from_errno(errno, "cannot remove %s", path);
	op_steal_fd(&fd);
	for (const char *name; (name = op_safe_path_next(listing));)
		OP_TRY(op_file_remove_tree(dirfd(listing), name));
	if (unlinkat(directory, path, AT_REMOVEDIR) < 0)
		return op_error_from_errno(errno, "cannot remove %s", path);
	return NULL;
}

/* Follows one step of a path from `resolved`, which is empty for the root. */
static void step(struct op_buffer *resolved, const char *name)
{
	if (strcmp(name, "..") == 0) {
		const char *text = op_buffer_text(resolved);

		if (*text)
			op_buffer_truncate(resolved, (size_t)(op_file_base_name(text) - text) - 1);
	} else if (*name && strcmp(name, ".") != 0) {
		op_buffer_printf(resolved, "/%s", name);

		OP_AUTO_FREE char *real = realpath(op_buffer_text(resolved), NULL);

		if (real && !resolved->failed) {
			op_buffer_truncate(resolved, 0);
			op_buffer_append_text(resolved, real[1] ? real : "");
		}
	}
}

struct op_error *op_file_absolute_path(const char *path, char **absolute)
{
	OP_AUTO_FREE char *start = *path == '/' ? strdup("") : getcwd(NULL, 0);

	if (!start)
		return op_error_from_errno(errno, "cannot find the working directory");

	OP_AUTO_FREE char *whole = op_text_format("%s/%s", start, path);
	OP_AUTO_BUFFER struct op_buffer resolved = { 0 };

	if (!whole)
		return op_error_no_memory();
	for (char *rest = whole; rest;)
		step(&resolved, strsep(&rest, "/"));
	if (!resolved.size)
		op_buffer_append_text(&resolved, "/");
	OP_TRY(op_buffer_check(&resolved));
	*absolute = op_steal(resolved.bytes);
	return NULL;
}

struct op_descriptor_link op_file_link_of(int fd)
{
	struct op_descriptor_link link;

	snprintf(link.path, sizeof(link.path), "/proc/self/fd/%d", fd);
	return link;
}

static bool is_on_one_of(int fd, const uint32_t *types, size_t count)
{
	struct statfs system;

	if (fstatfs(fd, &system) < 0)
		return false;
	for (size_t i = 0; i < count; i++)
		if ((uint32_t)system.f_type == types[i])
			return true;
	return false;
}

bool op_file_is_local(int fd)
{
	static const uint32_t types[] = {
		EXT4_SUPER_MAGIC, XFS_SUPER_MAGIC, BTRFS_SUPER_MAGIC,
		F2FS_SUPER_MAGIC, SQUASHFS_MAGIC,  EROFS_SUPER_MAGIC_V1,
		TMPFS_MAGIC,	  RAMFS_MAGIC,	   OVERLAYFS_SUPER_MAGIC
	};

	return is_on_one_of(fd, types, OP_COUNT_OF(types));
}

bool op_file_may_be_remote(int fd)
{
	/* The numbers are those that <linux/magic.h> lacks, or has only in recent versions. */
	static const uint32_t types[] = {
		NFS_SUPER_MAGIC,  V9FS_MAGIC,	     AFS_SUPER_MAGIC, AFS_FS_MAGIC,
		CODA_SUPER_MAGIC, OCFS2_SUPER_MAGIC, 0x65735546, /* FUSE and virtiofs */
		0xff534d42,					 /* CIFS */
		0xfe534d42,					 /* SMB2 */
		0x00c36400,					 /* Ceph */
		0x01161970,					 /* GFS2 */
		0x0bd00bd0,					 /* Lustre */
		0x47504653,					 /* GPFS */
		0x786f4256,					 /* VirtualBox's shared folders */
	};

	return is_on_one_of(fd, types, OP_COUNT_OF(types));
}

/* F_OFD_GETLK would not tell, since some 9p servers refuse it and yet grant locks. */
bool op_file_has_locks(int fd)
{
	return fcntl(fd, F_OFD_SETLK, &(struct flock){ .l_type = F_UNLCK }) == 0;
}

bool op_file_lacks_locks(int number)
{
	return number == ENOLCK || number == ENOSYS || number == EOPNOTSUPP || number == EINVAL;
}

const char *op_file_base_name(const char *path)
{
	const char *slash = strrchr(path, '/');

	return slash ? slash + 1 : path;
}

struct op_error *op_file_installed_path(const char *configured, char **path)
{
	OP_AUTO_FREE char *program = realpath("/proc/self/exe", NULL);
	const char *bin_below_prefix = op_text_after(OP_BINDIR "/", OP_PREFIX);
	const char *below_prefix = op_text_after(configured, OP_PREFIX);

	if (program && bin_below_prefix && below_prefix) {
		size_t length = (size_t)(op_file_base_name(program) - program);

		program[length] = '\0';
		if (op_text_ends_with(program, bin_below_prefix)) {
			program[length - strlen(bin_below_prefix)] = '\0';

			OP_AUTO_FREE char *moved = op_text_format("%s%s", program, below_prefix);

			if (moved && access(moved, F_OK) == 0) {
				*path = op_steal(moved);
				return NULL;
			}
		}
	}
	*path = strdup(configured);
	return *path ? NULL : op_error_no_memory();
}
