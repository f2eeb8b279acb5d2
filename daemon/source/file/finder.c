// SPDX-License-Identifier: GPL-2.0-or-later
#include "daemon/source/file/finder.h"

#include <linux/fs.h>
#include <stdio.h>
#include <sys/ioctl.h>

#include "libop/base/clock.h"
#include "libop/base/file.h"
#include "libop/base/text.h"
#include "libop/elf/vmlinux.h"
#include "libop/perf/build_id.h"
#include "libop/store/notes.h"

#define TEMPORARY_FOLDER "/tmp"

/* The search for one file. */
struct search {
	struct finder *finder;
	const char *identity;
	int fd;
	/* Why the first file that was there would not do. */
	struct op_error *rejection;
	struct op_string_pool tried;
};

static void search_deinit(struct search *search)
{
	op_close(&search->fd);
	op_error_destroy(search->rejection);
	op_string_pool_deinit(&search->tried);
}

static struct op_error *add_map_folder(struct finder *finder, const char *path)
{
	OP_TRY(op_vector_reserve(&finder->map_folders, finder->map_folders.count + 1));
	return op_vector_push(&finder->map_folders,
			      (struct map_folder){ path, open(path, O_PATH | O_CLOEXEC) });
}

struct op_error *finder_init(struct finder *finder, const struct search_places *places,
			     uid_t recording_owner)
{
	finder->places = places;
	finder->user = geteuid();
	finder->recording_owner = recording_owner;
	finder->symbolizer.launcher = &broker_symbolizer_launcher;
	OP_TRY(downloader_start(&finder->downloader));
	op_perf_own_cache(&finder->own_cache);
	if (finder->own_cache.size)
		OP_TRY(op_vector_push(&finder->caches, finder->own_cache.bytes));
	op_vector_for_each(folder, &places->folders) {
		OP_TRY(op_vector_push(&finder->caches, *folder));
		OP_TRY(add_map_folder(finder, *folder));
	}
	op_buffer_printf(&finder->root_tmp, "%s" TEMPORARY_FOLDER,
			 places->root ? places->root : "");
	OP_TRY(op_buffer_check(&finder->root_tmp));
	return add_map_folder(finder, finder->root_tmp.bytes);
}

void finder_deinit(struct finder *finder)
{
	op_vector_for_each(folder, &finder->map_folders)
		op_close(&folder->fd);
	op_vector_deinit(&finder->map_folders);
	op_vector_deinit(&finder->caches);
	op_buffer_deinit(&finder->own_cache);
	op_buffer_deinit(&finder->root_tmp);
	op_string_pool_deinit(&finder->missing);
	op_symbolizer_deinit(&finder->symbolizer);
	downloader_deinit(&finder->downloader);
}

/* With an empty `wanted`, only the file's machine can be checked. */
static struct op_error *check_build(struct finder *finder, int fd, const char *path,
				    const char *wanted)
{
	const struct op_arch *arch = finder->arch;
	char identity[OP_IDENTITY_SIZE];
	uint32_t machine;

	OP_TRY(op_symbolizer_identify(&finder->symbolizer, fd, path, &machine, identity));
	if (*wanted && !op_perf_build_id_matches(wanted, identity))
		return op_error_create(OP_ERROR_INVALID, "%s is another build", path);
	if (!*wanted && arch && machine != arch->elf_machine &&
	    !(arch->compat && machine == arch->compat->elf_machine))
		return op_error_create(OP_ERROR_INVALID, "%s is for another machine", path);
	return NULL;
}

struct op_error *finder_open_named(struct finder *finder, const char *path, const char *identity,
				   int *result)
{
	OP_AUTO_CLOSE int fd = -1;

	OP_TRY(broker_image(path, &fd));
	OP_TRY(check_build(finder, fd, path, identity));
	*result = op_steal_fd(&fd);
	return NULL;
}

static void reject(struct search *search, struct op_error *error)
{
	if (error && error->kind != OP_ERROR_NOT_FOUND)
		search->rejection = op_error_first(search->rejection, error);
	else
		op_error_destroy(error);
}

/* Takes over the path, which may be NULL. */
static void try_path(struct search *search, char *path)
{
	OP_AUTO_FREE char *owned = path;

	if (search->fd >= 0 || !owned)
		return;
	op_error_destroy(op_string_pool_add(&search->tried, owned, &(uint32_t){ 0 }));
	reject(search, finder_open_named(search->finder, owned, search->identity, &search->fd));
}

static void try_caches(struct search *search, const char *name)
{
	op_vector_for_each(cache, &search->finder->caches) {
		struct op_error *earlier = op_steal(search->rejection);

		try_path(search, op_perf_cached_path(*cache, search->identity, name));
		try_path(search, op_perf_cached_path(*cache, search->identity, ""));
		/* One of the two layouts always fails. */
		op_error_destroy(search->rejection);
		search->rejection = earlier;
	}
}

static void try_download(struct search *search, bool executable)
{
	struct finder *finder = search->finder;
	OP_AUTO_CLOSE int fd = -1;

	if (search->fd >= 0)
		return;

	struct op_error *error =
		downloader_get(&finder->downloader, search->identity, executable, &fd);

	if (!error)
		error = check_build(finder, fd, "the file from debuginfod", search->identity);
	if (!error)
		search->fd = op_steal_fd(&fd);
	reject(search, error);
}

static void note_missing(struct finder *finder, const char *path)
{
	op_error_destroy(op_string_pool_add(&finder->missing, path, &(uint32_t){ 0 }));
}

static int end_search(struct search *search)
{
	for (uint32_t i = 0; search->fd < 0 && i < op_string_pool_count(&search->tried); i++)
		note_missing(search->finder, op_string_pool_text(&search->tried, i));
	return op_steal_fd(&search->fd);
}

bool finder_was_replaced(const struct finder *finder, const struct mapped_file *file)
{
	OP_AUTO_CLOSE int fd = -1;
	/* File systems write an int here, although the request's number says long. */
	unsigned int generation[2] = { 0 };
	struct stat status;

	if (!file->inode || finder->is_other_host || !op_succeeds(broker_image(file->path, &fd)) ||
	    fstat(fd, &status) < 0 || status.st_dev != file->device ||
	    op_timespec_ns(status.st_mtim) < finder->earliest_ns ||
	    op_timespec_ns(status.st_mtim) > finder->latest_ns)
		return false;
	return status.st_ino != file->inode ||
	       (file->generation && ioctl(fd, FS_IOC_GETVERSION, generation) == 0 &&
		generation[0] != (uint32_t)file->generation);
}

static void seek_vdso(struct search *search)
{
	OP_AUTO_CLOSE int own = -1;
	struct stat status;

	if (op_succeeds(broker_own_vdso(&own, &status)) &&
	    op_succeeds(check_build(search->finder, own, "the vdso", search->identity)))
		search->fd = op_steal_fd(&own);
	try_caches(search, "vdso");
}

/* A boot has one vdso for each word size, and only a 32-bit process has its own below 4 GiB. */
static void seek_vdso_of_boot(struct search *search, const struct mapped_file *file)
{
	const struct op_arch *arch = search->finder->arch;
	OP_AUTO_CLOSE int own = -1;
	struct stat status;

	if (search->finder->is_this_boot && (!arch || arch->word == sizeof(long)) &&
	    (file->start > UINT32_MAX) == (sizeof(long) > sizeof(uint32_t)) &&
	    op_succeeds(broker_own_vdso(&own, &status)) &&
	    (uint64_t)status.st_size == file->end - file->start)
		search->fd = op_steal_fd(&own);
}

static void seek_by_build_id(struct search *search, const char *path)
{
	const struct search_places *places = search->finder->places;

	if (places->root)
		try_path(search, op_text_format("%s%s", places->root, path));
	try_path(search, strdup(path));
	op_vector_for_each(folder, &places->folders)
		try_path(search, op_text_format("%s/%s", *folder, op_file_base_name(path)));
	try_caches(search, "elf");
	try_download(search, true);
}

static void seek_without_build_id(struct search *search, const struct mapped_file *file)
{
	const struct finder *finder = search->finder;
	struct stat status;

	if (file->inode && !finder->is_other_host)
		op_error_destroy(broker_mapped_file(file, &search->fd, &status));
	if (finder->places->root)
		try_path(search, op_text_format("%s%s", finder->places->root, file->path));
}

struct op_error *finder_open_image(struct finder *finder, const struct mapped_file *file,
				   const char *identity, int *fd)
{
	OP_SCOPED(search_deinit) struct search search = { finder, identity, .fd = -1 };

	if (*file->path != '/' && *identity)
		seek_vdso(&search);
	else if (*file->path != '/')
		seek_vdso_of_boot(&search, file);
	else if (!*identity)
		seek_without_build_id(&search, file);
	else
		seek_by_build_id(&search, file->path);
	*fd = end_search(&search);
	if (*fd >= 0)
		return NULL;
	if (!*identity && !search.rejection)
		return op_error_create(
			OP_ERROR_NOT_FOUND,
			"perf saved no build id for it, and the sampled file is not here; " OP_NOTE_ABSENT);
	return op_error_advise(search.rejection ?
				       op_steal(search.rejection) :
				       op_error_create(OP_ERROR_NOT_FOUND, "it is not here"),
			       "bring it with 'perf archive', or " OP_NOTE_ABSENT);
}

int finder_open_cached_kallsyms(struct finder *finder, const char *identity)
{
	int fd = -1;

	op_vector_for_each(cache, &finder->caches) {
		OP_AUTO_FREE char *folder = op_perf_cached_path(*cache, identity, "");

		if (folder && op_succeeds(broker_cached_kallsyms(folder, &fd)))
			break;
	}
	return fd;
}

int finder_open_vmlinux(struct finder *finder, const char *identity, const char *release)
{
	OP_SCOPED(search_deinit) struct search search = { finder, identity, .fd = -1 };
	const char *root = finder->places->root ? finder->places->root : "";

	try_caches(&search, "elf");
	op_vector_for_each(folder, &finder->places->folders) {
		try_path(&search, op_text_format("%s/vmlinux", *folder));
		try_path(&search, op_text_format("%s/vmlinux-%s", *folder, release));
	}
	for (size_t i = 0; i < OP_VMLINUX_PLACES; i++) {
		try_path(&search, op_vmlinux_place(i, root, release));
		try_path(&search, *root ? op_vmlinux_place(i, "", release) : NULL);
	}
	try_download(&search, false);
	return end_search(&search);
}

/* Anyone can write a map into /tmp, and an earlier process with that number may have left one. */
static struct op_error *check_shared_map(const struct finder *finder, const char *path,
					 const struct stat *status, bool saw_birth)
{
	if (status->st_uid && status->st_uid != finder->user &&
	    status->st_uid != finder->recording_owner)
		return op_error_create(OP_ERROR_PERMISSION, "%s belongs to user %u", path,
				       status->st_uid);
	if (saw_birth && op_timespec_ns(status->st_mtim) < finder->earliest_ns)
		return op_error_create(OP_ERROR_INVALID, "%s is older than the recording", path);
	return NULL;
}

struct op_error *finder_open_perf_map(struct finder *finder, uint32_t tgid, bool saw_birth,
				      int *result)
{
	op_vector_for_each(folder, &finder->map_folders) {
		OP_AUTO_FREE char *path = op_text_format("%s/perf-%u.map", folder->path, tgid);
		bool is_shared = !strcmp(folder->path, TEMPORARY_FOLDER) &&
				 folder->path == finder->root_tmp.bytes;
		OP_AUTO_CLOSE int fd = -1;
		struct stat status;

		if (!path)
			return op_error_no_memory();
		if (is_shared && finder->is_other_host)
			continue;
		/* A map that is there may yet grow. */
		note_missing(finder, path);
		if (!broker_perf_map(folder->fd, tgid, &fd, &status) || !S_ISREG(status.st_mode))
			continue;

		struct op_error *error =
			is_shared ? check_shared_map(finder, path, &status, saw_birth) : NULL;

		if (error)
			return op_error_advise(
				error,
				"if it is the right one, copy it to a folder that --image-path names");
		*result = op_steal_fd(&fd);
		break;
	}
	return NULL;
}
