/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Runs ARM and Thumb instructions for what they do to the stack and to the flow of control. */
#ifndef OP_UNWIND_ARM_CODE_H
#define OP_UNWIND_ARM_CODE_H

#include "libop/arch/arm_instruction.h"
#include "libop/unwind/arm_frame.h"
#include "libop/unwind/idioms.h"

struct op_arm_path {
	uint32_t address;
	/* Of a jump. */
	uint32_t target;
	/* How many more instructions an IT makes conditional. */
	unsigned int conditional;
	struct op_arm_frame frame;
};

/* Runs the one at the path's address, which is in the same file as `origin`, and moves past it. */
enum op_arm_flow op_arm_run(struct op_code_place origin, bool is_thumb, struct op_arm_path *path);

#endif
