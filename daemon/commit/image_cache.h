/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Copies of sampled images, by identity, so that lines and code outlive a rebuild. */
#ifndef OP_DAEMON_COMMIT_IMAGE_CACHE_H
#define OP_DAEMON_COMMIT_IMAGE_CACHE_H

#include "daemon/attribute/image.h"
#include "daemon/session_dir.h"

struct image_cache {
	/* NULL for no cache. Borrowed. */
	const struct session_dir *dir;
	uint64_t limit;
	/* The user has set the limit, so older copies give way to it. */
	bool may_evict;
	/* The folder is a capture, which is to be read on another machine. */
	bool keeps_everything;
	/* The path of the profiled program, or NULL. */
	char *_Atomic program;

	bool pruned;
	bool has_warned;
	uint64_t bytes;
	/* Copies that were used since then belong to this recording. */
	int64_t opened_ns;
};

/* At the start of a run. */
void image_cache_take_stock(struct image_cache *cache);

/* The current session has given up images: removes the copies that were kept only for it. */
void image_cache_let_go(struct image_cache *cache);

/*
 * Copies the image's open file, unless it is there already or is not worth the room. A run of
 * failures costs one warning.
 */
void image_cache_keep(struct image_cache *cache, const struct image *image);

OP_MUST_CHECK struct op_error *image_cache_open(const char *parent, const char *identity, int *fd);

/* Whether a copy could have that name. */
bool image_cache_owns(const char *name);

/* Removes the copies that no session in the directory needs, if last used before `before_ns`. */
OP_MUST_CHECK struct op_error *image_cache_prune(const struct session_dir *dir, int64_t before_ns);

#endif
