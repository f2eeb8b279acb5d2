/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Rules for the code that toolchains, C libraries and the kernel ship without tables. */
#ifndef OP_UNWIND_IDIOMS_H
#define OP_UNWIND_IDIOMS_H

#include "libop/arch/arch.h"
#include "libop/unwind/rule.h"

/* A byte of code in a file. */
struct op_code_place {
	const uint8_t *file;
	size_t file_size;
	uint64_t offset;
	uint64_t address;
};

/* The `size` bytes at `distance` from the place, or NULL. */
static inline const uint8_t *op_code_near(struct op_code_place place, int64_t distance, size_t size)
{
	uint64_t offset = place.offset + (uint64_t)distance;

	return offset <= place.file_size && size <= place.file_size - offset ? place.file + offset :
									       NULL;
}

/* For code that has pushed so many words since it was called, and has changed nothing else. */
void op_idiom_leaf(const struct op_arch *machine, int pushed, struct op_unwind_rule *rule);

/* At that distance from the start of .plt. */
void op_idiom_lazy_stub(const struct op_arch *machine, uint64_t distance,
			struct op_unwind_rule *rule);

/* AArch64's trampoline, whose table, where it has one, leaves out the interrupted PC. */
bool op_idiom_signal_return(const struct op_arch *machine, struct op_code_place place,
			    struct op_unwind_rule *rule);

/* Whether this is the call in ARM's clone() that runs a thread, which then exits. */
bool op_idiom_ends_thread(const struct op_arch *machine, struct op_code_place place);

/* On ARM and AArch64, between that system call and the branch that parts parent and child. */
bool op_idiom_follows_clone(const struct op_arch *machine, struct op_code_place place);

/* Whether any of those three could be at the `size` bytes from the place on. */
bool op_idiom_may_overrule(const struct op_arch *machine, struct op_code_place place,
			   uint64_t size);

bool op_idiom_follows_system_call(const struct op_arch *machine, struct op_code_place place);

/* How far back the frame pointer was last set, or 0 where we cannot tell. False if it was not. */
bool op_idiom_find_prologue(const struct op_arch *machine, struct op_code_place place,
			    uint64_t *distance);

/* clone(), and the edges of a function, where its frame pointer is not set. May leave `rule`. */
void op_idiom_find(const struct op_arch *machine, struct op_code_place place,
		   struct op_unwind_rule *rule);

#endif
