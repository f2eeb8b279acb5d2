// SPDX-License-Identifier: GPL-2.0-or-later
#include "daemon/commit/image_cache.h"

#include <dirent.h>
#include <errno.h>
#include <linux/fs.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/sendfile.h>
#include <sys/statvfs.h>
#include <sys/xattr.h>

#include "libop/base/clock.h"
#include "libop/base/file.h"
#include "libop/base/string_pool.h"
#include "libop/base/text.h"
#include "libop/store/layout.h"
#include "libop/store/profile.h"

#define LARGEST_SYSTEM_COPY (UINT64_C(4) << 20)
#define ROOM_FOR_SAMPLES (UINT64_C(16) << 20)

OP_DEFINE_AUTO(DIR, closedir)

static DIR *list(const char *parent, const char *name)
{
	OP_AUTO_FREE char *folder = op_text_format("%s/%s", parent, name);

	return folder ? opendir(folder) : NULL;
}

static bool next_file(DIR *listing, const char **name, struct stat *status)
{
	for (struct dirent *entry; listing && (entry = readdir(listing));) {
		*name = entry->d_name;
		if (fstatat(dirfd(listing), *name, status, AT_SYMLINK_NOFOLLOW) == 0 &&
		    S_ISREG(status->st_mode))
			return true;
	}
	return false;
}

static void measure(struct image_cache *cache)
{
	OP_AUTO(closedir) DIR *copies = list(cache->parent, OP_IMAGES_FOLDER);
	struct stat status;

	cache->bytes = 0;
	for (const char *name; next_file(copies, &name, &status);)
		cache->bytes += (uint64_t)status.st_size;
	cache->measured = true;
}

static struct op_error *add_copies_of(const char *session_dir, const char *session,
				      struct op_string_pool *needed)
{
	OP_AUTO_FREE char *folder =
		op_text_format("%s/" OP_SAMPLES_FOLDER "/%s", session_dir, session);
	OP_AUTO_FREE char *database = op_text_format("%s/" OP_DATABASE_FILE, folder);
	OP_AUTO(op_profile_destroy) struct op_profile *profile = NULL;
	uint32_t id;

	if (!folder || !database)
		return op_error_no_memory();
	if (access(database, F_OK) < 0 && (errno == ENOENT || errno == ENOTDIR))
		return NULL;
	OP_TRY(op_profile_load(folder, &profile));
	op_vector_for_each(image, &profile->images) {
		OP_AUTO_FREE char *path = NULL;

		OP_TRY(op_layout_cached_image(session_dir, image->identity, &path));
		OP_TRY(op_string_pool_add(needed, op_file_base_name(path), &id));
	}
	return NULL;
}

struct op_error *image_cache_prune(const char *session_dir, int64_t before_ns)
{
	OP_SCOPED(op_string_pool_deinit) struct op_string_pool needed = { 0 };
	OP_AUTO(closedir) DIR *sessions = list(session_dir, OP_SAMPLES_FOLDER);
	OP_AUTO(closedir) DIR *copies = list(session_dir, OP_IMAGES_FOLDER);
	struct stat status;
	uint32_t id;

	for (struct dirent *entry; sessions && (entry = readdir(sessions));)
		OP_TRY(add_copies_of(session_dir, entry->d_name, &needed));

	size_t needed_count = op_string_pool_count(&needed);

	for (const char *name; next_file(copies, &name, &status);) {
		bool is_ours = op_text_after(name, "build-id-") || op_text_after(name, "sha1-");

		OP_TRY(op_string_pool_add(&needed, name, &id));
		if (is_ours && id >= needed_count && op_timespec_ns(status.st_ctim) < before_ns)
			unlinkat(dirfd(copies), name, 0);
	}
	return NULL;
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

	if (!path || !is_at_its_path(image, status) || !lets_everyone(path, S_IRGRP | S_IROTH))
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

static struct op_error *copy(const struct image *image, const struct stat *status, const char *path)
{
	OP_AUTO_FREE char *draft = op_text_format("%s.new", path);
	struct stat after;

	if (!draft)
		return op_error_no_memory();
	unlink(draft);

	OP_AUTO_CLOSE int fd = open(draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
				    anyone_can_read(image, status) ? 0644 : 0600);

	if (fd < 0)
		return op_error_from_errno(errno, "cannot create %s", draft);

	struct op_error *error = copy_content(image->fd, fd, image->size);

	if (!error &&
	    (fstat(image->fd, &after) < 0 || op_timespec_ns(after.st_mtim) != image->mtime_ns))
		error = op_error_create(OP_ERROR_INVALID, "it was overwritten while being copied");
	if (!error && rename(draft, path) < 0)
		error = op_error_from_errno(errno, "cannot create %s", path);
	if (error)
		unlink(draft);
	return error;
}

static struct op_error *make_room(struct image_cache *cache, const char *folder, uint64_t size)
{
	struct statvfs disk;

	if (cache->bytes + size > IMAGE_CACHE_LIMIT && !cache->pruned && !cache->keeps_everything) {
		cache->pruned = true;
		OP_TRY(image_cache_prune(cache->parent, cache->opened_ns));
		measure(cache);
	}
	if (cache->bytes + size > IMAGE_CACHE_LIMIT)
		return op_error_create(
			OP_ERROR_SYSTEM,
			"%s would pass its limit of 1 GiB; remove the sessions that you no longer need",
			folder);
	OP_TRY(op_file_make_directories(folder, 0755));
	if (statvfs(folder, &disk) == 0 && disk.f_blocks &&
	    (uint64_t)disk.f_bavail * disk.f_frsize < size + ROOM_FOR_SAMPLES)
		return op_error_create(OP_ERROR_SYSTEM, "the disk is nearly full");
	return NULL;
}

struct op_error *image_cache_keep(struct image_cache *cache, const struct image *image)
{
	OP_AUTO_FREE char *path = NULL;
	struct stat status, kept;

	if (!cache->parent || !image->segment_count || fstat(image->fd, &status) < 0)
		return NULL;
	OP_TRY(op_layout_cached_image(cache->parent, image->identity, &path));
	/* Of two files with one build id, the larger is the one that was not stripped. */
	if (lstat(path, &kept) == 0 && (uint64_t)kept.st_size >= image->size) {
		utimensat(AT_FDCWD, path, NULL, AT_SYMLINK_NOFOLLOW);
		return NULL;
	}
	if (!cache->measured)
		measure(cache);
	if (!cache->keeps_everything && is_system_file(image->path) &&
	    is_at_its_path(image, &status) &&
	    (image->size > LARGEST_SYSTEM_COPY || cache->bytes > IMAGE_CACHE_LIMIT / 4))
		return NULL;

	OP_AUTO_FREE char *folder = op_text_format("%s/" OP_IMAGES_FOLDER, cache->parent);

	if (!folder)
		return op_error_no_memory();
	OP_TRY(make_room(cache, folder, image->size));
	OP_TRY(copy(image, &status, path));
	cache->bytes += image->size;
	return NULL;
}

struct op_error *image_cache_open(const char *parent, const char *identity, int *fd)
{
	OP_AUTO_FREE char *path = NULL;

	OP_TRY(op_layout_cached_image(parent, identity, &path));
	return op_file_open_regular(AT_FDCWD, path, fd);
}
