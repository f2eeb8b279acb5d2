/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The module's frame-pointer walker, run over copies of a process's memory. */
#ifndef OP_UNWIND_FRAME_POINTER_H
#define OP_UNWIND_FRAME_POINTER_H

#include <stddef.h>
#include <stdint.h>

#include "module/frame_walk.h"

struct op_memory_range {
	uint64_t address;
	const void *bytes;
	size_t size;
};

/* The stack, and any code that is at hand. */
struct op_memory_image {
	const struct op_memory_range *ranges;
	size_t range_count;
	bool big_endian;
};

/*
 * A walk from interrupted code, for op_frame_walk_next(). It gives at most `depth` callers. The
 * image must outlive it.
 */
struct op_frame_walk op_frame_walk_over_image(struct op_memory_image *image,
					      enum op_frame_machine machine,
					      struct op_frame_registers registers,
					      unsigned int depth);

#endif
