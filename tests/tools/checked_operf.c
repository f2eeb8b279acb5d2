// SPDX-License-Identifier: GPL-2.0-or-later
/*
 * Linked into a copy of operf, this walks each stack again by libdw's rules alone, without compact
 * rows. At the end it says how many walks there were, and how many came out otherwise.
 */
#include <stdio.h>

#include "daemon/stack/unwinder.h"
#include "libop/unwind/walk.h"

static unsigned long walks, differences;
static bool has_walked, differs;

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker's names. */
__typeof__(op_unwind) __real_op_unwind, __wrap_op_unwind;
__typeof__(unwinder_unwind) __real_unwinder_unwind, __wrap_unwinder_unwind;

void __wrap_op_unwind(const struct op_unwind_snapshot *snapshot, const struct op_unwind_code *code,
		      struct op_unwind_stack *stack)
{
	static uint64_t addresses[MAX_STACK_DEPTH];
	struct op_unwind_stack plain = { .addresses = addresses, .capacity = stack->capacity };
	struct op_unwind_code by_rules = *code;

	by_rules.compact_row_at = NULL;
	__real_op_unwind(snapshot, code, stack);
	__real_op_unwind(snapshot, &by_rules, &plain);
	has_walked = true;
	differs = plain.depth != stack->depth || plain.complete != stack->complete ||
		  memcmp(addresses, stack->addresses, plain.depth * sizeof(*addresses)) != 0;
}

/* A walk that had to wait for a rule is thrown away, and done again. */
struct op_error *__wrap_unwinder_unwind(struct unwinder *unwinder,
					const struct address_space *space,
					struct record_sample *sample)
{
	has_walked = differs = false;

	struct op_error *error = __real_unwinder_unwind(unwinder, space, sample);

	walks += !error && has_walked;
	differences += !error && differs;
	return error;
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

__attribute__((destructor)) static void tell(void)
{
	if (walks)
		fprintf(stderr, "%lu walks, %lu different\n", walks, differences);
}
