// SPDX-License-Identifier: GPL-2.0-or-later
#include "libop/unwind/arm_frame.h"

#define ALWAYS 0xe
#define SP OP_ARM_SP

static bool is_frame_register(unsigned int number)
{
	return number == SP || number == OP_ARM_THUMB_FP || number == OP_ARM_FP;
}

/* Arithmetic matters only where it moves between the stack and frame pointers. */
static void add(struct op_arm_frame *frame, unsigned int to, unsigned int from, int64_t amount)
{
	if (is_frame_register(to) && is_frame_register(from))
		op_arm_frame_add(frame, to, from, amount);
	else if (to == SP)
		op_arm_frame_forget(frame, SP);
}

/* A load or store at the stack pointer, of one register or two. */
struct transfer {
	bool loads, before, up, writes_back;
	unsigned int first, second;
	uint32_t offset;
};

static void transfer(struct op_arm_frame *frame, struct transfer transfer)
{
	int32_t offset = transfer.up ? (int32_t)transfer.offset : -(int32_t)transfer.offset;
	int32_t at = transfer.before ? offset : 0;
	void (*move)(struct op_arm_frame *, unsigned int, int32_t) =
		transfer.loads ? op_arm_frame_load : op_arm_frame_store;

	/* Other accesses are to variables. */
	if (!transfer.writes_back)
		return;
	move(frame, transfer.first, at);
	if (transfer.second != OP_NO_REGISTER)
		move(frame, transfer.second, at + 4);
	add(frame, SP, SP, offset);
}

static void run_narrow_thumb(struct op_arm_frame *frame, uint32_t code)
{
	if ((code & 0xfe00) == 0xb400)
		op_arm_frame_push(frame, (code & 0xff) | (code & 0x100) << 6);
	else if ((code & 0xfe00) == 0xbc00)
		op_arm_frame_pop(frame, (code & 0xff) | (code & 0x100) << 7);
	else if ((code & 0xff00) == 0xb000)
		add(frame, SP, SP, (int64_t)(code & 0x7f) * (code & 0x80 ? -4 : 4));
	else if ((code & 0xf800) == 0xa800)
		add(frame, code >> 8 & 7, SP, (int64_t)(code & 0xff) * 4);
	else if ((code & 0xf800) == 0x3000)
		add(frame, code >> 8 & 7, code >> 8 & 7, code & 0xff);
	else if ((code & 0xff87) == 0x4485)
		op_arm_frame_forget(frame, SP);
	else if ((code & 0xff00) == 0x4600)
		add(frame, (code & 7) | (code >> 4 & 8), code >> 3 & 15, 0);
}

/* Both instruction sets encode these alike. */
static bool run_multiple(struct op_arm_frame *frame, uint32_t code)
{
	if ((code & 0x0fff0000) == 0x092d0000)
		op_arm_frame_push(frame, code & 0xffff);
	else if ((code & 0x0fff0000) == 0x08bd0000)
		op_arm_frame_pop(frame, code & 0xffff);
	else if ((code & 0x0fbf0e00) == 0x0d2d0a00) /* vpush */
		add(frame, SP, SP, (int64_t)(code & 0xff) * -4);
	else if ((code & 0x0fbf0e00) == 0x0cbd0a00) /* vpop */
		add(frame, SP, SP, (int64_t)(code & 0xff) * 4);
	else
		return false;
	return true;
}

static void run_wide_thumb(struct op_arm_frame *frame, uint32_t code)
{
	uint32_t to = code >> 8 & 15, from = code >> 16 & 15, first = code >> 12 & 15;
	uint32_t field = (code >> 15 & 0x800) | (code >> 4 & 0x700) | (code & 0xff);
	int64_t constant =
		field < 0x100 ? field : op_arm_rotate_right(0x80 | (field & 0x7f), field >> 7);
	int64_t sign = code & 0x00800000 ? -1 : 1;

	if (code >> 28 == ALWAYS && run_multiple(frame, code))
		return;
	if ((code & 0xfbe08000) == 0xf1000000 || (code & 0xfbe08000) == 0xf1a00000)
		add(frame, to, from, sign * constant);
	else if ((code & 0xfbf08000) == 0xf2000000 || (code & 0xfbf08000) == 0xf2a00000)
		add(frame, to, from, sign * field);
	else if ((code & 0xffef0800) == 0xf84d0800)
		transfer(frame,
			 (struct transfer){ code >> 20 & 1, code >> 10 & 1, code >> 9 & 1,
					    code >> 8 & 1, first, OP_NO_REGISTER, code & 0xff });
	else if ((code & 0xfe6f0000) == 0xe86d0000)
		transfer(frame, (struct transfer){ code >> 20 & 1, code >> 24 & 1, code >> 23 & 1,
						   true, first, to, (code & 0xff) * 4 });
	else if ((code & 0xfe000f00) == 0xea000d00) /* Arithmetic on registers that sets the SP. */
		op_arm_frame_forget(frame, SP);
}

static void run_arm(struct op_arm_frame *frame, uint32_t code)
{
	uint32_t to = code >> 12 & 15, from = code >> 16 & 15;
	int64_t constant = op_arm_rotate_right(code & 0xff, (code >> 8 & 15) * 2);
	struct transfer access = { .before = code >> 24 & 1,
				   .up = code >> 23 & 1,
				   .writes_back = !(code >> 24 & 1) || (code >> 21 & 1),
				   .first = to };

	if (code >> 28 != ALWAYS || run_multiple(frame, code))
		return;
	if ((code & 0x0e4f0000) == 0x040d0000) {
		access.loads = code >> 20 & 1;
		access.second = OP_NO_REGISTER;
		access.offset = code & 0xfff;
		transfer(frame, access);
	} else if ((code & 0x0e5f10d0) == 0x004d00d0) { /* ldrd, strd */
		access.loads = !(code & 0x20);
		access.second = to + 1;
		access.offset = (code >> 4 & 0xf0) | (code & 15);
		transfer(frame, access);
	} else if ((code & 0x0fe00000) == 0x02800000 || (code & 0x0fe00000) == 0x02400000) {
		add(frame, to, from, code & 0x00800000 ? constant : -constant);
	} else if ((code & 0x0fef0ff0) == 0x01a00000) {
		add(frame, to, code & 15, 0);
	} else if (to == SP && !(code & 0x0c000000)) {
		op_arm_frame_forget(frame, SP);
	}
}

/* A path can take a conditional return that leaves the stack alone, and skips the other kinds. */
static enum op_arm_flow flow_under_condition(const struct op_arm_instruction *instruction)
{
	if (instruction->code == 0x4770 || (instruction->code & 0x0fffffff) == 0x012fff1e)
		return OP_ARM_RETURNS;
	return instruction->flow == OP_ARM_MAY_JUMP ? OP_ARM_MAY_JUMP : OP_ARM_GOES_ON;
}

enum op_arm_flow op_arm_run(struct op_code_site origin, bool is_thumb, struct op_arm_path *path)
{
	int32_t distance = (int32_t)(path->address - (uint32_t)origin.address);
	const uint8_t *bytes = op_code_near(origin, distance, 4);

	if (!bytes)
		return OP_ARM_IS_LOST;

	struct op_arm_instruction instruction =
		op_arm_decode(op_instruction_at(bytes, 4), path->address, is_thumb);
	bool is_conditional = instruction.is_conditional || path->conditional;

	path->target = instruction.target;
	path->address += instruction.size;
	path->conditional = path->conditional ? path->conditional - 1 : instruction.governed;
	if (is_conditional)
		return flow_under_condition(&instruction);
	if (!is_thumb)
		run_arm(&path->frame, instruction.code);
	else if (instruction.size == 2)
		run_narrow_thumb(&path->frame, instruction.code);
	else
		run_wide_thumb(&path->frame, instruction.code);
	return instruction.flow;
}
