/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Finds out what an image is, and what the functions in it are called. The symbolizer does the
 * parsing. All of this runs on the commit thread.
 */
#ifndef OP_DAEMON_COMMIT_NAMING_H
#define OP_DAEMON_COMMIT_NAMING_H

#include "daemon/process/image.h"
#include "libop/store/writer.h"
#include "libop/symbolizer/client.h"

/* What the commit thread knows of an image. It lives as long as the image. */
struct named_image {
	struct image_extension extension;
	const struct image *image;
	struct op_loaded_image loaded;
	/* Open until the image's first commit at most, so that profiling keeps no mount busy. */
	int fd;
	/* The image may yet be copied and its path does not lead to it, so `fd` stays open. */
	bool keeps_fd;
	/* Its copy in the image cache, with a lock that keeps that from being pruned. Or -1. */
	int copy_fd;
	/* Its number in the store with that serial number. */
	uint64_t store_serial;
	uint32_t store_id;
};

/* NULL until named_image_create(). */
static inline struct named_image *named_image_of(const struct image *image)
{
	return (struct named_image *)image->extension;
}

/* Takes over the image's file. */
OP_MUST_CHECK struct op_error *named_image_create(struct image *image, struct named_image **named);

/* Has the file identified and its symbols loaded. An error can come with names, as a warning. */
OP_MUST_CHECK struct op_error *named_image_load(struct named_image *named,
						struct op_symbolizer *symbolizer);

/* For an image that is not the kernel. Sets `store_id`. */
OP_MUST_CHECK struct op_error *named_image_store(struct named_image *named, struct op_store *store);

/* Stores the names of the functions at these offsets, in order. `session_dir` may have a copy. */
OP_MUST_CHECK struct op_error *named_image_store_names(struct named_image *named,
						       struct op_symbolizer *symbolizer,
						       const char *session_dir,
						       const uint64_t *offsets, size_t count,
						       struct op_store *store);

#endif
