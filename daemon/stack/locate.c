// SPDX-License-Identifier: GPL-2.0-or-later
/* Turns the addresses of a sample's frames into offsets in images. */
#include "daemon/stack/unwinder.h"

/* For a frame that lies in no mapping. */
static struct op_error *locate(struct images *images, const struct task *task,
			       const struct record_frame *frame, struct location *location)
{
	struct image **image = &location->image;

	*location = (struct location){ .offset = frame->address };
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
	const struct mapping *mapping = NULL;

	for (size_t i = 0; i < sample->depth; i++) {
		const struct record_frame *frame = &sample->frames[i];
		uint64_t address = frame->address;

		if (frame->space != FRAME_USER && frame->space != FRAME_KERNEL)
			mapping = NULL;
		else if (!mapping || frame->space != frame[-1].space || !mapping_holds(mapping, address))
			mapping = address_space_find(frame->space == FRAME_USER ? located->task.space : &images->kernel_code, address);
		if (mapping)
			located->frames[i] = (struct location){ mapping->image, mapping_offset_of(mapping, address), NULL };
		else
			OP_TRY(locate(images, &located->task, frame, &located->frames[i]));
	}
	located->depth = sample->depth;
	return NULL;
}
