// SPDX-License-Identifier: GPL-2.0-or-later
/* Opens the running system's images, and shares one struct image among all that map one file. */
#include "daemon/process/host.h"

#include <pthread.h>
#include <sys/auxv.h>

#include "daemon/system/kernel_map.h"
#include "daemon/system/procfs.h"
#include "libop/base/clock.h"

/* This one and the next. The module counts its own cookies from 1. */
#define VDSO_COOKIE (UINT64_C(1) << 63)

struct shared_image {
	uint64_t cookie;
	struct image *image;
};

struct live_host {
	struct host host;
	struct live_host_options options;
	pthread_mutex_t lock;
	/* Of struct shared_image. */
	struct op_table images;
};

static struct live_host *live_of(struct host *host)
{
	return OP_CONTAINER_OF(host, struct live_host, host);
}

/* A held image, or NULL. Unless `added` is NULL, it is shared from now on if none was. */
static struct image *share(struct live_host *live, uint64_t cookie, struct image *added)
{
	pthread_mutex_lock(&live->lock);

	struct shared_image *shared = added ? op_table_insert(&live->images, &cookie, NULL) :
					      op_table_find(&live->images, &cookie);

	if (shared && !shared->image)
		shared->image = image_hold(added);

	struct image *image = image_hold(shared ? shared->image : NULL);

	pthread_mutex_unlock(&live->lock);
	return image;
}

/* `fd` is -1 if there is an `error`. A new image takes over both, and a known one neither. */
static struct op_error *find_or_add(struct live_host *live, enum op_image_kind kind,
				    const char *path, uint64_t cookie, int *fd,
				    const struct stat *status, struct op_error **error,
				    struct image **result)
{
	OP_AUTO(image_release) struct image *image = NULL;

	*result = share(live, cookie, NULL);
	if (*result)
		return NULL;
	OP_TRY(image_create(kind, path, &image));
	image->cookie = cookie;
	image->file.error = op_steal(*error);
	if (*fd >= 0)
		image_attach_file(image, op_steal_fd(fd), status, live->options.keeps_code);
	*result = share(live, cookie, image);
	return *result ? NULL : op_error_no_memory();
}

static struct op_error *open_vdso(struct live_host *live, const struct mapped_file *file,
				  struct image **image)
{
	/* 32-bit programs on a 64-bit kernel have another vdso. */
	bool is_ours =
		(file->start >> 32 != 0) == ((uint64_t)getauxval(AT_SYSINFO_EHDR) >> 32 != 0);
	OP_AUTO_CLOSE int fd = -1;
	struct stat status;

	op_error_destroy(is_ours ? broker_own_vdso(&fd, &status) :
				   broker_vdso_of(file->tid, &fd, &status));
	return find_or_add(live, OP_IMAGE_VDSO, VDSO_LABEL, fd < 0 ? 0 : VDSO_COOKIE + is_ours, &fd,
			   &status, &(struct op_error *){ NULL }, image);
}

/* Tells one version of a file from all others. `status` is all zeros if it could not be opened. */
static uint64_t cookie_of(const struct mapped_file *file, const struct stat *status)
{
	const uint64_t facts[] = { op_hash_bytes(file->path, strlen(file->path)),
				   file->device,
				   file->inode,
				   status->st_ino ? status->st_dev : file->generation,
				   (uint64_t)status->st_size,
				   (uint64_t)op_timespec_ns(status->st_mtim),
				   (uint64_t)op_timespec_ns(status->st_ctim) };

	return op_hash_bytes(facts, sizeof(facts));
}

static struct op_error *open_mapping(struct host *host, const struct mapped_file *file,
				     const uint32_t ancestors[HOST_ANCESTORS], struct image **image)
{
	if (strcmp(file->path, VDSO_LABEL) == 0)
		return open_vdso(live_of(host), file, image);

	struct mapped_file as_seen = *file;
	OP_AUTO_CLOSE int fd = -1;
	struct stat status;
	OP_AUTO(op_error_destroy) struct op_error *error = broker_mapped_file(file, &fd, &status);

	for (size_t i = 0; error && i < HOST_ANCESTORS && ancestors[i]; i++) {
		op_error_destroy(error);
		as_seen.tid = ancestors[i];
		error = broker_mapped_file(&as_seen, &fd, &status);
	}
	if (error)
		status = (struct stat){ 0 };
	return find_or_add(live_of(host), OP_IMAGE_FILE, file->path, cookie_of(file, &status), &fd,
			   &status, &error, image);
}

static struct op_error *open_cookie(struct host *host, const struct record_file *file,
				    struct image **image)
{
	OP_AUTO_CLOSE int fd = -1;
	struct stat status;

	OP_TRY(host_create_cookie_image(file, *file->path ? file->path : UNKNOWN_LABEL, image));

	struct op_error *error =
		broker_cookie(live_of(host)->options.module_buffer, file->cookie, &fd);

	if (!error && (fstat(fd, &status) < 0 || !S_ISREG(status.st_mode)))
		error = op_error_create(OP_ERROR_INVALID, "it is not a regular file");
	if (!error && file_was_rewritten(&status, file->changed_ns))
		error = op_error_create(OP_ERROR_INVALID,
					"it was overwritten before it could be read");
	if (!error)
		image_attach_file(*image, op_steal_fd(&fd), &status,
				  live_of(host)->options.keeps_code);
	(*image)->file.error = error;
	return NULL;
}

static struct op_error *open_kernel(struct host *host OP_UNUSED, unsigned int loads OP_UNUSED,
				    struct image **image)
{
	return image_create(OP_IMAGE_KERNEL, KERNEL_LABEL, image);
}

/* Closing a file can wait for its server, so that is done outside the lock. */
static void sweep(struct host *host)
{
	struct live_host *live = live_of(host);
	OP_SCOPED(op_vector_deinit) OP_VECTOR(struct image *) unused = { 0 };

	pthread_mutex_lock(&live->lock);
	for (size_t i = live->images.count; i-- > 0;) {
		struct shared_image *shared = op_table_at(&live->images, i);

		if (shared->image->references == 1 &&
		    op_succeeds(op_vector_push(&unused, shared->image)))
			op_table_remove(&live->images, shared);
	}
	pthread_mutex_unlock(&live->lock);
	op_vector_for_each(image, &unused)
		image_release(*image);
}

static void destroy(struct host *host)
{
	struct live_host *live = live_of(host);

	op_table_for_each(struct shared_image, shared, &live->images)
		image_release(shared->image);
	op_table_deinit(&live->images);
	free(live);
}

struct op_error *live_host_create(struct live_host_options options, struct host **result)
{
	static const struct host_ops ops = { open_mapping,     open_cookie, open_kernel,
					     live_host_answer, sweep,	    .destroy = destroy };
	struct live_host *live = malloc(sizeof(*live));
	/* The module gives each task's number in the first pid namespace. */
	bool is_zero_idle = options.module_buffer >= 0 || procfs_is_initial_pid_namespace();
	int64_t boot_ns = op_clock_ns(CLOCK_BOOTTIME);

	if (!live)
		return op_error_no_memory();
	*live = (struct live_host){
		{ &ops, is_zero_idle ? IDLE_LABEL : "[idle or outside this pid namespace]",
		  boot_ns - op_clock_ns(CLOCK_MONOTONIC) },
		options,
		PTHREAD_MUTEX_INITIALIZER,
		OP_TABLE_INIT_KEYED(struct shared_image, cookie)
	};
	*result = &live->host;
	return NULL;
}
