// SPDX-License-Identifier: GPL-2.0-or-later
#include "daemon/process/images.h"

#include <stdio.h>

struct fileless_key {
	uint64_t kind;
	uint64_t label_hash;
	uint64_t tgid;
	int64_t birth_ns;
};

struct fileless {
	struct fileless_key key;
	struct image *image;
};

struct numbered_file {
	uint32_t number;
	struct image *image;
};

/* Has the host open what a placeholder stands for. Its path is the placeholder's. */
struct open_job {
	struct job job;
	struct images *images;
	enum record_kind cause;
	union {
		struct mapped_file mapping;
		struct record_file file;
		unsigned int module_loads;
	};
	uint32_t ancestors[HOST_ANCESTORS];
	struct image *placeholder;
	struct image *image;
};

static void open_run(struct job *job)
{
	struct open_job *open = (struct open_job *)job;
	struct host *host = open->images->host;

	if (open->cause == RECORD_MAPPING) {
		open->mapping.path = open->placeholder->path;
		job->error = host->ops->open_mapping(host, &open->mapping, open->ancestors,
						     &open->image);
	} else if (open->cause == RECORD_FILE) {
		open->file.path = open->placeholder->path;
		job->error = host->ops->open_cookie(host, &open->file, &open->image);
	} else {
		job->error = host->ops->open_kernel(host, open->module_loads, &open->image);
	}
}

static struct op_error *open_finish(struct job *job)
{
	struct open_job *open = (struct open_job *)job;
	const struct images *images = open->images;

	open->placeholder->is_opening = false;
	OP_TRY(op_steal(job->error));
	open->placeholder->replacement = image_hold(open->image);
	return open->cause == RECORD_FILE && images->on_file ?
		       images->on_file(images->state, open->image) :
		       NULL;
}

static void open_deinit(struct job *job)
{
	struct open_job *open = (struct open_job *)job;

	image_release(open->placeholder);
	image_release(open->image);
}

/* Puts a new placeholder into `*holder`. */
static struct op_error *start_opening(struct images *images, struct open_job wanted,
				      enum op_image_kind kind, const char *path,
				      struct image **holder)
{
	static const struct job_ops ops = { sizeof(wanted), open_run, open_finish, open_deinit };

	wanted.images = images;
	OP_TRY(image_create(kind, path, &wanted.placeholder));
	wanted.placeholder->is_opening = true;
	image_assign(holder, wanted.placeholder);
	return jobs_submit(images->jobs, JOBS_HOST, &ops, &wanted);
}

static struct op_error *open_kernel(struct images *images)
{
	struct open_job open = { .cause = RECORD_MODULE_LOADED,
				 .module_loads = images->module_loads++ };

	return start_opening(images, open, OP_IMAGE_KERNEL, "", &images->kernel);
}

struct op_error *images_init(struct images *images, struct host *host, struct jobs *jobs)
{
	*images =
		(struct images){ host, jobs, .fileless = OP_TABLE_INIT_KEYED(struct fileless, key),
				 .files = OP_TABLE_INIT_KEYED(struct numbered_file, number) };
	return open_kernel(images);
}

void images_deinit(struct images *images)
{
	op_table_for_each(struct fileless, entry, &images->fileless)
		image_release(entry->image);
	op_table_for_each(struct numbered_file, entry, &images->files)
		image_release(entry->image);
	op_table_deinit(&images->fileless);
	op_table_deinit(&images->files);
	image_release(images->vdsos[0]);
	image_release(images->vdsos[1]);
	image_release(images->kernel);
	address_space_deinit(&images->kernel_code);
}

struct op_error *images_open_mapping(struct images *images, const struct mapped_file *file,
				     const uint32_t ancestors[HOST_ANCESTORS], struct image **image)
{
	struct open_job open = { .cause = RECORD_MAPPING, .mapping = *file };
	struct image **vdso = &images->vdsos[file->start >> 32 != 0];

	memcpy(open.ancestors, ancestors, sizeof(open.ancestors));
	if (strcmp(file->path, VDSO_LABEL) != 0)
		return start_opening(images, open, OP_IMAGE_FILE, file->path, image);
	/* The process that we asked for its vdso may have gone before it could answer. */
	if (!*vdso || (!image_resolve(vdso) && !(*vdso)->size))
		OP_TRY(start_opening(images, open, OP_IMAGE_VDSO, VDSO_LABEL, vdso));
	image_assign(image, *vdso);
	return NULL;
}

static struct op_error *define_file(struct images *images, const struct record_file *file)
{
	struct numbered_file *entry = op_table_insert(&images->files, &file->number, NULL);

	if (!entry)
		return op_error_no_memory();
	if (!jobs_are_congested(images->jobs))
		return start_opening(images,
				     (struct open_job){ .cause = RECORD_FILE, .file = *file },
				     OP_IMAGE_FILE, file->path, &entry->image);
	image_assign(&entry->image, NULL);
	OP_TRY(host_create_cookie_image(file, file->path, &entry->image));
	entry->image->file.error =
		op_error_create(OP_ERROR_BUSY, "too many other files were waiting to be opened");
	return NULL;
}

static void forget_file(struct images *images, uint32_t number)
{
	struct numbered_file *entry = op_table_find(&images->files, &number);

	if (!entry)
		return;
	image_release(entry->image);
	op_table_remove(&images->files, entry);
}

/* An empty name gives the range back to the kernel itself. */
static struct op_error *map_kernel_code(struct images *images, uint64_t start, uint32_t size,
					const char *name)
{
	OP_AUTO(image_release) struct image *image = NULL;

	if (*name) {
		OP_TRY(image_create(OP_IMAGE_MODULE, name, &image));
		image->size = size;
	}
	return address_space_map(&images->kernel_code,
				 (struct mapping){ start, start + size, .image = image });
}

struct op_error *images_take(struct images *images, const struct record *record)
{
	switch (record->kind) {
	case RECORD_FILE:
		return define_file(images, &record->file);
	case RECORD_FILE_END:
		forget_file(images, record->file.number);
		return NULL;
	case RECORD_MODULE_LOADED:
		return open_kernel(images);
	case RECORD_GAP:
		/* Any function may have been freed unheard. kallsyms has those that were not. */
		if (record->gap.has_lost_sideband)
			address_space_deinit(&images->kernel_code);
		return NULL;
	default:
		return map_kernel_code(images, record->kernel_symbol.start,
				       record->kernel_symbol.size, record->kernel_symbol.name);
	}
}

static struct op_error *borrow_resolved(struct image **holder, struct image **image)
{
	OP_TRY(image_resolve(holder));
	*image = *holder;
	return NULL;
}

struct op_error *images_file(struct images *images, uint32_t number, struct image **image)
{
	struct numbered_file *entry = op_table_find(&images->files, &number);

	if (!entry || !entry->image)
		return images_label(images, OP_IMAGE_UNKNOWN, UNKNOWN_LABEL, image);
	return borrow_resolved(&entry->image, image);
}

static struct op_error *find_vdso(struct images *images, bool is_64_bit, uint32_t tid,
				  struct image **image)
{
	struct open_job open = { .cause = RECORD_MAPPING,
				 .mapping = { .tid = tid, .start = (uint64_t)is_64_bit << 32 } };
	struct image **vdso = &images->vdsos[is_64_bit];

	if (!*vdso)
		OP_TRY(start_opening(images, open, OP_IMAGE_VDSO, VDSO_LABEL, vdso));
	return borrow_resolved(vdso, image);
}

struct op_error *images_kernel(struct images *images, struct image **image)
{
	return borrow_resolved(&images->kernel, image);
}

static struct op_error *find_fileless(struct images *images, struct fileless_key key,
				      const char *label, struct image **image)
{
	key.label_hash = op_hash_bytes(label, strlen(label));

	struct fileless *entry = op_table_insert(&images->fileless, &key, NULL);

	if (!entry)
		return op_error_no_memory();
	if (!entry->image) {
		OP_TRY(image_create((enum op_image_kind)key.kind, label, &entry->image));
		entry->image->tgid = (uint32_t)key.tgid;
		entry->image->mtime_ns = key.birth_ns;
	}
	*image = entry->image;
	return NULL;
}

struct op_error *images_anonymous(struct images *images, const char *label, uint32_t tgid,
				  int64_t birth_ns, struct image **image)
{
	return find_fileless(images, (struct fileless_key){ OP_IMAGE_ANONYMOUS, 0, tgid, birth_ns },
			     *label ? label : "anon", image);
}

struct op_error *images_label(struct images *images, enum op_image_kind kind, const char *label,
			      struct image **image)
{
	return find_fileless(images, (struct fileless_key){ kind, .tgid = OP_NONE }, label, image);
}

struct op_error *images_of_frame(struct images *images, const struct record_frame *frame,
				 struct sample_id id, struct image **image)
{
	if (frame->space == FRAME_ANONYMOUS)
		return images_anonymous(images, frame->label, id.tgid, 0, image);
	if (frame->space == FRAME_VDSO_32 || frame->space == FRAME_VDSO_64)
		return find_vdso(images, frame->space == FRAME_VDSO_64, id.tid, image);
	return images_file(images, frame->file, image);
}

/* Its offsets are not those of the module's other code, so it is an image of its own. */
struct op_error *images_module_init(struct images *images, const struct record_frame *frame,
				    struct location *location)
{
	const char *space = strchrnul(frame->label, ' ');
	char label[80];

	snprintf(label, sizeof(label), "%.*s.init", (int)(space - frame->label), frame->label);
	location->name = *space ? space + 1 : NULL;
	return find_fileless(images,
			     (struct fileless_key){ OP_IMAGE_MODULE, 0, OP_NONE, frame->file },
			     label, &location->image);
}

struct sweep_job {
	struct job job;
	struct images *images;
};

static void sweep_run(struct job *job)
{
	struct host *host = ((struct sweep_job *)job)->images->host;

	host->ops->sweep(host);
}

static struct op_error *sweep_finish(struct job *job)
{
	((struct sweep_job *)job)->images->is_sweeping = false;
	return NULL;
}

struct op_error *images_sweep(struct images *images)
{
	static const struct job_ops ops = { sizeof(struct sweep_job), sweep_run, sweep_finish,
					    NULL };

	for (size_t i = images->fileless.count; i-- > 0;) {
		struct fileless *entry = op_table_at(&images->fileless, i);

		if (!entry->image || entry->image->references == 1) {
			image_release(entry->image);
			op_table_remove(&images->fileless, entry);
		}
	}
	if (images->is_sweeping)
		return NULL;
	images->is_sweeping = true;
	return jobs_submit(images->jobs, JOBS_HOST, &ops, &(struct sweep_job){ .images = images });
}
