/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Opens paths in which another user may have put a link, a FIFO or a device. */
#ifndef OP_BASE_SAFE_PATH_H
#define OP_BASE_SAFE_PATH_H

#include <dirent.h>
#include <stdbool.h>
#include <sys/stat.h>

#include "libop/base/error.h"

/*
 * Opens a directory, making what is missing of it if `create`. Of the links on the way, root
 * follows only its own and those of the user who ran sudo.
 */
OP_MUST_CHECK struct op_error *op_safe_path_open_directory(const char *path, bool create, int *fd);

/* The next three take one name in `folder`, and never follow a link. */

OP_MUST_CHECK struct op_error *op_safe_path_open_folder(int folder, const char *name, bool create,
							int *fd);

/* For reading: a regular file or a folder. Anything else is refused without being opened. */
OP_MUST_CHECK struct op_error *op_safe_path_open_plain(int folder, const char *name, int *fd,
						       struct stat *status);

/* Opens or creates a regular file, and refuses one that has another hard link. */
OP_MUST_CHECK struct op_error *op_safe_path_open_own(int folder, const char *name, int flags,
						     mode_t mode, int *fd);

/* Reopens an O_PATH descriptor with `flags`, once its file has been checked. -1 on failure. */
int op_safe_path_reopen(int place, int flags);

/* The caller closes the listing. NULL, for a folder that cannot be read, has no names. */
DIR *op_safe_path_list(int folder);
OP_DEFINE_AUTO(DIR, closedir)
/* Without "." and "..". NULL at the end. */
const char *op_safe_path_next(DIR *listing);

#endif
