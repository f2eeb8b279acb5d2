// SPDX-License-Identifier: GPL-2.0-or-later
/* Finds the name of each of a profile's frames. */
#include "libop/base/radix.h"
#include "libop/store/profile.h"

/* An image's names, in buckets of equal width. */
struct shelf {
	uint32_t first, end;
	uint64_t lowest;
	int shift;
};

struct links {
	const struct op_name *names;
	uint32_t *enclosing;
	/* By image. */
	struct shelf *shelves;
	/* An image has one for each of its names, at that name's index: the first name past it. */
	uint32_t *bucket_ends;
};

static void links_deinit(struct links *links)
{
	free(links->enclosing);
	free(links->shelves);
	free(links->bucket_ends);
}

/* Of two ranges with one start the longer comes first, as it encloses the other. */
static int compare_names(const void *left, const void *right)
{
	const struct op_name *a = left, *b = right;

	if (a->image != b->image)
		return OP_COMPARE(a->image, b->image);
	return a->offset != b->offset ? OP_COMPARE(a->offset, b->offset) :
					OP_COMPARE(b->size, a->size);
}

/* From the name `index`, outwards through those that enclose it, to one that holds the offset. */
static uint32_t find_holder(const struct op_name *names, const uint32_t *enclosing, uint32_t index,
			    uint32_t image, uint64_t offset)
{
	if (index == OP_NONE || names[index].image != image)
		return OP_NONE;
	while (index != OP_NONE && offset - names[index].offset >= names[index].size)
		index = enclosing[index];
	return index;
}

static void fill_buckets(struct links *links, struct shelf *shelf)
{
	const struct op_name *names = links->names;
	uint32_t next = shelf->first;

	shelf->lowest = names[next].offset;
	while (shelf->shift < 63 &&
	       (names[shelf->end - 1].offset - shelf->lowest) >> shelf->shift >= shelf->end - next)
		shelf->shift++;
	for (uint32_t bucket = 0; bucket < shelf->end - shelf->first; bucket++) {
		while (next < shelf->end &&
		       (names[next].offset - shelf->lowest) >> shelf->shift <= bucket)
			next++;
		links->bucket_ends[shelf->first + bucket] = next;
	}
}

static uint32_t find_name(const struct links *links, struct op_frame frame)
{
	const struct shelf *shelf = &links->shelves[frame.image];

	if (shelf->first == shelf->end || frame.offset < shelf->lowest)
		return OP_NONE;

	uint32_t bucket = (uint32_t)OP_MIN((frame.offset - shelf->lowest) >> shelf->shift,
					   shelf->end - shelf->first - 1);
	const uint32_t *end = &links->bucket_ends[shelf->first + bucket];
	uint32_t next = bucket ? end[-1] : shelf->first;

	/* Without a branch on the comparison, which could not be predicted. */
	for (uint32_t count = *end - next; count; count /= 2)
		next += (count - count / 2) &
			-(uint32_t)(links->names[next + count / 2].offset <= frame.offset);
	return find_holder(links->names, links->enclosing, next - 1, frame.image, frame.offset);
}

struct op_error *op_profile_link_names(struct op_profile *profile)
{
	static const struct op_radix_key order[] = { OP_RADIX_KEY(struct op_name, image),
						     OP_RADIX_KEY(struct op_name, offset) };
	const struct op_name *names = profile->names.items;
	OP_SCOPED(links_deinit)
	struct links links = { names, calloc(profile->names.count + 1, sizeof(uint32_t)),
			       calloc(profile->images.count + 1, sizeof(struct shelf)),
			       calloc(profile->names.count + 1, sizeof(uint32_t)) };

	if (!links.enclosing || !links.shelves || !links.bucket_ends)
		return op_error_no_memory();
	OP_TRY(op_vector_radix_sort(&profile->names, order));
	op_vector_sort(&profile->names, compare_names);
	for (uint32_t i = 0; i < profile->names.count; i++) {
		struct shelf *shelf = &links.shelves[names[i].image];

		links.enclosing[i] =
			find_holder(names, links.enclosing, i - 1, names[i].image, names[i].offset);
		if (!shelf->end)
			shelf->first = i;
		shelf->end = i + 1;
	}
	for (size_t i = 0; i < profile->images.count; i++)
		if (links.shelves[i].end)
			fill_buckets(&links, &links.shelves[i]);
	profile->frame_names.count = 0;
	op_vector_expect(&profile->frame_names, profile->frames.count);
	op_vector_for_each(frame, &profile->frames)
		OP_TRY(op_vector_push(&profile->frame_names, find_name(&links, *frame)));
	return NULL;
}
