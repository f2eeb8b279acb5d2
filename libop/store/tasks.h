/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * A context can have a task: the process, thread and CPU of its samples, although they were not
 * separated. That multiplies the contexts, so sums and most reports fold them together again.
 */
#ifndef OP_STORE_TASKS_H
#define OP_STORE_TASKS_H

#include "libop/store/profile.h"

/* The row in `features` of a session that has tasks. */
#define OP_FEATURE_TASKS "tasks"

/* A task that adds nothing to the separated ids is left out. */
void op_context_set_task(struct op_context *context, struct op_task task);

bool op_tasks_exist(const struct op_profile *profile);

/*
 * Gives, for each context, the number of the first that differs from it only in its task. The
 * caller frees the array.
 */
OP_MUST_CHECK struct op_error *op_tasks_find_alike(const struct op_profile *profile,
						   uint32_t **alike);

/* Takes the tasks from the contexts, some of which are then equal. */
void op_tasks_forget(struct op_profile *profile);

/* Moves each count to the context that `alike` gives for its own, and sums those that meet. */
OP_MUST_CHECK struct op_error *op_tasks_fold(const uint32_t *alike, op_count_list *counts);

#endif
