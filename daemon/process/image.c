// SPDX-License-Identifier: GPL-2.0-or-later
#include "daemon/process/image.h"

#include <fcntl.h>
#include <string.h>

#include "libop/base/clock.h"
#include "libop/base/table.h"

struct op_error *image_create(enum op_image_kind kind, const char *path, struct image **result)
{
	OP_AUTO_FREE struct image *image = calloc(1, sizeof(*image));

	if (!image || !(image->path = strdup(path)))
		return op_error_no_memory();
	image->references = 1;
	image->kind = kind;
	image->tgid = OP_NONE;
	image->fd = image->code_fd = image->copy_fd = -1;
	*result = op_steal(image);
	return NULL;
}

void image_attach_file(struct image *image, int fd, const struct stat *status)
{
	image->fd = fd;
	image->size = (uint64_t)status->st_size;
	image->mtime_ns = op_timespec_ns(status->st_mtim);
}

bool image_is_unchanged(const struct image *image, int fd)
{
	struct stat status;

	return fstat(fd, &status) == 0 && (uint64_t)status.st_size == image->size &&
	       op_timespec_ns(status.st_mtim) == image->mtime_ns;
}

uint64_t image_file_version(const struct stat *status)
{
	const uint64_t version[] = { status->st_dev, status->st_ino, (uint64_t)status->st_size,
				     (uint64_t)op_timespec_ns(status->st_mtim),
				     (uint64_t)op_timespec_ns(status->st_ctim) };

	return op_hash_bytes(version, sizeof(version)) | 1;
}

void image_keep_code(struct image *image, int fd, const struct stat *status)
{
	image->code_fd = fcntl(fd, F_DUPFD_CLOEXEC, 0);
	image->code_key = image_file_version(status);
}

struct image *image_hold(struct image *image)
{
	if (image)
		image->references++;
	return image;
}

void image_release(struct image *image)
{
	if (!image || --image->references)
		return;
	op_close(&image->fd);
	op_close(&image->code_fd);
	op_close(&image->copy_fd);
	op_error_destroy(image->trouble);
	free(image->segments);
	free(image->path);
	free(image);
}

void image_assign(struct image **holder, struct image *image)
{
	struct image *former = *holder;

	*holder = image_hold(image);
	image_release(former);
}
