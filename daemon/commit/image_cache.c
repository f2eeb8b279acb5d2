// SPDX-License-Identifier: GPL-2.0-or-later
#include "daemon/commit/image_cache.h"

#include <errno.h>
#include <inttypes.h>
#include <linux/fs.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/sendfile.h>
#include <sys/statvfs.h>
#include <sys/xattr.h>

#include "cli/message.h"
#include "daemon/opener.h"
#include "daemon/retention.h"
#include "daemon/safe_path.h"
#include "libop/base/clock.h"
#include "libop/base/file.h"
#include "libop/base/string_pool.h"
#include "libop/base/text.h"
#include "libop/store/layout.h"
#include "libop/store/profile.h"

#define LARGEST_SYSTEM_COPY (UINT64_C(4) << 20)
#define ROOM_FOR_SAMPLES (UINT64_C(16) << 20)
/* A copy is made before the session knows of its image. */
#define UNCOMMITTED_NS (60 * OP_NS_PER_SECOND)

OP_DEFINE_AUTO(DIR, closedir)

static bool next_file(DIR *listing, const char **name, struct stat *status)
{
	while ((*name = safe_path_next(listing)))
		if (fstatat(dirfd(listing), *name, status, AT_SYMLINK_NOFOLLOW) == 0 &&
		    S_ISREG(status->st_mode))
			return true;
	return false;
}

static void measure(struct image_cache *cache)
{
	OP_AUTO(closedir) DIR *copies = safe_path_list(cache->dir->images);
	struct stat status;

	cache->bytes = 0;
	for (const char *name; next_file(copies, &name, &status);)
		cache->bytes += (uint64_t)status.st_size;
}

static struct op_error *add_copies_of(const struct session_dir *dir, const char *session,
				      struct op_string_pool *needed)
{
	OP_AUTO(op_profile_destroy) struct op_profile *profile = NULL;
	struct stat status;
	uint32_t id;

	/* A session that is only linked here needs its copies too. */
	OP_AUTO_CLOSE int folder = openat(dir->samples, session, O_PATH | O_DIRECTORY | O_CLOEXEC);

	if ((folder < 0 || fstatat(folder, OP_DATABASE_FILE, &status, AT_SYMLINK_NOFOLLOW) < 0) &&
	    (errno == ENOENT || errno == ENOTDIR))
		return NULL;
	OP_TRY(op_profile_load(op_layout_open_folder(folder).path, &profile));
	op_vector_for_each(image, &profile->images) {
		OP_AUTO_FREE char *path = NULL;

		OP_TRY(op_layout_cached_image(dir->path, image->identity, &path));
		OP_TRY(op_string_pool_add(needed, op_file_base_name(path), &id));
	}
	return NULL;
}

bool image_cache_owns(const char *name)
{
	return op_text_after(name, "build-id-") || op_text_after(name, "sha1-");
}

/* The needs of the session `passed_over`, if any, do not count. Then only `bytes` are removed. */
static struct op_error *prune(const struct session_dir *dir, int64_t before_ns,
			      const char *passed_over, uint64_t bytes)
{
	OP_SCOPED(op_string_pool_deinit) struct op_string_pool needed = { 0 };
	OP_AUTO(closedir) DIR *sessions = safe_path_list(dir->samples);
	OP_AUTO(closedir) DIR *copies = safe_path_list(dir->images);
	struct stat status;
	uint32_t id;

	for (const char *name; (name = safe_path_next(sessions));) {
		struct op_error *error = passed_over && strcmp(name, passed_over) == 0 ?
						 NULL :
						 add_copies_of(dir, name, &needed);

		if (error)
			return op_error_prefix(error, "session:%s", name);
	}

	size_t needed_count = op_string_pool_count(&needed);

	for (const char *name;
	     sessions && (!passed_over || bytes) && next_file(copies, &name, &status);) {
		OP_TRY(op_string_pool_add(&needed, name, &id));
		if (image_cache_owns(name) && id >= needed_count &&
		    op_timespec_ns(status.st_ctim) < before_ns &&
		    unlinkat(dirfd(copies), name, 0) == 0)
			bytes -= OP_MIN(bytes, (uint64_t)status.st_size);
	}
	return NULL;
}

struct op_error *image_cache_prune(const struct session_dir *dir, int64_t before_ns)
{
	return prune(dir, before_ns, NULL, 0);
}

static bool is_at_its_path(const struct image *image, const struct stat *status)
{
	struct stat there;

	return stat(image->path, &there) == 0 && there.st_dev == status->st_dev &&
	       there.st_ino == status->st_ino;
}

/* One that a package manager can bring back. */
static bool is_system_file(const char *path)
{
	static const char *const folders[] = { "/usr/", "/lib", "/bin/", "/sbin/" };

	for (size_t i = 0; i < OP_COUNT_OF(folders); i++)
		if (op_text_after(path, folders[i]))
			return !op_text_after(path, "/usr/local/");
	return false;
}

static bool lets_everyone(const char *path, mode_t rights)
{
	struct stat status;

	return stat(path, &status) == 0 && (status.st_mode & rights) == rights &&
	       getxattr(path, "system.posix_acl_access", NULL, 0) < 0;
}

static bool anyone_can_read(const struct image *image, const struct stat *status)
{
	if (image->kind == OP_IMAGE_VDSO)
		return true;

	OP_AUTO_FREE char *path = realpath(image->path, NULL);
	/* The file is judged by its descriptor, since its name can be swapped between two looks. */
	struct op_descriptor_link own = op_file_link_of(image->fd);

	if (!path || !is_at_its_path(image, status) || !lets_everyone(own.path, S_IRGRP | S_IROTH))
		return false;
	for (char *slash; (slash = strrchr(path, '/')) != path;) {
		*slash = '\0';
		if (!lets_everyone(path, S_IXGRP | S_IXOTH))
			return false;
	}
	return true;
}

static struct op_error *copy_content(int from, int to, uint64_t size)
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

/* Never to someone who could not read the original. */
static void share(const struct access *access, const struct image *image, const struct stat *status,
		  int copy)
{
	if (anyone_can_read(image, status))
		access_share(access, copy);
	else if (access->guest != NO_USER && opener_guest_can_read(image->path, image->fd))
		access_share_with_guest(access, copy);
}

static struct op_error *copy(const struct session_dir *dir, const struct image *image,
			     const struct stat *status, const char *name)
{
	OP_AUTO_FREE char *draft = op_text_format("%s.new", name);
	bool is_public = !dir->access.is_private && anyone_can_read(image, status);
	struct stat after;

	if (!draft)
		return op_error_no_memory();
	unlinkat(dir->images, draft, 0);

	OP_AUTO_CLOSE int fd = openat(dir->images, draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
				      is_public ? 0644 : 0600);

	if (fd < 0)
		return op_error_from_errno(errno, "cannot write to %s/" OP_IMAGES_FOLDER,
					   dir->path);

	struct op_error *error = copy_content(image->fd, fd, image->size);

	if (!error &&
	    (fstat(image->fd, &after) < 0 || op_timespec_ns(after.st_mtim) != image->mtime_ns))
		error = op_error_create(OP_ERROR_INVALID, "it was overwritten while being copied");
	if (!error && dir->access.is_private) {
		share(&dir->access, image, status, fd);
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

static struct op_error *make_room(struct image_cache *cache, uint64_t size)
{
	struct statvfs disk;

	if (cache->bytes + size > cache->limit && !cache->pruned && !cache->keeps_everything) {
		cache->pruned = true;
		OP_TRY(image_cache_prune(cache->dir, cache->opened_ns));
		measure(cache);
	}
	if (cache->bytes + size > cache->limit)
		return op_error_create(
			OP_ERROR_SYSTEM,
			"%s/" OP_IMAGES_FOLDER
			" would pass its limit of %s; %sremove the sessions that you no longer need",
			cache->dir->path, retention_size_text(cache->limit).text,
			cache->may_evict ? "raise --max-size, or " : "");
	if (fstatvfs(cache->dir->images, &disk) == 0 && disk.f_blocks &&
	    (uint64_t)disk.f_bavail * disk.f_frsize < size + ROOM_FOR_SAMPLES)
		return op_error_create(OP_ERROR_SYSTEM, "the disk is nearly full");
	return NULL;
}

static struct op_error *keep(struct image_cache *cache, const struct image *image)
{
	const struct session_dir *dir = cache->dir;
	OP_AUTO_FREE char *path = NULL;
	struct stat status, kept;

	if (!dir || dir->images < 0 || !image->segment_count || fstat(image->fd, &status) < 0)
		return NULL;
	OP_TRY(op_layout_cached_image(dir->path, image->identity, &path));

	const char *name = op_file_base_name(path);

	if (!image_cache_owns(name))
		return NULL;
	/* Of two files with one build id, the larger is the one that was not stripped. */
	if (fstatat(dir->images, name, &kept, AT_SYMLINK_NOFOLLOW) == 0 && S_ISREG(kept.st_mode) &&
	    (uint64_t)kept.st_size >= image->size) {
		utimensat(dir->images, name, NULL, AT_SYMLINK_NOFOLLOW);
		return NULL;
	}
	if (!cache->keeps_everything && is_system_file(image->path) &&
	    is_at_its_path(image, &status) &&
	    (image->size > LARGEST_SYSTEM_COPY || cache->bytes > cache->limit / 4))
		return NULL;
	OP_TRY(make_room(cache, image->size));
	OP_TRY(copy(dir, image, &status, name));
	cache->bytes += image->size;
	return NULL;
}

void image_cache_keep(struct image_cache *cache, const struct image *image)
{
	OP_AUTO(op_error_destroy) struct op_error *error = keep(cache, image);

	if (error && !cache->has_warned)
		cli_warn("no copy of %s is kept, and others may be missing too: %s", image->path,
			 error->message);
	cache->has_warned |= error != NULL;
}

void image_cache_let_go(struct image_cache *cache)
{
	if (!cache->dir)
		return;
	op_error_destroy(
		image_cache_prune(cache->dir, op_clock_ns(CLOCK_REALTIME) - UNCOMMITTED_NS));
	measure(cache);
	cache->has_warned = false;
}

void image_cache_take_stock(struct image_cache *cache)
{
	if (!cache->dir)
		return;
	measure(cache);

	uint64_t before = cache->bytes;

	if (!cache->may_evict || before <= cache->limit)
		return;
	op_error_destroy(prune(cache->dir, INT64_MAX, NULL, 0));
	measure(cache);
	if (cache->bytes > cache->limit)
		op_error_destroy(prune(cache->dir, INT64_MAX, cache->dir->session,
				       cache->bytes - cache->limit));
	measure(cache);
	if (cache->bytes < before)
		cli_note(
			"%" PRIu64
			" KB of copied images were dropped, as --max-size asked; raise it to keep more",
			(before - cache->bytes) >> 10);
}

struct op_error *image_cache_open(const char *parent, const char *identity, int *fd)
{
	OP_AUTO_FREE char *path = NULL;

	OP_TRY(op_layout_cached_image(parent, identity, &path));
	return opener_image(path, fd);
}
