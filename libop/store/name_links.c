// SPDX-License-Identifier: GPL-2.0-or-later
/*
 * Finds the name of each of a profile's frames. An image's range of offsets is cut into as many
 * equal buckets as it has names, so a search looks at only a few. A binary search of all the names
 * would make `opreport -l` a seventh slower on a large profile.
 */
#include "libop/store/internal.h"

/* One image's part of the sorted names. Its buckets start at `lowest` and are 1 << `shift` wide. */
struct image_names {
	uint32_t first, end;
	uint64_t lowest;
	int shift;
};

struct links {
	const struct op_name *names;
	uint32_t *enclosing;
	/* By image. */
	struct image_names *images;
	/* By bucket, from the image's `first` on: the index of the first name past the bucket. */
	uint32_t *bucket_ends;
};

int op_names_compare(const void *left, const void *right)
{
	const struct op_name *a = left, *b = right;

	if (a->image != b->image)
		return OP_COMPARE(a->image, b->image);
	return a->offset != b->offset ? OP_COMPARE(a->offset, b->offset) :
					OP_COMPARE(b->size, a->size);
}

/* Goes from the name `index` outwards through those that enclose it, until one holds the offset. */
static uint32_t find_holder(const struct op_name *names, const uint32_t *enclosing, uint32_t index,
			    uint32_t image, uint64_t offset)
{
	if (index == OP_NONE || names[index].image != image)
		return OP_NONE;
	while (index != OP_NONE && offset - names[index].offset >= names[index].size)
		index = enclosing[index];
	return index;
}

static void fill_buckets(struct links *links, struct image_names *image)
{
	const struct op_name *names = links->names;
	uint32_t next = image->first;

	image->lowest = names[next].offset;
	while (image->shift < 63 &&
	       (names[image->end - 1].offset - image->lowest) >> image->shift >= image->end - next)
		image->shift++;
	for (uint32_t bucket = 0; bucket < image->end - image->first; bucket++) {
		while (next < image->end &&
		       (names[next].offset - image->lowest) >> image->shift <= bucket)
			next++;
		links->bucket_ends[image->first + bucket] = next;
	}
}

static uint32_t find_name(const struct links *links, struct op_frame frame)
{
	const struct image_names *image = &links->images[frame.image];

	if (image->first == image->end || frame.offset < image->lowest)
		return OP_NONE;

	uint32_t bucket = (uint32_t)OP_MIN((frame.offset - image->lowest) >> image->shift,
					   image->end - image->first - 1);
	const uint32_t *end = &links->bucket_ends[image->first + bucket];
	uint32_t next = bucket ? end[-1] : image->first;

	for (uint32_t high = *end; next < high;) {
		uint32_t middle = next + (high - next) / 2;

		if (links->names[middle].offset <= frame.offset)
			next = middle + 1;
		else
			high = middle;
	}
	return find_holder(links->names, links->enclosing, next - 1, frame.image, frame.offset);
}

struct op_error *op_profile_link_names(struct op_profile *profile)
{
	const struct op_name *names = profile->names.items;
	OP_AUTO_FREE uint32_t *enclosing = calloc(profile->names.count + 1, sizeof(*enclosing));
	OP_AUTO_FREE struct image_names *images =
		calloc(profile->images.count + 1, sizeof(*images));
	OP_AUTO_FREE uint32_t *bucket_ends = calloc(profile->names.count + 1, sizeof(*bucket_ends));
	struct links links = { names, enclosing, images, bucket_ends };

	if (!enclosing || !images || !bucket_ends)
		return op_error_no_memory();
	op_vector_sort(&profile->names, op_names_compare);
	for (uint32_t i = 0; i < profile->names.count; i++) {
		struct image_names *image = &images[names[i].image];

		enclosing[i] =
			find_holder(names, enclosing, i - 1, names[i].image, names[i].offset);
		if (!image->end)
			image->first = i;
		image->end = i + 1;
	}
	for (size_t i = 0; i < profile->images.count; i++)
		if (images[i].end)
			fill_buckets(&links, &images[i]);
	profile->frame_names.count = 0;
	op_vector_for_each(frame, &profile->frames)
		OP_TRY(op_vector_push(&profile->frame_names, find_name(&links, *frame)));
	return NULL;
}
