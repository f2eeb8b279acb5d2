// SPDX-License-Identifier: GPL-2.0-or-later
#include "daemon/commit/naming.h"

#include <fcntl.h>
#include <stdio.h>

#include "daemon/system/broker.h"
#include "libop/store/layout.h"
#include "module/oprofile_abi.h"

static void destroy(struct image_extension *extension)
{
	struct named_image *named = (struct named_image *)extension;

	op_close(&named->fd);
	op_close(&named->copy_fd);
	free(named->loaded.segments);
	free(named);
}

struct op_error *named_image_create(struct image *image, struct named_image **result)
{
	struct named_image *named = malloc(sizeof(*named));

	if (!named)
		return op_error_no_memory();
	*named = (struct named_image){
		.extension = { destroy },
		.image = image,
		.loaded = { .size = image->size, .embedded_offset = image->embedded_offset },
		.fd = op_steal_fd(&image->file.fd),
		.copy_fd = -1,
	};
	if (image->file.identity)
		snprintf(named->loaded.identity, sizeof(named->loaded.identity), "%s",
			 image->file.identity);
	image->extension = &named->extension;
	*result = named;
	return NULL;
}

struct op_error *named_image_load(struct named_image *named, struct op_symbolizer *symbolizer)
{
	const struct image *image = named->image;
	struct op_error *error = NULL;
	struct stat status;

	named->loaded.owner = fstat(named->fd, &status) == 0 ? status.st_uid : NO_USER;
	if (image_is_unchanged(image, named->fd))
		error = op_symbolizer_load(symbolizer, named->fd, image->path, &named->loaded);
	if (image_is_unchanged(image, named->fd))
		return error;
	op_error_destroy(error);
	*named->loaded.identity = '\0';
	named->loaded.segment_count = 0;
	named->loaded.has_names = false;
	return op_error_create(OP_ERROR_INVALID, "it was overwritten before it could be read");
}

struct op_error *named_image_copy_path(const struct named_image *named,
				       const struct session_dir *dir, char **path)
{
	const struct op_loaded_image *loaded = &named->loaded;

	if (loaded->owner == 0 || loaded->owner == geteuid() ||
	    loaded->owner == dir->access.invoker)
		return op_layout_cached_image(dir->path, loaded->identity, path);
	return op_layout_cached_user_image(dir->path, loaded->identity, named->image->path, path);
}

struct op_error *named_image_store(struct named_image *named, struct op_store *store)
{
	const struct image *image = named->image;
	const struct op_loaded_image *loaded = &named->loaded;
	struct op_stored_image stored = {
		.kind = image->kind,
		.identity = loaded->identity,
		.path = image->path,
		.size = image->size,
		/* The vdso's time is only that of our copy. */
		.mtime_ns = image->kind == OP_IMAGE_VDSO ? 0 : image->mtime_ns,
		.embedded_offset = image->embedded_offset,
		.name = loaded->name,
		.tgid = image->tgid,
		.generation = image->kind == OP_IMAGE_FILE ? loaded->names_hash : image->generation,
		.segments = loaded->segments,
		.segment_count = loaded->segment_count
	};

	OP_TRY(op_store_image(store, &stored, &named->store_id));
	if (named->has_lost_symbols)
		return op_store_inherit_names(store, &stored, named->store_id);
	if (image->kind == OP_IMAGE_MODULE && image->size)
		return op_store_name(
			store, &(struct op_name){ named->store_id, 0, image->size, image->path });
	if (!image->is_for_unit)
		return NULL;
	return op_store_name(store, &(struct op_name){ named->store_id, OPROFILE_OUTSIDE_IMAGE,
						       (UINT64_C(1) << 32) - OPROFILE_OUTSIDE_IMAGE,
						       "(outside the image)" });
}

/* For a symbolizer that has let go of the image, or is a new one. It checks the identity. */
static struct op_error *load_again(struct named_image *named, struct op_symbolizer *symbolizer,
				   const struct session_dir *dir)
{
	const char *path = named->image->path;
	int still_open = named->fd >= 0 ? named->fd : named->image->code_fd;
	OP_AUTO_FREE char *copy = NULL;
	OP_AUTO_CLOSE int fd = -1;
	struct stat status;

	OP_TRY(named_image_copy_path(named, dir, &copy));
	if (image_is_unchanged(named->image, still_open))
		fd = fcntl(still_open, F_DUPFD_CLOEXEC, 0);
	if (fd < 0 && !op_succeeds(broker_image(copy, &fd)))
		OP_TRY(broker_image(path, &fd));
	if (fstat(fd, &status) == 0)
		named->loaded.size = (uint64_t)status.st_size;

	struct op_error *error = op_symbolizer_load(symbolizer, fd, path, &named->loaded);

	if (!named->loaded.has_names)
		return error;
	op_error_destroy(error);
	return NULL;
}

struct destination {
	struct op_store *store;
	uint32_t image_id;
};

static struct op_error *store_name(void *state, const struct op_name *name)
{
	const struct destination *to = state;

	return op_store_name(
		to->store, &(struct op_name){ to->image_id, name->offset, name->size, name->text });
}

struct op_error *named_image_store_names(struct named_image *named,
					 struct op_symbolizer *symbolizer,
					 const struct session_dir *dir, const uint64_t *offsets,
					 size_t count, struct op_store *store)
{
	struct destination to = { store, named->store_id };
	struct op_error *error =
		op_symbolizer_name(symbolizer, &named->loaded, offsets, count, store_name, &to);

	if (!error || error->kind != OP_ERROR_NOT_FOUND)
		return error;
	op_error_destroy(error);
	OP_TRY(load_again(named, symbolizer, dir));
	return op_symbolizer_name(symbolizer, &named->loaded, offsets, count, store_name, &to);
}
