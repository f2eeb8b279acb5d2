/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Files, read and written with bounds. `directory` is a descriptor or AT_FDCWD. */
#ifndef OP_BASE_FILE_H
#define OP_BASE_FILE_H

#include <fcntl.h>
#include <sys/stat.h>

#include "libop/base/buffer.h"

/* Opens a regular file for reading. A FIFO or a device is refused without being opened. */
OP_MUST_CHECK struct op_error *op_file_open_regular(int directory, const char *path, int *fd);

/* Appends all that is left in `fd`; more than `limit` bytes is an error. `name` is for messages. */
OP_MUST_CHECK struct op_error *op_file_read_fd(int fd, const char *name, size_t limit,
					       struct op_buffer *content);

/* Replaces `content` with a regular file's. Those of /proc and /sys are regular too. */
OP_MUST_CHECK struct op_error *op_file_read(int directory, const char *path, size_t limit,
					    struct op_buffer *content);

/* Reads a short value, such as one in sysfs, without the white space at its end. */
OP_MUST_CHECK struct op_error *op_file_read_value(int directory, const char *path,
						  struct op_buffer *value);
OP_MUST_CHECK struct op_error *op_file_read_number(int directory, const char *path,
						   int64_t *number);

OP_MUST_CHECK struct op_error *op_file_write_fd(int fd, const char *name, const void *bytes,
						size_t size);

/* Fills the empty file `to` with the `size` bytes of `from`, sharing blocks where that can be. */
OP_MUST_CHECK struct op_error *op_file_copy_fd(int from, int to, uint64_t size);

/* Replaces a file at once: a reader, or a crash, finds the old content or the new. */
OP_MUST_CHECK struct op_error *op_file_replace(int directory, const char *path, mode_t mode,
					       const void *bytes, size_t size);

/* Makes a directory and its missing parents. */
OP_MUST_CHECK struct op_error *op_file_make_directories(const char *path, mode_t mode);

/* Removes a file or a tree without following links. An absent one is no error. */
OP_MUST_CHECK struct op_error *op_file_remove_tree(int directory, const char *path);

/* The path from the root, with links resolved as far as it exists. The caller frees it. */
OP_MUST_CHECK struct op_error *op_file_absolute_path(const char *path, char **absolute);

/* The path that leads to what a descriptor has open, whatever its name is by now. */
struct op_descriptor_link {
	char path[32];
};

struct op_descriptor_link op_file_link_of(int fd);

/*
 * Whether the file is on a known local file system, so that its times come from this machine's
 * clock. On a network file system the call waits for the server.
 */
bool op_file_is_local(int fd);

/* Whether the file is on a network or cluster file system, a shared folder, or any kind of FUSE. */
bool op_file_may_be_remote(int fd);

/* Whether fcntl() can lock the file. `fd` must hold no lock yet. If not, errno says why. */
bool op_file_has_locks(int fd);

/* Whether this errno, from taking a lock, means that the file system has no locks. */
bool op_file_lacks_locks(int number);

static inline bool op_file_is_same(const struct stat *one, const struct stat *other)
{
	return one->st_dev == other->st_dev && one->st_ino == other->st_ino;
}

/* What follows the last slash. */
const char *op_file_base_name(const char *path);

/*
 * Where `configured`, a path under the configured prefix, is for the running program, which may
 * have been moved or staged with the rest of its installation. The caller frees it.
 */
OP_MUST_CHECK struct op_error *op_file_installed_path(const char *configured, char **path);

#endif
