/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Turns the kernel's addresses into named offsets, so that none is stored as it was in memory. */
#ifndef OP_DAEMON_COMMIT_KERNEL_FRAMES_H
#define OP_DAEMON_COMMIT_KERNEL_FRAMES_H

#include "daemon/commit/naming.h"
#include "daemon/system/kernel_map.h"

/* All zeros is a valid start. */
struct kernel_frames {
	/* The source makes another kernel image each time that a module is loaded. */
	bool are_loads_announced;
	/* The image that `map` was loaded for. */
	struct image *image;
	struct kernel_map *map;
	/* The map before, for a module that was unloaded between its samples and their commit. */
	struct kernel_map *former;
	bool checked_in_this_slice;
	/* The last part that was described to the store, within this slice. */
	const struct kernel_part *last_part;
	uint32_t last_part_id;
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
