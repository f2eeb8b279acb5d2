/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * The images that the sampling thread knows. A file is opened by a job, and until that has finished
 * a placeholder stands for it. Unless said otherwise, an image is borrowed until the next sweep.
 */
#ifndef OP_DAEMON_PROCESS_IMAGES_H
#define OP_DAEMON_PROCESS_IMAGES_H

#include "daemon/process/host.h"
#include "daemon/process/sample.h"
#include "daemon/system/jobs.h"

struct images {
	struct host *host;
	struct jobs *jobs;
	/* Optional. It gets each of the module's files once that is open, sampled or not. */
	struct op_error *(*on_file)(void *state, struct image *image);
	void *state;

	/* Those without a file: anonymous memory and labels. */
	struct op_table fileless;
	/* The module's files, by number. */
	struct op_table files;
	/* Of 32-bit programs, and of 64-bit ones. */
	struct image *vdsos[2];
	struct image *kernel;
	unsigned int module_loads;
	/* What the kernel has generated while we listened, such as BPF programs. */
	struct address_space kernel_code;
	/* A job has the host sweep its own images. */
	bool is_sweeping;
};

OP_MUST_CHECK struct op_error *images_init(struct images *images, struct host *host,
					   struct jobs *jobs);
void images_deinit(struct images *images);

/* Gives a placeholder, which the caller releases. */
OP_MUST_CHECK struct op_error *images_open_mapping(struct images *images,
						   const struct mapped_file *file,
						   const uint32_t ancestors[HOST_ANCESTORS],
						   struct image **image);

/* Takes the records of the module's files, of the kernel's code, and of gaps. */
OP_MUST_CHECK struct op_error *images_take(struct images *images, const struct record *record);

/* The next three can return job_pending(). */

/* By a RECORD_FILE's number. Any other number gives the image "[unknown]". */
OP_MUST_CHECK struct op_error *images_file(struct images *images, uint32_t number,
					   struct image **image);
/* For a user frame that the module has placed, in a sample with that id. */
OP_MUST_CHECK struct op_error *images_of_frame(struct images *images,
					       const struct record_frame *frame,
					       struct sample_id id, struct image **image);
OP_MUST_CHECK struct op_error *images_kernel(struct images *images, struct image **image);

/* `birth_ns` tells apart processes that had the same number. */
OP_MUST_CHECK struct op_error *images_anonymous(struct images *images, const char *label,
						uint32_t tgid, int64_t birth_ns,
						struct image **image);

/* Sets the image and the name for a FRAME_MODULE_INIT. */
OP_MUST_CHECK struct op_error *images_module_init(struct images *images,
						  const struct record_frame *frame,
						  struct location *location);

/* An image that is only a label, such as "[idle]". */
OP_MUST_CHECK struct op_error *images_label(struct images *images, enum op_image_kind kind,
					    const char *label, struct image **image);

/* Lets go of the images that nothing else holds. */
OP_MUST_CHECK struct op_error *images_sweep(struct images *images);

#endif
