// SPDX-License-Identifier: GPL-2.0-or-later
/* Writes one copy into the image cache, for no reader who could not read the original. */
#include "daemon/commit/image_cache.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/xattr.h>

#include "daemon/system/broker.h"
#include "libop/base/clock.h"
#include "libop/base/file.h"
#include "libop/base/text.h"

bool image_is_at_its_path(const struct image *image, const struct stat *status)
{
	struct stat there;

	return stat(image->path, &there) == 0 && op_file_is_same(&there, status);
}

static bool lets_everyone(const char *path, mode_t rights)
{
	struct stat status;

	return stat(path, &status) == 0 && (status.st_mode & rights) == rights &&
	       getxattr(path, "system.posix_acl_access", NULL, 0) < 0;
}

static bool anyone_can_read(const struct image *image, int fd, const struct stat *status)
{
	if (image->kind == OP_IMAGE_VDSO)
		return true;

	OP_AUTO_FREE char *path = realpath(image->path, NULL);
	/* The file is judged by its descriptor, since its name can be swapped between two looks. */
	struct op_descriptor_link own = op_file_link_of(fd);

	if (!path || !image_is_at_its_path(image, status) ||
	    !lets_everyone(own.path, S_IRGRP | S_IROTH))
		return false;
	for (char *slash; (slash = strrchr(path, '/')) != path;) {
		*slash = '\0';
		if (!lets_everyone(path, S_IXGRP | S_IXOTH))
			return false;
	}
	return true;
}

/* Opens the copy to those readers of the session who could read the original too. */
static void share(const struct access *access, const struct image *image, int original,
		  const struct stat *status, int copy)
{
	if (anyone_can_read(image, original, status))
		access_share(access, copy);
	else if (access->invoker != NO_USER && broker_invoker_can_read(image->path, original))
		access_share_with_invoker(access, copy);
}

struct op_error *image_copy_write(const struct session_dir *dir, const struct image *image,
				  int original, const struct stat *status, const char *name)
{
	OP_AUTO_FREE char *draft = op_text_format("%s.new", name);
	bool is_public = !dir->access.is_private && anyone_can_read(image, original, status);
	struct stat after;

	if (!draft)
		return op_error_no_memory();
	unlinkat(dir->images, draft, 0);

	OP_AUTO_CLOSE int fd = openat(dir->images, draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
				      is_public ? 0644 : 0600);

	if (fd < 0)
		return op_error_from_errno(errno, "cannot write to %s/" OP_IMAGES_FOLDER,
					   dir->path);

	struct op_error *error = op_file_copy_fd(original, fd, image->size);

	if (!error &&
	    (fstat(original, &after) < 0 || op_timespec_ns(after.st_mtim) != image->mtime_ns))
		error = op_error_create(OP_ERROR_INVALID, "it was overwritten while being copied");
	if (!error && dir->access.is_private) {
		share(&dir->access, image, original, status, fd);
		/* A recording of the whole system may last until the power fails. */
		fsync(fd);
	}
	if (!error && renameat(dir->images, draft, dir->images, name) < 0)
		error = op_error_from_errno(errno, "cannot write to %s/" OP_IMAGES_FOLDER,
					    dir->path);
	if (error)
		unlinkat(dir->images, draft, 0);
	return error;
}
