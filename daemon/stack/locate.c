// SPDX-License-Identifier: GPL-2.0-or-later
/* Turns the addresses of a sample's frames into offsets in images. */
#include "daemon/stack/unwinder.h"

static struct op_error *locate(struct images *images, const struct task *task,
			       const struct record_frame *frame, struct location *location)
{
	const struct mapping *mapping = NULL;
	struct image **image = &location->image;

	*location = (struct location){ .offset = frame->address };
	if (frame->space == FRAME_USER || frame->space == FRAME_KERNEL)
		mapping = address_space_find(frame->space == FRAME_USER ? task->space :
									  &images->kernel_code,
					     frame->address);
	if (mapping) {
		*location = (struct location){ mapping->image,
					       mapping_offset_of(mapping, frame->address), NULL };
		return NULL;
	}
	switch (frame->space) {
	case FRAME_KERNEL:
		return images_kernel(images, image);
	case FRAME_MODULE_INIT:
		return images_module_init(images, frame, location);
	case FRAME_FILE:
	case FRAME_ANONYMOUS:
	case FRAME_VDSO_32:
	case FRAME_VDSO_64:
		return images_of_frame(images, frame,
				       (struct sample_id){ task->tgid, task->tid, 0 }, image);
	default:
		break;
	}
	/* The others have only a label, and no offset that would mean anything. */
	location->offset = 0;
	if (frame->space == FRAME_HYPERVISOR)
		return images_label(images, OP_IMAGE_HYPERVISOR, HYPERVISOR_LABEL, image);
	return images_label(images, OP_IMAGE_UNKNOWN,
			    frame->space == FRAME_GUEST	    ? "[guest]" :
			    frame->space == FRAME_UNSAMPLED ? OP_UNSAMPLED_PATH :
							      UNKNOWN_LABEL,
			    image);
}

struct op_error *locate_frames(struct images *images, const struct record_sample *sample,
			       struct sample *located)
{
	for (size_t i = 0; i < sample->depth; i++)
		OP_TRY(locate(images, &located->task, &sample->frames[i], &located->frames[i]));
	located->depth = sample->depth;
	return NULL;
}
