/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Shares one struct image among all that map the same thing. What these functions return is
 * borrowed until the next sweep.
 */
#ifndef OP_DAEMON_PROCESS_IMAGE_SET_H
#define OP_DAEMON_PROCESS_IMAGE_SET_H

#include "daemon/process/image.h"
#include "daemon/system/broker.h"
#include "libop/base/table.h"

struct image_set {
	struct op_table images;
	/* Finds those with a `code_fd` by their mappings. */
	struct op_table opened;
	/* Images get a `code_fd`. */
	bool keeps_code;
};

void image_set_init(struct image_set *set);
void image_set_deinit(struct image_set *set);

/* A file that cannot be opened any more still gives an image, which has no names. */
OP_MUST_CHECK struct op_error *image_set_file(struct image_set *set, const struct mapped_file *file,
					      struct image **image);

/* `birth_ns` tells apart processes that had the same number. */
OP_MUST_CHECK struct op_error *image_set_anonymous(struct image_set *set, const char *label,
						   uint32_t tgid, int64_t birth_ns,
						   struct image **image);

/* The vdso that a thread has at `start`. In a replay `tid` is 0, and it has no names. */
OP_MUST_CHECK struct op_error *image_set_vdso(struct image_set *set, uint64_t start, uint32_t tid,
					      struct image **image);

/* An image that is only a label, such as "[idle]". */
OP_MUST_CHECK struct op_error *image_set_label(struct image_set *set, enum op_image_kind kind,
					       const char *label, struct image **image);

/* Lets go of the images that nothing else holds. */
void image_set_sweep(struct image_set *set);

#endif
