// SPDX-License-Identifier: GPL-2.0-or-later
#include "daemon/stack/kernel_functions.h"

void kernel_functions_deinit(struct kernel_functions *functions)
{
	kernel_map_destroy(functions->map);
	*functions = (struct kernel_functions){ 0 };
}

enum kernel_relation kernel_functions_relate(struct kernel_functions *functions, uint64_t one,
					     uint64_t other)
{
	struct kernel_place place;

	/* The committer loads the same symbols, and tells the user if it cannot. */
	if (!functions->has_tried_loading)
		op_error_destroy(kernel_map_load(-1, &functions->map));
	functions->has_tried_loading = true;
	if (!functions->map || !kernel_map_find(functions->map, one, &place))
		return KERNEL_RELATION_UNKNOWN;
	return other - place.part->start - place.name_offset < place.name_size ?
		       KERNEL_SAME_FUNCTION :
		       KERNEL_OTHER_FUNCTION;
}
