/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Writes one copy into the image cache, for no reader who could not read the original. */
#ifndef OP_DAEMON_COMMIT_IMAGE_COPY_H
#define OP_DAEMON_COMMIT_IMAGE_COPY_H

#include "daemon/commit/session_dir.h"
#include "daemon/process/image.h"

/* Whether the image's path leads this process to the file with that status. */
bool image_is_at_its_path(const struct image *image, const struct stat *status);

/* `original` is the image's open file, and `status` that file's. The copy appears only whole. */
OP_MUST_CHECK struct op_error *image_copy_write(const struct session_dir *dir,
						const struct image *image, int original,
						const struct stat *status, const char *name);

#endif
