/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The one translation between an image's file offsets and its link-time addresses. */
#ifndef OP_ELF_SEGMENTS_H
#define OP_ELF_SEGMENTS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* An executable segment: `size` bytes at `offset` in the file were linked at `address`. */
struct op_segment {
	uint64_t offset;
	uint64_t size;
	uint64_t address;
};

static inline bool op_segments_address(const struct op_segment *segments, size_t count,
				       uint64_t offset, uint64_t *address)
{
	for (size_t i = 0; i < count; i++) {
		if (offset - segments[i].offset < segments[i].size) {
			*address = segments[i].address + (offset - segments[i].offset);
			return true;
		}
	}
	return false;
}

#endif
