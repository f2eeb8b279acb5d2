// SPDX-License-Identifier: GPL-2.0-or-later
#include "libop/unwind/arm_code.h"

#define ALWAYS 0xe
#define SP OP_ARM_SP

static bool is_frame_register(unsigned int number)
{
	return number == SP || number == OP_ARM_THUMB_FP || number == OP_ARM_FP;
}

/* Arithmetic matters only where it moves between the stack and frame pointers. */
static enum op_arm_flow add(struct op_arm_path *path, unsigned int to, unsigned int from,
			    int64_t amount)
{
	if (is_frame_register(to) && is_frame_register(from))
		op_arm_frame_add(&path->frame, to, from, amount);
	else if (to == SP)
		op_arm_frame_forget(&path->frame, SP);
	return OP_ARM_GOES_ON;
}

static enum op_arm_flow push(struct op_arm_path *path, uint32_t mask)
{
	op_arm_frame_push(&path->frame, mask);
	return OP_ARM_GOES_ON;
}

static enum op_arm_flow pop(struct op_arm_path *path, uint32_t mask)
{
	op_arm_frame_pop(&path->frame, mask);
	return mask >> OP_ARM_PC & 1 ? OP_ARM_RETURNS : OP_ARM_GOES_ON;
}

static enum op_arm_flow jump(struct op_arm_path *path, int32_t distance, enum op_arm_flow flow)
{
	path->target += (uint32_t)distance;
	return flow;
}

/* A load or store at the stack pointer, of one register or two. */
struct transfer {
	bool loads, before, up, writes_back;
	unsigned int first, second;
	uint32_t offset;
};

static enum op_arm_flow transfer(struct op_arm_path *path, struct transfer transfer)
{
	int32_t offset = transfer.up ? (int32_t)transfer.offset : -(int32_t)transfer.offset;
	int32_t at = transfer.before ? offset : 0;
	void (*move)(struct op_arm_frame *, unsigned int, int32_t) =
		transfer.loads ? op_arm_frame_load : op_arm_frame_store;

	/* Other accesses are to variables. */
	if (!transfer.writes_back)
		return OP_ARM_GOES_ON;
	move(&path->frame, transfer.first, at);
	if (transfer.second != OP_NO_REGISTER)
		move(&path->frame, transfer.second, at + 4);
	add(path, SP, SP, offset);
	return transfer.loads && transfer.first == OP_ARM_PC ? OP_ARM_RETURNS : OP_ARM_GOES_ON;
}

static enum op_arm_flow run_narrow_thumb(struct op_arm_path *path, uint32_t code)
{
	if ((code & 0xfe00) == 0xb400)
		return push(path, (code & 0xff) | (code & 0x100) << 6);
	if ((code & 0xfe00) == 0xbc00)
		return pop(path, (code & 0xff) | (code & 0x100) << 7);
	if ((code & 0xff00) == 0xb000)
		return add(path, SP, SP, (int64_t)(code & 0x7f) * (code & 0x80 ? -4 : 4));
	if ((code & 0xf800) == 0xa800)
		return add(path, code >> 8 & 7, SP, (int64_t)(code & 0xff) * 4);
	if ((code & 0xf800) == 0x3000)
		return add(path, code >> 8 & 7, code >> 8 & 7, code & 0xff);
	if (code == 0x4770 || code == 0x46f7)
		return OP_ARM_RETURNS;
	if ((code & 0xff80) == 0x4780)
		return OP_ARM_CALLS;
	if ((code & 0xff87) == 0x4485)
		return add(path, SP, OP_NO_REGISTER, 0);
	/* bx, a write to the PC, or udf. */
	if ((code & 0xff80) == 0x4700 || (code & 0xfd87) == 0x4487 || (code & 0xff00) == 0xde00)
		return OP_ARM_IS_LOST;
	if ((code & 0xff00) == 0x4600)
		return add(path, (code & 7) | (code >> 4 & 8), code >> 3 & 15, 0);
	if ((code & 0xf800) == 0xe000)
		return jump(path, op_signed_field(code, 11) * 2, OP_ARM_JUMPS);
	if ((code & 0xf000) == 0xd000 && (code & 0xff00) != 0xdf00)
		return jump(path, op_signed_field(code, 8) * 2, OP_ARM_MAY_JUMP);
	if ((code & 0xf500) == 0xb100)
		return jump(path, (int32_t)((code >> 2 & 0x3e) | (code >> 3 & 0x40)),
			    OP_ARM_MAY_JUMP);
	if ((code & 0xff00) == 0xbf00 && (code & 0x0f))
		path->conditional = 4 - (unsigned int)__builtin_ctz(code & 0x0f);
	return OP_ARM_GOES_ON;
}

static uint32_t rotate_right(uint32_t value, unsigned int bits)
{
	return bits ? value >> bits | value << (32 - bits) : value;
}

static enum op_arm_flow run_thumb_branch(struct op_arm_path *path, uint32_t code)
{
	uint32_t sign = code >> 26 & 1, j1 = code >> 13 & 1, j2 = code >> 11 & 1;
	uint32_t low = (code & 0x7ff) << 1;

	if (code & 0x4000)
		return OP_ARM_CALLS;
	if (code & 0x1000)
		return jump(path,
			    op_signed_field(sign << 24 | (j1 ^ sign ^ 1) << 23 |
						    (j2 ^ sign ^ 1) << 22 |
						    (code >> 16 & 0x3ff) << 12 | low,
					    25),
			    OP_ARM_JUMPS);
	if ((code >> 22 & 15) >= ALWAYS)
		return OP_ARM_GOES_ON;
	return jump(path,
		    op_signed_field(
			    sign << 20 | j2 << 19 | j1 << 18 | (code >> 16 & 0x3f) << 12 | low, 21),
		    OP_ARM_MAY_JUMP);
}

/* Both instruction sets encode these alike. */
static bool run_multiple(struct op_arm_path *path, uint32_t code, enum op_arm_flow *flow)
{
	if ((code & 0x0fff0000) == 0x092d0000)
		*flow = push(path, code & 0xffff);
	else if ((code & 0x0fff0000) == 0x08bd0000)
		*flow = pop(path, code & 0xffff);
	else if ((code & 0x0fbf0e00) == 0x0d2d0a00) /* vpush */
		*flow = add(path, SP, SP, (int64_t)(code & 0xff) * -4);
	else if ((code & 0x0fbf0e00) == 0x0cbd0a00) /* vpop */
		*flow = add(path, SP, SP, (int64_t)(code & 0xff) * 4);
	else
		return false;
	return true;
}

static enum op_arm_flow run_wide_thumb(struct op_arm_path *path, uint32_t code)
{
	uint32_t to = code >> 8 & 15, from = code >> 16 & 15, first = code >> 12 & 15;
	uint32_t field = (code >> 15 & 0x800) | (code >> 4 & 0x700) | (code & 0xff);
	int64_t constant = field < 0x100 ? field : rotate_right(0x80 | (field & 0x7f), field >> 7);
	int64_t sign = code & 0x00800000 ? -1 : 1;
	enum op_arm_flow flow;

	if (code >> 28 == ALWAYS && run_multiple(path, code, &flow))
		return flow;
	if ((code & 0xf8008000) == 0xf0008000)
		return run_thumb_branch(path, code);
	if ((code & 0xfbe08000) == 0xf1000000 || (code & 0xfbe08000) == 0xf1a00000)
		return add(path, to, from, sign * constant);
	if ((code & 0xfbf08000) == 0xf2000000 || (code & 0xfbf08000) == 0xf2a00000)
		return add(path, to, from, sign * field);
	if ((code & 0xffef0800) == 0xf84d0800)
		return transfer(path, (struct transfer){ code >> 20 & 1, code >> 10 & 1,
							 code >> 9 & 1, code >> 8 & 1, first,
							 OP_NO_REGISTER, code & 0xff });
	if ((code & 0xfe6f0000) == 0xe86d0000)
		return transfer(path,
				(struct transfer){ code >> 20 & 1, code >> 24 & 1, code >> 23 & 1,
						   true, first, to, (code & 0xff) * 4 });
	/* Arithmetic on registers that sets the SP. */
	if ((code & 0xfe000f00) == 0xea000d00)
		return add(path, SP, OP_NO_REGISTER, 0);
	/* tbb, tbh, or a load of the PC. */
	if ((code & 0xfff0ffe0) == 0xe8d0f000 || (code & 0xff70f000) == 0xf850f000)
		return OP_ARM_IS_LOST;
	return OP_ARM_GOES_ON;
}

static enum op_arm_flow run_arm(struct op_arm_path *path, uint32_t code)
{
	uint32_t to = code >> 12 & 15, from = code >> 16 & 15;
	int64_t constant = rotate_right(code & 0xff, (code >> 8 & 15) * 2);
	bool is_conditional = code >> 28 != ALWAYS;
	enum op_arm_flow flow;

	if (code >> 25 == 0x7d)
		return OP_ARM_CALLS;
	if (code >> 28 <= ALWAYS && (code & 0x0f000000) == 0x0a000000)
		return jump(path, op_signed_field(code, 24) * 4,
			    is_conditional ? OP_ARM_MAY_JUMP : OP_ARM_JUMPS);
	if ((code & 0x0fffffff) == 0x012fff1e || code == 0xe1a0f00e)
		return OP_ARM_RETURNS;
	if (is_conditional)
		return OP_ARM_GOES_ON;
	if (run_multiple(path, code, &flow))
		return flow;
	if ((code & 0x0f000000) == 0x0b000000 || (code & 0x0ffffff0) == 0x012fff30)
		return OP_ARM_CALLS;
	if ((code & 0x0e4f0000) == 0x040d0000)
		return transfer(path,
				(struct transfer){ code >> 20 & 1, code >> 24 & 1, code >> 23 & 1,
						   !(code >> 24 & 1) || (code >> 21 & 1), to,
						   OP_NO_REGISTER, code & 0xfff });
	if ((code & 0x0e5f10d0) == 0x004d00d0) /* ldrd, strd */
		return transfer(path,
				(struct transfer){ !(code & 0x20), code >> 24 & 1, code >> 23 & 1,
						   !(code >> 24 & 1) || (code >> 21 & 1), to,
						   to + 1, (code >> 4 & 0xf0) | (code & 15) });
	if (to == OP_ARM_PC && !(code & 0x08000000) && (code & 0x0fff0000) != 0x03200000)
		return OP_ARM_IS_LOST;
	if ((code & 0x0fe00000) == 0x02800000 || (code & 0x0fe00000) == 0x02400000)
		return add(path, to, from, code & 0x00800000 ? constant : -constant);
	if ((code & 0x0fef0ff0) == 0x01a00000)
		return add(path, to, code & 15, 0);
	return to == SP && !(code & 0x0c000000) ? add(path, SP, OP_NO_REGISTER, 0) : OP_ARM_GOES_ON;
}

enum op_arm_flow op_arm_run(struct op_code_place origin, bool is_thumb, struct op_arm_path *path)
{
	int32_t distance = (int32_t)(path->address - (uint32_t)origin.address);
	const uint8_t *bytes = op_code_near(origin, distance, 4);

	if (!bytes)
		return OP_ARM_IS_LOST;

	uint32_t code = op_instruction_at(bytes, is_thumb ? 2 : 4);
	bool is_narrow = is_thumb && code < 0xe800;

	path->target = path->address + (is_thumb ? 4 : 8);
	path->address += is_narrow ? 2 : 4;
	if (!is_thumb)
		return run_arm(path, code);
	if (path->conditional) {
		path->conditional--;
		return code == 0x4770 ? OP_ARM_RETURNS : OP_ARM_GOES_ON;
	}
	return is_narrow ? run_narrow_thumb(path, code) :
			   run_wide_thumb(path, code << 16 | op_instruction_at(bytes + 2, 2));
}
