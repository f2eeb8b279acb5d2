// SPDX-License-Identifier: GPL-2.0-or-later
#include "pp/load/by_name.h"

struct pp_last_sum {
	uint32_t number;
	uint32_t root;
};

void pp_by_name_deinit(struct pp_by_name *by_name)
{
	op_vector_deinit(&by_name->sums);
	op_vector_deinit(&by_name->last);
}

static bool add_if_alike(struct op_count *sum, const struct op_count *count)
{
	if (sum->context != count->context || sum->event != count->event)
		return false;
	sum->samples += count->samples;
	sum->weight += count->weight;
	return true;
}

bool pp_by_name_add(struct pp_by_name *by_name, const struct pp_import *import,
		    const struct op_count *count)
{
	const struct op_profile *profile = import->session->profile;

	if (!pp_import_sums_by_name(import) || op_count_is_arc(count) ||
	    count->stack < OP_STACK_ROOTS)
		return false;

	uint32_t frame = profile->stacks.items[count->stack].frame;
	uint32_t image = profile->frames.items[frame].image;
	uint32_t name = profile->frame_names.items[frame], root = import->root_of[count->stack];

	/* The name may yet change, or else its function has no range. */
	if (name == OP_NONE || import->lacks_names[image] ||
	    profile->images.items[image].kind == OP_IMAGE_ANONYMOUS)
		return false;
	while (by_name->last.count <= name)
		if (!op_succeeds(op_vector_push(&by_name->last, (struct pp_last_sum){ 0 })))
			return false;

	struct pp_last_sum *last = &by_name->last.items[name];

	if (last->number && last->root == root &&
	    add_if_alike(&by_name->sums.items[last->number - 1], count))
		return true;
	if (!op_succeeds(op_vector_push(&by_name->sums, *count)))
		return false;
	*last = (struct pp_last_sum){ (uint32_t)by_name->sums.count, root };
	return true;
}
