/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Which threads' ids are stored, when threads are not separated. A machine can start processes
 * without end, so a segment takes in only so many a slice, the busiest first. The samples of the
 * others keep their program, name, cgroup and CPU.
 */
#ifndef OP_DAEMON_COMMIT_TASK_BUDGET_H
#define OP_DAEMON_COMMIT_TASK_BUDGET_H

#include "daemon/aggregate/slice.h"

/* All zeros is a budget that has not begun. */
struct task_budget {
	/* The threads and processes that the open segment has. */
	struct op_table admitted;
	size_t credit;
	uint64_t store_serial;
};

void task_budget_deinit(struct task_budget *budget);

/* Admits new threads of the slice. The budget starts anew when `store_serial` changes. */
OP_MUST_CHECK struct op_error *task_budget_admit(struct task_budget *budget,
						 const struct slice *slice, uint64_t store_serial);

/* Sets the ids in `stored`: those that are separated, and the task as far as it is admitted. */
void task_budget_set_ids(const struct task_budget *budget, const struct slice_context *context,
			 struct op_context *stored);

#endif
