// SPDX-License-Identifier: GPL-2.0-or-later
/*
 * Linked into a copy of operf, this walks each stack again by libdw's rules alone, without briefs
 * or a head start. At the end it says how many walks there were, and how many came out otherwise.
 */
#include <stdio.h>

#include "daemon/source/perf/stacks.h"

static unsigned long walks, differences;
static bool differs;

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker's names. */
__typeof__(op_unwind) __real_op_unwind, __wrap_op_unwind;
__typeof__(perf_stacks_take) __real_perf_stacks_take, __wrap_perf_stacks_take;

void __wrap_op_unwind(const struct op_unwind_snapshot *snapshot, const struct op_unwind_code *code,
		      struct op_unwind_stack *stack)
{
	static uint64_t addresses[DEEPEST_CALL_GRAPH + 1];
	struct op_unwind_stack plain = { .addresses = addresses, .capacity = stack->capacity };
	struct op_unwind_snapshot from_top = *snapshot;
	struct op_unwind_code by_rules = *code;

	by_rules.compact_row_at = NULL;
	__real_op_unwind(snapshot, code, stack);
	__real_op_unwind(&from_top, &by_rules, &plain);
	walks++;
	differs = plain.depth != stack->depth || plain.complete != stack->complete ||
		  memcmp(addresses, stack->addresses, plain.depth * sizeof(*addresses)) != 0;
}

void __wrap_perf_stacks_take(struct perf_stacks *stacks, struct op_cursor *fields,
			     struct unwinder *unwinder, struct raw_frame *frames,
			     struct sample *sample)
{
	differs = false;
	__real_perf_stacks_take(stacks, fields, unwinder, frames, sample);
	differences += differs && perf_ring_is_intact(stacks->ring);
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

__attribute__((destructor)) static void tell(void)
{
	if (walks)
		fprintf(stderr, "%lu walks, %lu different\n", walks, differences);
}
