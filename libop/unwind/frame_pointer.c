// SPDX-License-Identifier: GPL-2.0-or-later
#include "libop/unwind/frame_pointer.h"

static bool read_image(void *context, __u64 address, unsigned int size, __u64 *value)
{
	const struct op_memory_image *image = context;

	for (size_t i = 0; i < image->range_count; i++) {
		const struct op_memory_range *range = &image->ranges[i];
		uint64_t offset = address - range->address;
		const uint8_t *bytes = range->bytes;

		if (offset > range->size || size > range->size - offset)
			continue;
		*value = 0;
		for (unsigned int n = 0; n < size; n++)
			*value = *value << 8 |
				 bytes[offset + (image->big_endian ? n : size - 1 - n)];
		return true;
	}
	return false;
}

struct op_frame_walk op_frame_walk_over_image(struct op_memory_image *image,
					      enum op_frame_machine machine,
					      struct op_frame_registers registers,
					      unsigned int depth)
{
	return (struct op_frame_walk){
		.machine = machine,
		.registers = registers,
		.interrupted = true,
		.frames_left = depth,
		.read = read_image,
		.context = image,
	};
}
