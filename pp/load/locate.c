// SPDX-License-Identifier: GPL-2.0-or-later
/* Where the file of a sampled image may be today. Nothing here looks inside a file. */
#include "pp/load/details.h"

#include <fts.h>

#include "libop/base/file.h"
#include "libop/elf/vmlinux.h"
#include "libop/store/layout.h"
#include "pp/load/perf_data.h"

OP_DEFINE_AUTO(FTS, fts_close)

bool pp_image_has_file(const struct op_stored_image *image)
{
	return image->kind == OP_IMAGE_FILE || image->kind == OP_IMAGE_KERNEL ||
	       image->kind == OP_IMAGE_MODULE || image->kind == OP_IMAGE_VDSO;
}

const char *pp_locate_remedy(const struct op_stored_image *image)
{
	if (image->kind == OP_IMAGE_KERNEL)
		return "install the kernel's debug package, or name its file with --vmlinux";
	if (image->kind == OP_IMAGE_MODULE)
		return "name the modules' directory with --image-path";
	return "name its directory with --image-path, or its sysroot with --root";
}

/* Takes over `path`, which may be NULL for lack of memory. */
static struct op_error *add(struct pp_list *paths, char *path)
{
	OP_AUTO_FREE char *owned = path;

	if (!owned)
		return op_error_no_memory();
	return pp_list_has(paths, owned) ? NULL : pp_list_add(paths, owned);
}

/* The recorder could not open the file, or found another file at its path. */
static bool was_never_read(const struct pp_session *session, const struct op_stored_image *image)
{
	return !session->legacy && image->kind == OP_IMAGE_FILE && !image->mtime_ns;
}

/* Without an identity to check, this machine's file must not stand in for a sysroot's. */
static struct op_error *add_rooted(const struct pp_search *search, const struct pp_session *session,
				   const struct op_stored_image *image, const char *path,
				   struct pp_list *paths)
{
	if (session->archive)
		OP_TRY(add(paths, op_text_format("%s%s", session->archive, path)));
	if (search->root)
		OP_TRY(add(paths, op_text_format("%s%s", search->root, path)));
	if (*image->identity ||
	    (!session->archive && !search->root && !was_never_read(session, image)))
		OP_TRY(add(paths, strdup(path)));
	return NULL;
}

/* The kernel spells a module's dashes as underscores. */
static bool is_module_file(const char *file, const char *module)
{
	for (; *module && strcmp(module, ".ko") != 0; module++, file++) {
		if (*file != *module && !(*file && strchr("-_", *file) && strchr("-_", *module)))
			return false;
	}
	return !strcmp(file, ".ko") || op_text_after(file, ".ko.");
}

static struct op_error *add_modules_below(const char *directory, const char *module,
					  struct pp_list *paths)
{
	char *starts[] = { (char *)directory, NULL };
	OP_AUTO(fts_close)
	FTS *walk = fts_open(starts, FTS_PHYSICAL | FTS_COMFOLLOW | FTS_NOCHDIR | FTS_NOSTAT, NULL);

	for (const FTSENT *entry; walk && (entry = fts_read(walk));) {
		if (is_module_file(entry->fts_name, module))
			OP_TRY(add(paths, strdup(entry->fts_path)));
	}
	return NULL;
}

static struct op_error *add_kernel_files(const struct pp_search *search,
					 const struct pp_session *session,
					 const struct op_stored_image *image,
					 const struct op_run *run, struct pp_list *paths)
{
	OP_SCOPED(pp_list_deinit) struct pp_list folders = { 0 };
	bool kernel = image->kind == OP_IMAGE_KERNEL;

	if (kernel && *run->vmlinux) {
		OP_TRY(add_rooted(search, session, image, run->vmlinux, paths));
		op_vector_for_each(directory, &search->image_path.words)
			OP_TRY(add(paths, op_text_format("%s/%s", *directory,
							 op_file_base_name(run->vmlinux))));
	}
	if (!*run->kernel_release)
		return NULL;
	for (size_t i = 0; i < (kernel ? OP_VMLINUX_PLACES : 1); i++) {
		OP_AUTO_FREE char *path =
			kernel ? op_vmlinux_place(i, "", run->kernel_release) :
				 op_text_format("/lib/modules/%s", run->kernel_release);

		OP_TRY(path ? add_rooted(search, session, image, path, kernel ? paths : &folders) :
			      op_error_no_memory());
	}
	op_vector_for_each(folder, &folders.words)
		OP_TRY(add_modules_below(*folder, image->path, paths));
	return NULL;
}

static struct op_error *add_from_cache(const char *cache, const struct op_stored_image *image,
				       struct pp_list *paths)
{
	const char *const names[] = { image->kind == OP_IMAGE_VDSO ? "vdso" : "elf", "" };
	struct stat status;

	for (size_t i = 0; cache && i < OP_COUNT_OF(names); i++) {
		OP_AUTO_FREE char *path = op_perf_cached_path(cache, image->identity, names[i]);

		if (path && stat(path, &status) == 0 && S_ISREG(status.st_mode))
			OP_TRY(add(paths, op_steal(path)));
	}
	return NULL;
}

static struct op_error *add_from_perfs_caches(const struct pp_search *search,
					      const struct pp_session *session,
					      const struct op_stored_image *image,
					      struct pp_list *paths)
{
	OP_AUTO_BUFFER struct op_buffer own = { 0 };

	op_perf_own_cache(&own);
	for (unsigned int i = 0;; i++) {
		OP_AUTO_FREE char *archive =
			op_text_format(PP_ARCHIVE_CACHE, session->directory, i);

		if (!archive || access(archive, F_OK) < 0)
			break;
		OP_TRY(add_from_cache(archive, image, paths));
	}
	op_vector_for_each(directory, &search->image_path.words)
		OP_TRY(add_from_cache(*directory, image, paths));
	return add_from_cache(own.bytes, image, paths);
}

struct op_error *pp_locate(const struct pp_search *search, const struct pp_session *session,
			   const struct op_stored_image *image, struct pp_list *paths)
{
	bool named = image->path[0] == '/';

	if (image->kind == OP_IMAGE_KERNEL && search->vmlinux)
		OP_TRY(add(paths, strdup(search->vmlinux)));
	if (named)
		OP_TRY(add_rooted(search, session, image, image->path, paths));
	op_vector_for_each(directory, &search->image_path.words) {
		if (image->kind == OP_IMAGE_MODULE && !named)
			OP_TRY(add_modules_below(*directory, image->path, paths));
		else if (image->kind == OP_IMAGE_KERNEL && !named)
			OP_TRY(add(paths, op_text_format("%s/vmlinux", *directory)));
		else
			OP_TRY(add(paths, op_text_format("%s/%s", *directory,
							 op_file_base_name(image->path))));
	}
	if (image->kind == OP_IMAGE_MODULE && !named && session->archive) {
		OP_AUTO_FREE char *modules =
			op_text_format("%s" PP_ARCHIVED_MODULES, session->archive);

		OP_TRY(modules ? add_modules_below(modules, image->path, paths) :
				 op_error_no_memory());
	}
	if (image->kind == OP_IMAGE_KERNEL || image->kind == OP_IMAGE_MODULE) {
		op_vector_for_each(run, &session->profile->runs)
			OP_TRY(add_kernel_files(search, session, image, run, paths));
	}

	char *cached;

	/* The caches come last, since no debug files lie beside a cached copy. */
	if (!*image->identity)
		return NULL;
	OP_TRY(op_layout_cached_image(session->directory, image->identity, &cached));
	OP_TRY(add(paths, cached));
	OP_TRY(op_layout_cached_user_image(session->directory, image->identity, image->path,
					   &cached));
	OP_TRY(add(paths, cached));
	return add_from_perfs_caches(search, session, image, paths);
}
