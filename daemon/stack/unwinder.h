/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Unwinds a sample's user stack through the code that its process had mapped at the time. */
#ifndef OP_DAEMON_STACK_UNWINDER_H
#define OP_DAEMON_STACK_UNWINDER_H

#include "daemon/process/address_space.h"
#include "daemon/stack/rule_cache.h"
#include "libop/unwind/walk.h"

/* One sample's process. */
struct unwinder {
	/* NULL on a machine that has no rules, where stacks can only be judged. */
	struct rule_cache *rules;
	const struct address_space *space;
	uint32_t tid;
	/* Starts as NULL. The next frame is likely to be in the same mapping. */
	const struct mapping *latest;
	/* Optional. Is called before a rule is fetched, to call unwinder_expect() for later
	 * samples. */
	void (*look_ahead)(struct unwinder *unwinder, void *state);
	void *state;
	/* The one being walked, until its words have been looked through. */
	const struct op_unwind_snapshot *snapshot;
};

void unwinder_walk(struct unwinder *unwinder, const struct op_unwind_snapshot *snapshot,
		   struct op_unwind_stack *stack);

/* Has the rules fetched, in passing, that the top `size` bytes of this stack may call for. */
void unwinder_expect(struct unwinder *unwinder, const struct op_unwind_snapshot *snapshot,
		     size_t size);

/* Whether two addresses are known to lie in one function, and to have the same way out of it. */
bool unwinder_shares_frame(struct unwinder *unwinder, uint64_t one, uint64_t other);

/* For a stack that the kernel has walked: cuts it where it leaves the code, and sets `complete`. */
void unwinder_judge(struct unwinder *unwinder, struct op_unwind_stack *stack);

#endif
