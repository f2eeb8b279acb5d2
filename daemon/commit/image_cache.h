/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Copies of sampled images, by identity, so that lines and code outlive a rebuild. */
#ifndef OP_DAEMON_COMMIT_IMAGE_CACHE_H
#define OP_DAEMON_COMMIT_IMAGE_CACHE_H

#include <limits.h>

#include "daemon/aggregate/slice.h"
#include "daemon/commit/naming.h"
#include "daemon/commit/retention.h"
#include "daemon/commit/session_dir.h"

/* A copy that is removed when the recorder ends, unless its image has enough samples by then. */
struct temporary_copy {
	char name[NAME_MAX + 1];
	uint64_t size;
};

struct image_cache {
	/* NULL for no cache. Borrowed. */
	const struct session_dir *dir;
	uint64_t limit;
	/* The user has set the limit, so older copies give way to it. */
	bool may_evict;
	/* The folder is a capture, which is to be read on another machine. */
	bool keeps_everything;

	/* The source frees an image once nothing maps it, so an image may hold descriptors. */
	bool images_expire;
	/* The recording is of a command or a process, and not of the whole system. */
	bool has_target;
	/* The path of the profiled program, or NULL. Owned. Another thread sets it. */
	char *_Atomic program;
	/* Of struct image_use, which tells whether a copy of an image is worth its size. */
	struct op_table uses;
	uint64_t total_samples;
	OP_VECTOR(struct temporary_copy) temporary;
	/* Pruning has not made enough room, so it is not tried for each further image. */
	bool is_full;
	bool has_warned;
	uint64_t bytes;
	/* Copies that were used since then belong to this recording. */
	int64_t opened_ns;
};

/* `dir` is NULL for no cache. */
void image_cache_init(struct image_cache *cache, const struct session_dir *dir,
		      struct op_store_limits limits);
void image_cache_deinit(struct image_cache *cache);

/* At the start of a run. */
void image_cache_take_stock(struct image_cache *cache);

/* The current session has given up images: removes the copies that were kept only for it. */
void image_cache_let_go(struct image_cache *cache);

/*
 * Copies a newly prepared image, unless it is there already. One that has too few samples for its
 * size so far gets at most a temporary copy. True if its open file may still be needed. A run of
 * failures costs one warning.
 */
bool image_cache_offer(struct image_cache *cache, struct named_image *named);

/* Counts the slice's samples, copies the images that now have enough, and closes their files. */
OP_MUST_CHECK struct op_error *image_cache_follow(struct image_cache *cache,
						  const struct slice *slice);

/* Frees up to `bytes`, from the copies that this recording has not used and no session needs. */
OP_MUST_CHECK struct op_error *image_cache_evict(struct image_cache *cache, uint64_t bytes);

/*
 * Removes the copies that no session in the directory needs, if last used before `before_ns`. Here
 * and above, a session that operf has displaced needs none, and those of running programs stay.
 */
OP_MUST_CHECK struct op_error *image_cache_prune(const struct session_dir *dir, int64_t before_ns);

/* Whether the image's path leads this process to the file with that status. */
bool image_is_at_its_path(const struct image *image, const struct stat *status);

/* Copies the image's open file `original`, which has that `status`. The copy appears only whole. */
OP_MUST_CHECK struct op_error *image_copy_write(const struct session_dir *dir,
						const struct image *image, int original,
						const struct stat *status, const char *name);

#endif
