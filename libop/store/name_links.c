// SPDX-License-Identifier: GPL-2.0-or-later
/* Finds the name of each of a profile's frames. */
#include "libop/store/internal.h"

int op_names_compare(const void *left, const void *right)
{
	const struct op_name *a = left, *b = right;

	return OP_ORDER_BY(OP_COMPARE(a->image, b->image), OP_COMPARE(a->offset, b->offset),
			   OP_COMPARE(b->size, a->size));
}

/* Goes from the name `index` outwards through those that enclose it, until one holds the frame. */
static uint32_t find_holder(const struct op_name *names, const uint32_t *enclosing, uint32_t index,
			    struct op_frame frame)
{
	if (index == OP_NONE || names[index].image != frame.image)
		return OP_NONE;
	while (index != OP_NONE && frame.offset - names[index].offset >= names[index].size)
		index = enclosing[index];
	return index;
}

/* The last name that starts at the frame or before it, or OP_NONE. */
static uint32_t find_last_start(const struct op_profile *profile, struct op_frame frame)
{
	uint32_t low = 0;

	for (uint32_t high = (uint32_t)profile->names.count; low < high;) {
		uint32_t middle = low + (high - low) / 2;
		const struct op_name *name = &profile->names.items[middle];

		if (name->image == frame.image ? name->offset <= frame.offset :
						 name->image < frame.image)
			low = middle + 1;
		else
			high = middle;
	}
	return low - 1;
}

struct op_error *op_profile_link_names(struct op_profile *profile)
{
	const struct op_name *names = profile->names.items;
	OP_AUTO_FREE uint32_t *enclosing = calloc(profile->names.count + 1, sizeof(*enclosing));

	if (!enclosing)
		return op_error_no_memory();
	/* An empty name has withdrawn an earlier one. */
	op_vector_keep_if(name, &profile->names, *name->text);
	op_vector_sort(&profile->names, op_names_compare);
	for (uint32_t i = 0; i < profile->names.count; i++)
		enclosing[i] = find_holder(names, enclosing, i - 1,
					   (struct op_frame){ names[i].image, names[i].offset });
	profile->frame_names.count = 0;
	op_vector_for_each(frame, &profile->frames)
		OP_TRY(op_vector_push(
			&profile->frame_names,
			find_holder(names, enclosing, find_last_start(profile, *frame), *frame)));
	return NULL;
}
