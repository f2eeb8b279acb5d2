/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Finds out what an image is, and what the functions in it are called. The symbolizer does the
 * parsing. All of this runs on the commit thread.
 */
#ifndef OP_DAEMON_COMMIT_NAMING_H
#define OP_DAEMON_COMMIT_NAMING_H

#include "daemon/commit/session_dir.h"
#include "daemon/process/image.h"
#include "daemon/system/kernel_map.h"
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
	/* Its symbols could once be read, and no longer can. */
	bool has_lost_symbols;
	/* The image's copy in the cache, locked so that it is not pruned. Or -1. */
	int copy_fd;
	/* The image's number in the store holds while the session has this serial number. */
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

/* Where the image's copy belongs in `dir`. The caller frees it. */
OP_MUST_CHECK struct op_error *named_image_copy_path(const struct named_image *named,
						     const struct session_dir *dir, char **path);

/* For an image that is not the kernel. Sets `store_id`. */
OP_MUST_CHECK struct op_error *named_image_store(struct named_image *named, struct op_store *store);

/* Stores the names of the functions at these offsets, in order. `dir` may have a copy. */
OP_MUST_CHECK struct op_error *named_image_store_names(struct named_image *named,
						       struct op_symbolizer *symbolizer,
						       const struct session_dir *dir,
						       const uint64_t *offsets, size_t count,
						       struct op_store *store);

/* The state of kernel_frames.c, which names addresses in the kernel. All zeros is a valid start. */
struct kernel_frames {
	/* The source makes another kernel image each time that a module is loaded. */
	bool are_loads_announced;
	/* The image that `map` was loaded for. */
	struct image *image;
	struct kernel_map *map;
	/* The map before, for a module that was unloaded between its samples and their commit. */
	struct kernel_map *former;
	bool checked_in_this_slice;
};

void kernel_frames_deinit(struct kernel_frames *frames);

/*
 * Loads the symbols for a kernel image. `missing` is NULL, or the host's reason for having none,
 * which is returned. After an error the image's samples stay unnamed.
 */
OP_MUST_CHECK struct op_error *kernel_frames_prepare(struct kernel_frames *frames,
						     struct image *image, struct op_error *missing);

void kernel_frames_end_slice(struct kernel_frames *frames);

/* The kernel proper, as the application of a kernel thread. */
OP_MUST_CHECK struct op_error *kernel_frames_store_core(struct kernel_frames *frames,
							struct op_store *store, uint32_t *id);

OP_MUST_CHECK struct op_error *kernel_frames_store(struct kernel_frames *frames,
						   struct op_store *store,
						   const struct image *image, uint64_t address,
						   uint32_t *frame_id);

#endif
