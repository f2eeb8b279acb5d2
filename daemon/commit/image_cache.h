/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Copies of sampled images, by identity, so that lines and code outlive a rebuild. */
#ifndef OP_DAEMON_COMMIT_IMAGE_CACHE_H
#define OP_DAEMON_COMMIT_IMAGE_CACHE_H

#include "daemon/attribute/image.h"
#include "daemon/session_dir.h"

#define IMAGE_CACHE_LIMIT (UINT64_C(1) << 30)

struct image_cache {
	/* NULL for no cache. Borrowed. */
	const struct session_dir *dir;
	/* The folder is a capture, which is to be read on another machine. */
	bool keeps_everything;

	bool measured;
	bool pruned;
	uint64_t bytes;
	/* Copies that were used since then belong to this recording. */
	int64_t opened_ns;
};

/* Copies the image's open file, unless it is there already or is not worth the room. */
OP_MUST_CHECK struct op_error *image_cache_keep(struct image_cache *cache,
						const struct image *image);

OP_MUST_CHECK struct op_error *image_cache_open(const char *parent, const char *identity, int *fd);

/* Whether a copy could have that name. */
bool image_cache_owns(const char *name);

/* Removes the copies that no session in the directory needs, if last used before `before_ns`. */
OP_MUST_CHECK struct op_error *image_cache_prune(const struct session_dir *dir, int64_t before_ns);

#endif
