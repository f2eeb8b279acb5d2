/* SPDX-License-Identifier: GPL-2.0-or-later */
/* From the addresses in a unit's local memory to the offsets in its ELF image. */
#ifndef OP_COPROCESSOR_IMAGE_MAP_H
#define OP_COPROCESSOR_IMAGE_MAP_H

#include <linux/fs.h>

#define OP_MAX_OVERLAY_BUFFERS 64

struct op_image_range {
	u32 address;
	u32 size;
	u32 offset;
	/* Both count from 1. An overlay that is known only from its segment has no buffer. */
	u16 overlay;
	u16 buffer;
};

struct op_image_map {
	bool big_endian;
	/* For each buffer, a 32-bit guard word there has the number of its resident overlay. */
	u32 guards_address;
	unsigned int buffer_count;
	unsigned int range_count;
	struct op_image_range ranges[];
};

/*
 * Reads the image at `start` in the file, which any user may have crafted. Free the map with
 * kfree(). After an error other than -ENOMEM, `flaw` says what is wrong with the image.
 */
struct op_image_map *op_image_map_build(struct file *file, u64 start, const char **flaw);

/* False for an address of overlays none of which is resident. `guards` is in our byte order. */
bool op_image_map_find(const struct op_image_map *map, const u32 *guards, u32 pc, u32 *offset);

#endif
