// SPDX-License-Identifier: GPL-2.0-or-later
#include "libop/arch/arm_instruction.h"

#include "libop/arch/arch.h"

#define ALWAYS 0xe

static void branch(struct op_arm_instruction *instruction, enum op_arm_flow flow, uint32_t target)
{
	instruction->flow = flow;
	instruction->target = target;
}

/* In the decoders, `pc` is the value that the instruction would read from the PC register. */
static void decode_narrow_thumb(struct op_arm_instruction *instruction, uint32_t pc)
{
	uint32_t code = instruction->code;

	if ((code & 0xff00) == 0xbd00 || code == 0x4770 || code == 0x46f7)
		instruction->flow = OP_ARM_RETURNS;
	else if ((code & 0xff80) == 0x4780)
		instruction->flow = OP_ARM_CALLS;
	/* bx, a write to the PC, or udf. */
	else if ((code & 0xff80) == 0x4700 || (code & 0xfd87) == 0x4487 || code >> 8 == 0xde)
		instruction->flow = OP_ARM_IS_LOST;
	else if ((code & 0xf800) == 0xe000)
		branch(instruction, OP_ARM_JUMPS, pc + (uint32_t)op_signed_field(code, 11) * 2);
	else if ((code & 0xf000) == 0xd000 && code >> 8 != 0xdf)
		branch(instruction, OP_ARM_MAY_JUMP, pc + (uint32_t)op_signed_field(code, 8) * 2);
	else if ((code & 0xf500) == 0xb100) /* cbz, cbnz */
		branch(instruction, OP_ARM_MAY_JUMP, pc + (code >> 2 & 0x3e) + (code >> 3 & 0x40));
	else if (code >> 8 == 0xbf && (code & 0x0f))
		instruction->governed = 4 - (unsigned int)__builtin_ctz(code & 0x0f);
}

static void decode_thumb_branch(struct op_arm_instruction *instruction, uint32_t pc)
{
	uint32_t code = instruction->code, low = (code & 0x7ff) << 1;
	uint32_t sign = code >> 26 & 1, j1 = code >> 13 & 1, j2 = code >> 11 & 1;
	uint32_t near = sign << 20 | j2 << 19 | j1 << 18 | (code >> 16 & 0x3f) << 12 | low;
	uint32_t far = sign << 24 | (j1 ^ sign ^ 1) << 23 | (j2 ^ sign ^ 1) << 22 |
		       (code >> 16 & 0x3ff) << 12 | low;

	if ((code & 0x5000) == 0x5000)
		branch(instruction, OP_ARM_CALLS, (pc + (uint32_t)op_signed_field(far, 25)) | 1);
	else if (code & 0x4000)
		branch(instruction, OP_ARM_CALLS, (pc & ~3U) + (uint32_t)op_signed_field(far, 25));
	else if (code & 0x1000)
		branch(instruction, OP_ARM_JUMPS, pc + (uint32_t)op_signed_field(far, 25));
	else if ((code >> 22 & 15) < ALWAYS)
		branch(instruction, OP_ARM_MAY_JUMP, pc + (uint32_t)op_signed_field(near, 21));
}

static void decode_wide_thumb(struct op_arm_instruction *instruction, uint32_t pc)
{
	uint32_t code = instruction->code;

	if ((code & 0xf8008000) == 0xf0008000)
		decode_thumb_branch(instruction, pc);
	else if ((code & 0xffff8000) == 0xe8bd8000 || (code & 0xfffff900) == 0xf85df900)
		instruction->flow = OP_ARM_RETURNS;
	/* tbb, tbh, or a load of the PC. */
	else if ((code & 0xfff0ffe0) == 0xe8d0f000 || (code & 0xff70f000) == 0xf850f000)
		instruction->flow = OP_ARM_IS_LOST;
}

static bool arm_writes_pc(uint32_t code)
{
	bool is_hint = (code & 0x0fff0000) == 0x03200000;
	bool is_media = (code & 0x0e000010) == 0x06000010;

	if ((code & 0x0e108000) == 0x08108000) /* ldm */
		return true;
	return (code & 0x0800f000) == 0xf000 && !is_hint && !is_media;
}

static void decode_arm(struct op_arm_instruction *instruction, uint32_t pc)
{
	uint32_t code = instruction->code, target = pc + (uint32_t)op_signed_field(code, 24) * 4;

	instruction->is_conditional = code >> 28 < ALWAYS;
	if (code >> 25 == 0x7d)
		branch(instruction, OP_ARM_CALLS, (target + (code >> 23 & 2)) | 1);
	else if (code >> 28 > ALWAYS)
		instruction->flow = OP_ARM_GOES_ON;
	else if ((code & 0x0f000000) == 0x0a000000)
		branch(instruction, instruction->is_conditional ? OP_ARM_MAY_JUMP : OP_ARM_JUMPS,
		       target);
	else if ((code & 0x0f000000) == 0x0b000000)
		branch(instruction, OP_ARM_CALLS, target);
	else if ((code & 0x0ffffff0) == 0x012fff30)
		instruction->flow = OP_ARM_CALLS;
	else if ((code & 0x0fffffff) == 0x012fff1e || (code & 0x0fffffff) == 0x01a0f00e ||
		 (code & 0x0fff8000) == 0x08bd8000 || (code & 0x0ffff000) == 0x049df000)
		instruction->flow = OP_ARM_RETURNS;
	else if (arm_writes_pc(code))
		instruction->flow = OP_ARM_IS_LOST;
}

struct op_arm_instruction op_arm_decode(uint32_t word, uint32_t address, bool is_thumb)
{
	struct op_arm_instruction instruction = { .code = word, .size = 4 };

	if (!is_thumb) {
		decode_arm(&instruction, address + 8);
	} else if ((word & 0xffff) >= 0xe800) {
		instruction.code = op_arm_rotate_right(word, 16);
		decode_wide_thumb(&instruction, address + 4);
	} else {
		instruction.code &= 0xffff;
		instruction.size = 2;
		decode_narrow_thumb(&instruction, address + 4);
	}
	return instruction;
}

bool op_arm_pushes_link(uint32_t word, bool is_thumb)
{
	if (is_thumb)
		return (word & 0xff00) == 0xb500 || (word & 0xe000ffff) == 0x4000e92d ||
		       word == 0xed04f84d;
	return (word & 0xffff4000) == 0xe92d4000 || word == 0xe52de004;
}
