// SPDX-License-Identifier: GPL-2.0-or-later
#include "libop/unwind/arm.h"

#include "libop/unwind/arm_frame.h"

#define MOST_INSTRUCTIONS 1024
#define MOST_OPEN_PATHS 16
#define MOST_BRANCHES 128
#define ALWAYS 0xe
#define SP OP_ARM_SP

/* What an instruction does to the flow of control. */
enum flow {
	GOES_ON,
	CALLS,
	JUMPS,
	MAY_JUMP,
	RETURNS,
	/* Such as a jump through a table. */
	IS_LOST,
};

struct path {
	uint32_t address;
	/* Of a jump. */
	uint32_t target;
	/* How many more instructions an IT makes conditional. */
	unsigned int conditional;
	struct op_arm_frame frame;
};

struct search {
	const struct op_arm_image *image;
	struct op_code_place origin;
	bool is_thumb;
	unsigned int budget;
	struct path open[MOST_OPEN_PATHS];
	size_t open_count;
	uint32_t targets[MOST_BRANCHES];
	size_t target_count;
};

static bool is_frame_register(unsigned int number)
{
	return number == SP || number == OP_ARM_THUMB_FP || number == OP_ARM_FP;
}

/* Arithmetic matters only where it moves between the stack and frame pointers. */
static enum flow add(struct path *path, unsigned int to, unsigned int from, int64_t amount)
{
	if (is_frame_register(to) && is_frame_register(from))
		op_arm_frame_add(&path->frame, to, from, amount);
	else if (to == SP)
		op_arm_frame_forget(&path->frame, SP);
	return GOES_ON;
}

static enum flow push(struct path *path, uint32_t mask)
{
	op_arm_frame_push(&path->frame, mask);
	return GOES_ON;
}

static enum flow pop(struct path *path, uint32_t mask)
{
	op_arm_frame_pop(&path->frame, mask);
	return mask >> OP_ARM_PC & 1 ? RETURNS : GOES_ON;
}

static enum flow jump(struct path *path, int32_t distance, enum flow flow)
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

static enum flow transfer(struct path *path, struct transfer transfer)
{
	int32_t offset = transfer.up ? (int32_t)transfer.offset : -(int32_t)transfer.offset;
	int32_t at = transfer.before ? offset : 0;
	void (*move)(struct op_arm_frame *, unsigned int, int32_t) =
		transfer.loads ? op_arm_frame_load : op_arm_frame_store;

	/* Other accesses are to variables. */
	if (!transfer.writes_back)
		return GOES_ON;
	move(&path->frame, transfer.first, at);
	if (transfer.second != OP_NO_REGISTER)
		move(&path->frame, transfer.second, at + 4);
	add(path, SP, SP, offset);
	return transfer.loads && transfer.first == OP_ARM_PC ? RETURNS : GOES_ON;
}

static enum flow run_narrow_thumb(struct path *path, uint32_t code)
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
		return RETURNS;
	if ((code & 0xff80) == 0x4780)
		return CALLS;
	/* bx, a write to the PC, an amount from a register added to the SP, or udf. */
	if ((code & 0xff80) == 0x4700 || (code & 0xfd87) == 0x4487 || (code & 0xff87) == 0x4485 ||
	    (code & 0xff00) == 0xde00)
		return IS_LOST;
	if ((code & 0xff00) == 0x4600)
		return add(path, (code & 7) | (code >> 4 & 8), code >> 3 & 15, 0);
	if ((code & 0xf800) == 0xe000)
		return jump(path, op_signed_field(code, 11) * 2, JUMPS);
	if ((code & 0xf000) == 0xd000 && (code & 0xff00) != 0xdf00)
		return jump(path, op_signed_field(code, 8) * 2, MAY_JUMP);
	if ((code & 0xf500) == 0xb100)
		return jump(path, (int32_t)((code >> 2 & 0x3e) | (code >> 3 & 0x40)), MAY_JUMP);
	if ((code & 0xff00) == 0xbf00 && (code & 0x0f))
		path->conditional = 4 - (unsigned int)__builtin_ctz(code & 0x0f);
	return GOES_ON;
}

static uint32_t rotate_right(uint32_t value, unsigned int bits)
{
	return bits ? value >> bits | value << (32 - bits) : value;
}

static enum flow run_thumb_branch(struct path *path, uint32_t code)
{
	uint32_t sign = code >> 26 & 1, j1 = code >> 13 & 1, j2 = code >> 11 & 1;
	uint32_t low = (code & 0x7ff) << 1;

	if (code & 0x4000)
		return CALLS;
	if (code & 0x1000)
		return jump(path,
			    op_signed_field(sign << 24 | (j1 ^ sign ^ 1) << 23 |
						    (j2 ^ sign ^ 1) << 22 |
						    (code >> 16 & 0x3ff) << 12 | low,
					    25),
			    JUMPS);
	if ((code >> 22 & 15) >= ALWAYS)
		return GOES_ON;
	return jump(path,
		    op_signed_field(
			    sign << 20 | j2 << 19 | j1 << 18 | (code >> 16 & 0x3f) << 12 | low, 21),
		    MAY_JUMP);
}

/* Both instruction sets encode these alike. */
static bool run_multiple(struct path *path, uint32_t code, enum flow *flow)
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

static enum flow run_wide_thumb(struct path *path, uint32_t code)
{
	uint32_t to = code >> 8 & 15, from = code >> 16 & 15, first = code >> 12 & 15;
	uint32_t field = (code >> 15 & 0x800) | (code >> 4 & 0x700) | (code & 0xff);
	int64_t constant = field < 0x100 ? field : rotate_right(0x80 | (field & 0x7f), field >> 7);
	int64_t sign = code & 0x00800000 ? -1 : 1;
	enum flow flow;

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
	/* tbb, tbh, a load of the PC, or arithmetic on registers that sets the SP. */
	if ((code & 0xfff0ffe0) == 0xe8d0f000 || (code & 0xff70f000) == 0xf850f000 ||
	    (code & 0xfe000f00) == 0xea000d00)
		return IS_LOST;
	return GOES_ON;
}

static enum flow run_arm(struct path *path, uint32_t code)
{
	uint32_t to = code >> 12 & 15, from = code >> 16 & 15;
	int64_t constant = rotate_right(code & 0xff, (code >> 8 & 15) * 2);
	bool is_conditional = code >> 28 != ALWAYS;
	enum flow flow;

	if (code >> 25 == 0x7d)
		return CALLS;
	if (code >> 28 <= ALWAYS && (code & 0x0f000000) == 0x0a000000)
		return jump(path, op_signed_field(code, 24) * 4, is_conditional ? MAY_JUMP : JUMPS);
	if ((code & 0x0fffffff) == 0x012fff1e || code == 0xe1a0f00e)
		return RETURNS;
	if (is_conditional)
		return GOES_ON;
	if (run_multiple(path, code, &flow))
		return flow;
	if ((code & 0x0f000000) == 0x0b000000 || (code & 0x0ffffff0) == 0x012fff30)
		return CALLS;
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
		return IS_LOST;
	if ((code & 0x0fe00000) == 0x02800000 || (code & 0x0fe00000) == 0x02400000)
		return add(path, to, from, code & 0x00800000 ? constant : -constant);
	if ((code & 0x0fef0ff0) == 0x01a00000)
		return add(path, to, code & 15, 0);
	return to == SP && !(code & 0x0c000000) ? IS_LOST : GOES_ON;
}

static enum flow run_instruction(const struct search *search, struct path *path)
{
	int32_t distance = (int32_t)(path->address - (uint32_t)search->origin.address);
	const uint8_t *bytes = op_code_near(search->origin, distance, 4);

	if (!bytes)
		return IS_LOST;

	uint32_t code = op_instruction_at(bytes, search->is_thumb ? 2 : 4);
	bool is_narrow = search->is_thumb && code < 0xe800;

	path->target = path->address + (search->is_thumb ? 4 : 8);
	path->address += is_narrow ? 2 : 4;
	if (!search->is_thumb)
		return run_arm(path, code);
	if (path->conditional) {
		path->conditional--;
		return code == 0x4770 ? RETURNS : GOES_ON;
	}
	return is_narrow ? run_narrow_thumb(path, code) :
			   run_wide_thumb(path, code << 16 | op_instruction_at(bytes + 2, 2));
}

static void open_path(struct search *search, const struct path *path)
{
	for (size_t i = 0; i < search->target_count; i++)
		if (search->targets[i] == path->target)
			return;
	if (search->target_count == MOST_BRANCHES || search->open_count == MOST_OPEN_PATHS)
		return;
	search->targets[search->target_count++] = path->target;
	search->open[search->open_count] = *path;
	search->open[search->open_count++].address = path->target;
}

/*
 * Past a call that never returns lies other code. That cannot lead to a wrong rule by returning,
 * since the link register is forgotten at the call, and stays so through a push and a pop.
 */
static bool follow(struct search *search, struct path path, enum flow flow,
		   struct op_unwind_rule *rule)
{
	const struct op_arm_image *image = search->image;

	for (; search->budget; search->budget--, flow = run_instruction(search, &path)) {
		if (flow == CALLS) {
			op_arm_frame_forget(&path.frame, OP_ARM_LR);
			if (op_arm_exidx_apply(image->elf, path.address - 1, &path.frame))
				flow = RETURNS;
		}
		if (flow == RETURNS || (flow == JUMPS && image->is_stub(image->state, path.target)))
			return op_arm_frame_rule(&path.frame, rule);
		if (flow == JUMPS || flow == MAY_JUMP)
			open_path(search, &path);
		if (flow == JUMPS || flow == IS_LOST)
			break;
	}
	return false;
}

/*
 * Neither perf_event nor a stripped file tells the instruction set. Most ARM instructions have the
 * condition "always", and few Thumb ones look like that.
 */
static bool is_thumb(struct op_code_place place)
{
	const size_t words = 12;
	const uint8_t *code = op_code_near(place, -16, 4 * words);
	size_t unconditional = 0;

	if (place.address % 4 || !code)
		return true;
	for (size_t i = 0; i < words; i++)
		unconditional += code[4 * i + 3] >> 4 == ALWAYS && code[4 * i + 3] != 0xe7;
	return 2 * unconditional < words;
}

static bool is_after_call(struct op_code_place place)
{
	const uint8_t *code = op_code_near(place, -OP_CALL_BYTES, OP_CALL_BYTES);
	uint64_t callee;

	return code && op_unwind_machine(EM_ARM)->ends_in_call(code, place.address, &callee);
}

void op_arm_rule(const struct op_arm_image *image, struct op_code_place place,
		 struct op_unwind_rule *rule)
{
	uint32_t address = (uint32_t)place.address;
	bool at_call = address % 2;
	struct path start = { .address = address + at_call };
	struct op_unwind_rule from_table = *rule;
	struct op_arm_frame frame;
	struct search search;

	op_arm_frame_init(&start.frame);
	frame = start.frame;
	if (op_arm_exidx_apply(image->elf, address, &frame) &&
	    op_arm_frame_rule(&frame, &from_table) &&
	    (at_call || (from_table.flags & OP_RULE_SIGNAL))) {
		*rule = from_table;
		return;
	}
	place.address += at_call;
	place.offset += at_call;
	if (at_call && !is_after_call(place))
		return;
	search.image = image;
	search.origin = place;
	search.is_thumb = is_thumb(place);
	search.budget = MOST_INSTRUCTIONS;
	search.open_count = search.target_count = 0;

	bool found = follow(&search, start, at_call ? CALLS : GOES_ON, rule);

	while (!found && search.open_count)
		found = follow(&search, search.open[--search.open_count], GOES_ON, rule);
	if (found)
		return;
	*rule = from_table;
	/* Thumb code keeps no frames that could be walked. */
	if (search.is_thumb && rule->kind == OP_RULE_FRAME_POINTER)
		rule->kind = OP_RULE_CUT;
}
