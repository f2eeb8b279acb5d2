// SPDX-License-Identifier: GPL-2.0-or-later
#include "daemon/stack/code_cache.h"

#include <string.h>

#include "libop/base/table.h"

bool code_cache_read(struct code_cache *cache, const struct image *image, uint64_t offset,
		     void *bytes, size_t size)
{
	if (image->code_fd < 0)
		return false;
	for (size_t done = 0, part; done < size; done += part) {
		size_t within = (offset + done) % CODE_LINE_SIZE;
		uint64_t start = offset + done - within, place = image->code_key + start;
		struct code_line *line =
			&cache->lines[place * OP_GOLDEN_RATIO >> (64 - CODE_LINE_BITS)];

		if (line->place != place) {
			*line = (struct code_line){ 0 };
			if (pread(image->code_fd, line->bytes, CODE_LINE_SIZE, (off_t)start) <= 0)
				return false;
			line->place = place;
		}
		part = OP_MIN(size - done, CODE_LINE_SIZE - within);
		memcpy((char *)bytes + done, line->bytes + within, part);
	}
	return true;
}
