// SPDX-License-Identifier: GPL-2.0-or-later
/* The part of stream.h that the sources of a stream use to describe themselves. */
#include "daemon/source/module/stream.h"

void stream_origin_clear_counters(struct stream_origin *origin)
{
	for (size_t i = 0; i < MOST_COUNTERS; i++)
		origin->counters[i].event = OP_NONE;
}

uint32_t stream_origin_event(const struct stream_origin *origin, uint64_t counter)
{
	return counter < MOST_COUNTERS ? origin->counters[counter].event : OP_NONE;
}

struct op_error *stream_cookie_create_image(const struct stream_cookie *cookie, const char *path,
					    struct image **image)
{
	OP_TRY(image_create(OP_IMAGE_FILE, path, image));
	(*image)->is_for_unit = cookie->is_for_unit;
	(*image)->embedded_offset = cookie->embedded_offset;
	return NULL;
}
