/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Decodes ARM and Thumb instructions for what they do to the flow of control. */
#ifndef OP_ARCH_ARM_INSTRUCTION_H
#define OP_ARCH_ARM_INSTRUCTION_H

#include <stdbool.h>
#include <stdint.h>

enum op_arm_flow {
	OP_ARM_GOES_ON,
	OP_ARM_CALLS,
	OP_ARM_JUMPS,
	OP_ARM_MAY_JUMP,
	OP_ARM_RETURNS,
	/* Such as a jump through a table. */
	OP_ARM_IS_LOST,
};

struct op_arm_instruction {
	/* A wide Thumb instruction has its first halfword on top. */
	uint32_t code;
	uint32_t size;
	enum op_arm_flow flow;
	/* The target of a direct jump or call, or 0. A call to Thumb code has bit 0 set. */
	uint32_t target;
	/* An ARM instruction's own condition. Thumb's comes from an earlier IT instruction. */
	bool is_conditional;
	/* For IT: how many of the following instructions it makes conditional. */
	unsigned int governed;
};

/* `word` is the four bytes at `address`, read as little-endian. */
struct op_arm_instruction op_arm_decode(uint32_t word, uint32_t address, bool is_thumb);

/* Whether the instruction that `word` starts with pushes the link register. */
bool op_arm_pushes_link(uint32_t word, bool is_thumb);

static inline uint32_t op_arm_rotate_right(uint32_t value, unsigned int bits)
{
	return bits ? value >> bits | value << (32 - bits) : value;
}

#endif
