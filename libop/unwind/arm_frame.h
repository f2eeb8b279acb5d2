/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Symbolic execution of 32-bit ARM code. A frame holds the registers after some instructions
 * (arm_code.c) or .ARM.exidx opcodes (arm_exidx.c), in terms of what they were before.
 */
#ifndef OP_UNWIND_ARM_FRAME_H
#define OP_UNWIND_ARM_FRAME_H

#include "libop/arch/arm_instruction.h"
#include "libop/elf/elf_file.h"
#include "libop/unwind/rule.h"

enum {
	OP_ARM_THUMB_FP = 7,
	OP_ARM_FP = 11,
	OP_ARM_SP = 13,
	OP_ARM_LR,
	OP_ARM_PC,
	OP_ARM_REGISTERS,
};

/* A value whose base is OP_NO_REGISTER is unknown. */
struct op_arm_frame {
	struct op_unwind_value registers[OP_ARM_REGISTERS];
	/* What has been stored on the way, latest last. */
	struct op_arm_store {
		struct op_unwind_value place, value;
	} stores[OP_ARM_REGISTERS];
	size_t store_count;
};

void op_arm_frame_init(struct op_arm_frame *frame);

/* to = from + amount */
void op_arm_frame_add(struct op_arm_frame *frame, unsigned int to, unsigned int from,
		      int64_t amount);
void op_arm_frame_forget(struct op_arm_frame *frame, unsigned int number);

/* Load or store a register at `offset` from the stack pointer. */
void op_arm_frame_load(struct op_arm_frame *frame, unsigned int number, int32_t offset);
void op_arm_frame_store(struct op_arm_frame *frame, unsigned int number, int32_t offset);

/* `mask` has a bit for each register. */
void op_arm_frame_push(struct op_arm_frame *frame, uint32_t mask);
void op_arm_frame_pop(struct op_arm_frame *frame, uint32_t mask);

/* The rule of a frame that has been left, to the PC if that was loaded and else to the LR. */
bool op_arm_frame_rule(const struct op_arm_frame *frame, struct op_unwind_rule *rule);

/* The rule of a frame that has been built, counting from its function's first instruction. */
bool op_arm_frame_rule_from_entry(const struct op_arm_frame *frame, struct op_unwind_rule *rule);

/* Leaves the frame as .ARM.exidx says for a call at `address`. False if it does not say. */
bool op_arm_exidx_apply(const struct op_elf *elf, uint32_t address, struct op_arm_frame *frame);

struct op_arm_path {
	uint32_t address;
	/* The last instruction's target, if it was a jump. */
	uint32_t target;
	/* How many more instructions an IT makes conditional. */
	unsigned int conditional;
	struct op_arm_frame frame;
};

/* Runs the instruction at the path's address, in the file of `origin`, and moves past it. */
enum op_arm_flow op_arm_run(struct op_code_site origin, bool is_thumb, struct op_arm_path *path);

#endif
