/* SPDX-License-Identifier: GPL-2.0-or-later */
/* What runs on a unit. It never changes, and its map lives exactly as long as it does. */
#ifndef OP_COPROCESSOR_CONTEXT_H
#define OP_COPROCESSOR_CONTEXT_H

#include <linux/kref.h>

#include "cookie.h"
#include "image_map.h"
#include "oprofile_coprocessor.h"

struct oprofile_context {
	struct kref references;
	pid_t tid;
	pid_t tgid;
	struct op_file_version application;
	struct op_file_version image;
	u64 offset;
	/* NULL for a bad image. */
	struct op_image_map *map;
};

/* Accepts NULL. */
static inline struct oprofile_context *op_context_get(struct oprofile_context *context)
{
	if (context)
		kref_get(&context->references);
	return context;
}

/*
 * Writes SPU_CTX_SWITCH and its cookies, under the sync lock. Returns 0, or the cause for which the
 * context's samples cannot be written now.
 */
int op_context_announce(const struct oprofile_context *context, unsigned int unit);

#endif
