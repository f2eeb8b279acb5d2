/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * The bounds of the running kernel's functions, for the few call chains that cannot be judged
 * without them. The symbols are loaded when the first such chain comes.
 */
#ifndef OP_DAEMON_STACK_KERNEL_FUNCTIONS_H
#define OP_DAEMON_STACK_KERNEL_FUNCTIONS_H

#include "daemon/system/kernel_map.h"

/* All zeros is a valid start. */
struct kernel_functions {
	bool has_tried_loading;
	/* NULL if the kernel hides its symbols. */
	struct kernel_map *map;
};

void kernel_functions_deinit(struct kernel_functions *functions);

enum kernel_relation {
	KERNEL_RELATION_UNKNOWN,
	KERNEL_SAME_FUNCTION,
	KERNEL_OTHER_FUNCTION,
};

enum kernel_relation kernel_functions_relate(struct kernel_functions *functions, uint64_t one,
					     uint64_t other);

#endif
