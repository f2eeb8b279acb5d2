// SPDX-License-Identifier: GPL-2.0-or-later
/* The host of a perf.data file, whose images are what the source's finder can find. */
#include "daemon/process/host.h"

#include <fcntl.h>

#include "daemon/source/file/perf_data.h"

struct opened_image {
	uint64_t key;
	struct image *image;
};

struct perf_data_host {
	struct host host;
	struct perf_data *data;
	/* Of struct opened_image. */
	struct op_table images;
	/* Those of the images that were not found. */
	struct op_string_pool identities;
};

static struct perf_data_host *self_of(struct host *host)
{
	return OP_CONTAINER_OF(host, struct perf_data_host, host);
}

static struct op_error *open_file(struct perf_data_host *self, struct mapped_file file,
				  struct image *image)
{
	const struct perf_mapped_file *recorded =
		op_table_find(&self->data->tasks.files, &file.inode);
	char identity[OP_IDENTITY_SIZE];
	struct stat status;
	uint32_t id;
	int fd;

	image->cookie = recorded->key;
	file.device = recorded->device;
	file.inode = recorded->inode;
	file.generation = recorded->generation;
	op_perf_build_id_format(&recorded->build_id, identity);
	if (*identity && finder_was_replaced(&self->data->finder, &file)) {
		image->file.error = op_error_create(
			OP_ERROR_NOT_FOUND,
			"it was replaced while perf ran; 'perf record --buildid-mmap' tells the builds apart");
		return NULL;
	}
	image->file.error = finder_open_image(&self->data->finder, &file, identity, &fd);
	if (!image->file.error) {
		fstat(fd, &status);
		/* The file need not be at its path, so only this descriptor can lead to it again.
		 */
		image_attach_file(image, fd, &status, true);
		return NULL;
	}
	/* Nobody has the vdso as a file, so there is no remedy to name. */
	if (image->kind == OP_IMAGE_VDSO)
		op_error_destroy(op_steal(image->file.error));
	OP_TRY(op_string_pool_add(&self->identities, identity, &id));
	image->file.identity = op_string_pool_text(&self->identities, id);
	return NULL;
}

static struct op_error *open_mapping(struct host *host, const struct mapped_file *file,
				     const uint32_t ancestors[HOST_ANCESTORS] OP_UNUSED,
				     struct image **image)
{
	struct perf_data_host *self = self_of(host);
	struct opened_image *opened = op_table_insert(&self->images, &file->inode, NULL);

	if (!opened)
		return op_error_no_memory();
	if (!opened->image) {
		OP_TRY(image_create(strcmp(file->path, VDSO_LABEL) ? OP_IMAGE_FILE : OP_IMAGE_VDSO,
				    file->path, &opened->image));
		OP_TRY(open_file(self, *file, opened->image));
	}
	*image = image_hold(opened->image);
	return NULL;
}

/* The source announces a load before the first sample in the kernel, so image 0 is never used. */
static struct op_error *open_kernel(struct host *host, unsigned int loads, struct image **image)
{
	struct perf_data *data = self_of(host)->data;

	OP_TRY(image_create(OP_IMAGE_KERNEL, KERNEL_LABEL, image));
	(*image)->cookie = loads + 1;
	if (!loads)
		return NULL;
	(*image)->file.error = perf_kernel_snapshot(&data->kernel, op_perf_file_header(data->file),
						    &data->finder, &(*image)->file.fd);
	(*image)->code_fd = fcntl((*image)->file.fd, F_DUPFD_CLOEXEC, 0);
	return NULL;
}

static struct op_error *open_perf_map(struct host *host, uint32_t tgid, bool saw_birth, int *fd)
{
	return finder_open_perf_map(&self_of(host)->data->finder, tgid, saw_birth, fd);
}

/* An image that was not found is kept, since it holds no file and the search for it is slow. */
static void sweep(struct host *host)
{
	struct op_table *images = &self_of(host)->images;

	for (size_t i = images->count; i-- > 0;) {
		struct opened_image *opened = op_table_at(images, i);

		if (!opened->image || (opened->image->references == 1 && opened->image->size)) {
			image_release(opened->image);
			op_table_remove(images, opened);
		}
	}
}

static void destroy(struct host *host)
{
	struct perf_data_host *self = self_of(host);

	op_table_for_each(struct opened_image, opened, &self->images)
		image_release(opened->image);
	op_table_deinit(&self->images);
	op_string_pool_deinit(&self->identities);
	free(self);
}

struct op_error *perf_data_host_create(struct perf_data *data, struct host **result)
{
	static const struct host_ops ops = { .open_mapping = open_mapping,
					     .open_kernel = open_kernel,
					     .open_perf_map = open_perf_map,
					     .sweep = sweep,
					     .destroy = destroy };
	struct perf_data_host *self = malloc(sizeof(*self));

	if (!self)
		return op_error_no_memory();
	*self = (struct perf_data_host){ { &ops, .idle_label = IDLE_LABEL },
					 data,
					 .images = OP_TABLE_INIT_KEYED(struct opened_image, key) };
	*result = &self->host;
	return NULL;
}
