/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Rules for 32-bit ARM code without DWARF. .ARM.exidx is right only at calls, and much code has no
 * entry in it. So the instructions from an address on are followed, for what they do to the stack,
 * until they return or reach a call that the table describes. Failing that, they are followed from
 * the function's prologue up to the address.
 */
#ifndef OP_UNWIND_ARM_H
#define OP_UNWIND_ARM_H

#include "libop/elf/elf_file.h"
#include "libop/unwind/rule.h"

struct op_arm_image {
	const struct op_elf *elf;
	bool (*is_stub)(const void *state, uint64_t address);
	const void *state;
};

/* An odd address stands for the call that ends there. Leaves `rule` if it finds none. */
void op_arm_rule(const struct op_arm_image *image, struct op_code_site site,
		 struct op_unwind_rule *rule);

#endif
