// SPDX-License-Identifier: GPL-2.0-or-later
#include "daemon/process/locator.h"

#include <string.h>

#include "libop/base/text.h"

#define ANCESTORS_TO_ASK 4

struct op_error *locator_init(struct locator *locator, const struct process_table *table,
			      bool keeps_code)
{
	locator->table = table;
	image_set_init(&locator->images);
	locator->images.keeps_code = keeps_code;
	return image_create(OP_IMAGE_KERNEL, KERNEL_LABEL, &locator->kernel);
}

void locator_deinit(struct locator *locator)
{
	image_set_deinit(&locator->images);
	address_space_deinit(&locator->kernel_code);
	image_release(locator->kernel);
}

static bool is_plain_memory(const char *path)
{
	return !*path || op_text_after(path, "//") || op_text_after(path, "/dev/zero") ||
	       op_text_after(path, "/anon_hugepage") || op_text_after(path, "/SYSV");
}

/* A process in a container can be gone before we look. Its ancestors have the same files. */
static struct op_error *find_file(struct locator *locator, const struct process *process,
				  struct mapped_file file, struct image **image)
{
	OP_TRY(image_set_file(&locator->images, &file, image));
	for (int i = 0; (*image)->is_missing && i < ANCESTORS_TO_ASK; i++) {
		process = process_table_process(locator->table, process->parent_tgid);
		if (!process || !process->tgid)
			break;
		file.tid = process->tgid;
		OP_TRY(image_set_file(&locator->images, &file, image));
	}
	return NULL;
}

struct op_error *locator_map(struct locator *locator, struct process *process,
			     const struct mapped_file *file, struct image **image)
{
	struct mapping mapping = {
		.start = file->start, .end = file->end, .device = file->device, .inode = file->inode
	};

	if (strcmp(file->path, "[vdso]") == 0) {
		OP_TRY(image_set_vdso(&locator->images, file->start, file->tid, &mapping.image));
	} else if (!is_plain_memory(file->path) && *file->path != '[') {
		mapping.offset = file->offset;
		OP_TRY(find_file(locator, process, *file, &mapping.image));
		/* Some runtimes generate code in a memfd, to map it once to write and once to run.
		 */
		if (op_text_after(file->path, "/memfd:") && !mapping.image->is_elf &&
		    !process->awaits_program)
			mapping.image = NULL;
	}
	if (!mapping.image) {
		mapping.offset = file->start;
		OP_TRY(image_set_anonymous(&locator->images, *file->path == '[' ? file->path : "",
					   process->tgid, process->birth_ns, &mapping.image));
		mapping.image->saw_birth = !process->scanned_ns;
	}
	*image = mapping.image;
	return address_space_map(&process->space, mapping);
}

struct op_error *locator_map_kernel_code(struct locator *locator, uint64_t start, uint32_t size,
					 const char *name)
{
	OP_AUTO(image_release) struct image *image = NULL;
	struct mapping mapping = { start, start + size, start, .image = locator->kernel };

	if (name) {
		OP_TRY(image_create(OP_IMAGE_MODULE, name, &image));
		image->size = size;
		mapping.offset = 0;
		mapping.image = image;
	}
	return address_space_map(&locator->kernel_code, mapping);
}

static struct op_error *locate(struct locator *locator, struct process *process,
			       struct raw_frame frame, struct mapping **latest,
			       struct location *location)
{
	struct image_set *images = &locator->images;
	struct mapping *mapping = NULL;

	*location = (struct location){ 0 };
	switch (frame.where) {
	case IN_KERNEL:
		*location = (struct location){ locator->kernel, frame.address };
		mapping = address_space_find(&locator->kernel_code, frame.address);
		if (!mapping)
			return NULL;
		break;
	case IN_HYPERVISOR:
		return image_set_label(images, OP_IMAGE_HYPERVISOR, HYPERVISOR_LABEL,
				       &location->image);
	case IN_GUEST:
		return image_set_label(images, OP_IMAGE_UNKNOWN, "[guest]", &location->image);
	case NOT_SAMPLED:
		return image_set_label(images, OP_IMAGE_UNKNOWN, OP_UNSAMPLED_PATH,
				       &location->image);
	case IN_USER_SPACE:
		mapping = *latest = address_space_find(&process->space, frame.address);
	}
	if (!mapping)
		return image_set_label(images, OP_IMAGE_UNKNOWN, UNKNOWN_LABEL, &location->image);
	*location = (struct location){ mapping->image,
				       frame.address - mapping->start + mapping->offset };
	if (mapping->image->kind == OP_IMAGE_ANONYMOUS && mapping->image->tgid != process->tgid) {
		/* It was inherited, and is this process's own memory now. */
		OP_TRY(image_set_anonymous(images, mapping->image->path, process->tgid,
					   process->birth_ns, &location->image));
		image_assign(&mapping->image, location->image);
	}
	return NULL;
}

/* A caller is mostly in the same mapping. */
struct op_error *locator_locate(struct locator *locator, struct process *process,
				const struct raw_frame *frames, size_t depth)
{
	struct mapping *latest = NULL;

	for (size_t i = 0; i < depth; i++) {
		uint64_t address = frames[i].address;

		if (latest && frames[i].where == IN_USER_SPACE && address >= latest->start &&
		    address < latest->end)
			locator->frames[i] =
				(struct location){ latest->image,
						   address - latest->start + latest->offset };
		else
			OP_TRY(locate(locator, process, frames[i], &latest, &locator->frames[i]));
	}
	return NULL;
}
