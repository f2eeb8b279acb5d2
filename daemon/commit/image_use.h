/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Counts the samples of each image, to tell whether a copy of it is worth its size. */
#ifndef OP_DAEMON_COMMIT_IMAGE_USE_H
#define OP_DAEMON_COMMIT_IMAGE_USE_H

#include "daemon/aggregate/slice.h"
#include "daemon/commit/naming.h"

/* Of all images with one identity and size, so that a program's short runs add up. */
struct image_use {
	uint64_t key;
	uint64_t samples;
	enum {
		COPY_UNDECIDED,
		COPY_KEPT,
		COPY_RULED_OUT
	} copy;
};

struct image_uses {
	struct op_table table;
	uint64_t total_samples;
	/* The recording is of a command or a process, and not of the whole system. */
	bool has_target;
	/* The path of the profiled program, or NULL. Owned. Another thread sets it. */
	char *_Atomic program;
};

void image_uses_init(struct image_uses *uses);
void image_uses_deinit(struct image_uses *uses);

/* A sample counts for each image in its stack. The slice's images must have been prepared. */
OP_MUST_CHECK struct op_error *image_uses_count(struct image_uses *uses, const struct slice *slice);

/* Valid until the next call. NULL means no memory. */
struct image_use *image_uses_find(struct image_uses *uses, const struct named_image *named);

bool image_uses_earn_copy(const struct image_uses *uses, const struct image_use *use,
			  const struct image *image);

/* Copies may have been removed, so each image is to be looked at again. */
void image_uses_unsettle(struct image_uses *uses);

/* Whether the path is in a folder that a package manager fills. */
bool image_is_system_file(const struct image *image);

#endif
