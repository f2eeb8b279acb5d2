// SPDX-License-Identifier: GPL-2.0-or-later
#include "daemon/process/image.h"

#include <elf.h>
#include <fcntl.h>
#include <string.h>

#include "daemon/system/jobs.h"
#include "libop/base/clock.h"

struct op_error *image_create(enum op_image_kind kind, const char *path, struct image **result)
{
	OP_AUTO_FREE struct image *image = calloc(1, sizeof(*image));

	if (!image || !(image->path = strdup(path)))
		return op_error_no_memory();
	image->references = 1;
	image->kind = kind;
	image->tgid = OP_NONE;
	image->file.fd = image->code_fd = -1;
	*result = op_steal(image);
	return NULL;
}

void image_attach_file(struct image *image, int fd, const struct stat *status, bool keeps_code)
{
	char magic[SELFMAG];

	image->file.fd = fd;
	image->size = (uint64_t)status->st_size;
	image->mtime_ns = op_timespec_ns(status->st_mtim);
	image->is_elf =
		pread(fd, magic, SELFMAG, 0) == SELFMAG && memcmp(magic, ELFMAG, SELFMAG) == 0;
	if (keeps_code)
		image->code_fd = fcntl(fd, F_DUPFD_CLOEXEC, 0);
}

bool image_is_unchanged(const struct image *image, int fd)
{
	struct stat status;

	return fstat(fd, &status) == 0 && (uint64_t)status.st_size == image->size &&
	       op_timespec_ns(status.st_mtim) == image->mtime_ns;
}

struct image *image_hold(struct image *image)
{
	if (image)
		image->references++;
	return image;
}

void image_release(struct image *image)
{
	while (image && --image->references == 0) {
		struct image *replacement = image->replacement;

		if (image->extension)
			image->extension->destroy(image->extension);
		op_close(&image->file.fd);
		op_error_destroy(image->file.error);
		op_close(&image->code_fd);
		free(image->path);
		free(image);
		image = replacement;
	}
}

void image_assign(struct image **holder, struct image *image)
{
	struct image *former = *holder;

	*holder = image_hold(image);
	image_release(former);
}

struct op_error *image_resolve(struct image **holder)
{
	while (*holder && (*holder)->replacement)
		image_assign(holder, (*holder)->replacement);
	return *holder && (*holder)->is_opening ? job_pending() : NULL;
}
