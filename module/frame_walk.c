// SPDX-License-Identifier: GPL-2.0-or-later
#include "frame_walk.h"

/* A frame pointer that lies further than this above the frame before it is taken for junk. */
#define MAX_FRAME_BYTES (8ULL << 20)
/* Addresses that lie further apart than this are taken to be in different functions. */
#define MAX_FUNCTION_BYTES (256ULL << 10)
#define MAX_SCANNED_BYTES 512
#define INSTRUCTION_BYTES 4
#define THUMB_BIT 1ULL

enum return_place {
	RETURN_IN_FRAME,
	RETURN_IN_CALLERS_FRAME,
	/* Only in interrupted code. */
	RETURN_IN_REGISTER,
};

/* Slots are counted in words from the frame pointer. */
struct layout {
	/* A machine's last layout has none, and takes what is left. */
	bool (*matches)(const struct op_frame_walk *walk);
	int link_slot;
	int return_slot;
	enum return_place return_place;
};

/* A list of these ends with a mask of 0. */
struct pattern {
	__u32 mask;
	__u32 value;
};

/* The little that must be known of an instruction set, to judge its link register. */
struct instructions {
	/* Optional, for calls that the patterns below cannot describe. Answers like follows_call().
	 */
	bool (*follows_call)(const struct op_frame_walk *walk, __u64 address, __u64 *callee);
	/* An instruction that lacks one of these bits has only two bytes. */
	__u32 full_size_bits;
	struct pattern direct_call;
	/* The width of the direct call's signed offset, the bit that it starts at, and its base. */
	unsigned int offset_bits;
	unsigned int offset_shift;
	unsigned int offset_base;
	struct pattern other_calls[3];
	struct pattern saves_link[4];
	struct pattern makes_frame[3];
	/* Optional, to read code backwards: what pops a frame, and what does not fall through. */
	struct pattern drops_frame[2];
	struct pattern ends_block[4];
	/* ARM returns straight from the stack, which leaves the callee's junk in the register. */
	bool returns_through_link;
};

struct machine {
	unsigned int word;
	unsigned int alignment;
	bool has_thumb;
	const struct layout *layouts;
	const struct instructions *instructions;
};

static const struct machine *machine_of(const struct op_frame_walk *walk);

static bool read_slot(const struct op_frame_walk *walk, __u64 frame, int slot, __u64 *value)
{
	unsigned int word = machine_of(walk)->word;

	return walk->read(walk->context, frame + (__u64)((__s64)slot * word), word, value);
}

/* For telling layouts apart. An unreadable slot gives a value that passes no test. */
static __u64 peek(const struct op_frame_walk *walk, __u64 frame, int slot)
{
	__u64 value;

	return read_slot(walk, frame, slot, &value) ? value : ~0ULL;
}

static bool is_near_above(const struct op_frame_walk *walk, __u64 lower, __u64 frame)
{
	return frame >= lower && frame - lower <= MAX_FRAME_BYTES &&
	       !(frame & (machine_of(walk)->alignment - 1));
}

static bool is_outer_frame(const struct op_frame_walk *walk, __u64 frame, __u64 value)
{
	return value != frame && is_near_above(walk, frame, value);
}

static bool is_link(const struct op_frame_walk *walk, __u64 frame, __u64 value)
{
	return !value || is_outer_frame(walk, frame, value);
}

static bool is_thumb(const struct op_frame_walk *walk, __u64 address)
{
	return machine_of(walk)->has_thumb && address & THUMB_BIT;
}

static bool matches_any(const struct pattern *pattern, __u64 instruction)
{
	for (; pattern->mask; pattern++)
		if ((instruction & pattern->mask) == pattern->value)
			return true;
	return false;
}

/* BLX with a register, or the first half of BL or BLX. */
static bool follows_thumb_call(const struct op_frame_walk *walk, __u64 address)
{
	__u64 half;

	if (walk->read(walk->context, address - 2, 2, &half) && (half & 0xff87) == 0x4780)
		return true;
	return walk->read(walk->context, address - 4, 2, &half) && (half & 0xf800) == 0xf000;
}

static __u64 sign_extend(__u64 value, unsigned int bits)
{
	__u64 sign = 1ULL << (bits - 1);

	return ((value & (2 * sign - 1)) ^ sign) - sign;
}

/* jal ra; jalr ra, whose target an auipc ra before it may give; or c.jalr. */
static bool follows_riscv_call(const struct op_frame_walk *walk, __u64 address, __u64 *callee)
{
	__u64 last, first;

	if (address % 2 || !walk->read(walk->context, address - 4, 4, &last))
		return false;
	if ((last & 0xfff) == 0x0ef) {
		*callee = address - 4 +
			  sign_extend((last >> 11 & 0x100000) | (last & 0xff000) |
					      (last >> 9 & 0x800) | (last >> 20 & 0x7fe),
				      21);
		return true;
	}
	if ((last & 0xfffff) == 0x080e7 && walk->read(walk->context, address - 8, 4, &first) &&
	    (first & 0xfff) == 0x097)
		*callee = address - 8 + sign_extend(first & ~0xfffULL, 32) +
			  sign_extend(last >> 20, 12);
	return (last & 0x7fff) == 0x00e7 ||
	       ((last >> 16 & 0xf07f) == 0x9002 && last >> 16 != 0x9002);
}

/* Whether the address follows a call. The callee is 0 unless the instruction gives it. */
static bool follows_call(const struct op_frame_walk *walk, __u64 address, __u64 *callee)
{
	const struct instructions *set = machine_of(walk)->instructions;
	__u64 call = address - INSTRUCTION_BYTES;
	__u64 instruction;

	*callee = 0;
	if (set->follows_call)
		return set->follows_call(walk, address, callee);
	if (is_thumb(walk, address))
		return follows_thumb_call(walk, address & ~THUMB_BIT);
	if (address % INSTRUCTION_BYTES ||
	    !walk->read(walk->context, call, INSTRUCTION_BYTES, &instruction))
		return false;
	if (matches_any(set->other_calls, instruction))
		return true;
	if ((instruction & set->direct_call.mask) != set->direct_call.value)
		return false;
	*callee =
		call + set->offset_base +
		sign_extend(instruction >> set->offset_shift, set->offset_bits) * INSTRUCTION_BYTES;
	return true;
}

/* What the code from a function's entry up to the PC shows. */
struct prologue {
	/* The PC is in that function or another leaf, so the link register is still its own. */
	bool proves_leaf;
	/* The function made a frame, and has not saved the link register in it. */
	bool has_leaf_frame;
};

static struct prologue scan_prologue(const struct op_frame_walk *walk, __u64 entry)
{
	const struct instructions *set = machine_of(walk)->instructions;
	const struct prologue unknown = { false, false };
	struct prologue prologue = unknown;
	__u64 pc = walk->registers.pc;
	__u64 address, instruction;

	if (!entry || entry > pc || pc - entry > MAX_FUNCTION_BYTES || is_thumb(walk, pc))
		return unknown;
	for (address = entry; address < pc;
	     address += ~instruction & set->full_size_bits ? 2 : INSTRUCTION_BYTES) {
		if (address - entry >= MAX_SCANNED_BYTES)
			return prologue;
		if (!walk->read(walk->context, address, INSTRUCTION_BYTES, &instruction) ||
		    matches_any(set->saves_link, instruction))
			return unknown;
		prologue.has_leaf_frame |= matches_any(set->makes_frame, instruction);
	}
	prologue.proves_leaf = true;
	return prologue;
}

/* A call through a stub does not show the function's entry, so this looks back from the PC. */
static bool leaf_has_frame(const struct op_frame_walk *walk, struct prologue prologue)
{
	const struct instructions *set = machine_of(walk)->instructions;
	__u64 distance, instruction;

	for (distance = INSTRUCTION_BYTES;
	     set->drops_frame[0].mask && distance <= MAX_SCANNED_BYTES;
	     distance += INSTRUCTION_BYTES) {
		if (!walk->read(walk->context, walk->registers.pc - distance, INSTRUCTION_BYTES,
				&instruction) ||
		    matches_any(set->ends_block, instruction))
			break;
		if (matches_any(set->makes_frame, instruction))
			return true;
		if (matches_any(set->drops_frame, instruction))
			return false;
	}
	return prologue.has_leaf_frame;
}

static bool lies_between(__u64 entry, __u64 one, __u64 other)
{
	return entry && (one < entry) != (other < entry);
}

/*
 * The link register holds the caller of a function that has not saved it yet. After that function
 * has made a call itself, the register points back into it, and using it would double its frame.
 * With no symbols at hand, the two cases are told apart by what the calls around it jump to.
 */
static bool link_register_is_caller(const struct op_frame_walk *walk, __u64 link, __u64 saved,
				    struct prologue *prologue)
{
	__u64 pc = walk->registers.pc;
	__u64 callee, frame_owner;

	if (link == saved || !follows_call(walk, link, &callee))
		return false;
	*prologue = scan_prologue(walk, callee);
	if (prologue->proves_leaf)
		return true;
	if (!machine_of(walk)->instructions->returns_through_link)
		return false;
	if ((pc > link ? pc - link : link - pc) > MAX_FUNCTION_BYTES)
		return true;
	return lies_between(callee, pc, link) ||
	       (follows_call(walk, saved, &frame_owner) && lies_between(frame_owner, pc, link));
}

/* clang's frames and GCC's leaves. A library just above a thread's stack can look like a link. */
static bool arm_points_at_link(const struct op_frame_walk *walk, __u64 frame)
{
	__u64 word = peek(walk, frame, 0);
	__u64 callee;

	return is_link(walk, frame, word) &&
	       !(is_link(walk, frame, peek(walk, frame, -1)) && follows_call(walk, word, &callee));
}

/* The saved stack pointer lies just above, or above up to four argument registers. */
static bool arm_is_apcs(const struct op_frame_walk *walk)
{
	__u64 frame = walk->registers.fp;
	__u64 distance = peek(walk, frame, -2) - frame;

	return distance >= 4 && distance <= 20 && !is_link(walk, frame, peek(walk, frame, -1));
}

/* Where clang has the return address, a leaf of GCC's has whatever its caller left there. */
static bool arm_is_gcc_leaf(const struct op_frame_walk *walk)
{
	const struct op_frame_registers *registers = &walk->registers;
	__u64 link = peek(walk, registers->fp, 0);
	__u64 above = peek(walk, registers->fp, 1);
	__u64 callee;

	if (above == registers->lr || !link || !arm_points_at_link(walk, registers->fp))
		return false;
	if (follows_call(walk, registers->lr, &callee)) {
		struct prologue prologue = scan_prologue(walk, callee);

		if (prologue.proves_leaf)
			return prologue.has_leaf_frame;
	}
	if (follows_call(walk, above, &callee) && callee &&
	    registers->pc - callee <= MAX_FUNCTION_BYTES)
		return false;
	return !arm_points_at_link(walk, link) && is_link(walk, link, peek(walk, link, -1));
}

/* Under a caller that keeps no frame pointer the link is junk, and only the code can tell. */
static bool arm_is_clang(const struct op_frame_walk *walk)
{
	__u64 frame = walk->registers.fp;
	__u64 callee;

	if (arm_points_at_link(walk, frame))
		return true;
	return !follows_call(walk, peek(walk, frame, 0), &callee) &&
	       follows_call(walk, peek(walk, frame, 1), &callee);
}

static bool nds32_is_leaf(const struct op_frame_walk *walk)
{
	__u64 word = peek(walk, walk->registers.fp, -1);

	return word != walk->registers.lr && is_outer_frame(walk, walk->registers.fp, word);
}

static bool nds32_saves_gp(const struct op_frame_walk *walk)
{
	return walk->registers.gp && peek(walk, walk->registers.fp, -2) == walk->registers.gp;
}

/*
 * Older GCCs save only the frame pointer in a leaf, in the slot of the return address. Under a
 * caller that keeps no frame pointer that word is junk, and only the code can tell.
 */
static bool riscv_is_leaf(const struct op_frame_walk *walk)
{
	const struct op_frame_registers *registers = &walk->registers;
	__u64 word = peek(walk, registers->fp, -1);
	__u64 callee;

	if (word == registers->lr || follows_call(walk, word, &callee))
		return false;
	return is_outer_frame(walk, registers->fp, word) ||
	       (follows_call(walk, registers->lr, &callee) &&
		scan_prologue(walk, callee).proves_leaf);
}

/* clang-format off */

static const struct layout link_then_return[] = {
	{ NULL,			0,	1,	RETURN_IN_FRAME },
};

static const struct layout ppc64_layouts[] = {
	{ NULL,			0,	2,	RETURN_IN_CALLERS_FRAME },
};

static const struct layout arm_layouts[] = {
	{ arm_is_apcs,		-3,	-1,	RETURN_IN_FRAME },
	{ arm_is_gcc_leaf,	0,	0,	RETURN_IN_REGISTER },
	{ arm_is_clang,		0,	1,	RETURN_IN_FRAME },
	{ NULL, /* GCC */	-1,	0,	RETURN_IN_FRAME },
};

static const struct layout nds32_layouts[] = {
	{ nds32_is_leaf,	-1,	-1,	RETURN_IN_REGISTER },
	{ nds32_saves_gp,	-3,	-1,	RETURN_IN_FRAME },
	{ NULL,			-2,	-1,	RETURN_IN_FRAME },
};

static const struct layout riscv_layouts[] = {
	{ riscv_is_leaf,	-1,	-1,	RETURN_IN_REGISTER },
	{ NULL,			-2,	-1,	RETURN_IN_FRAME },
};

static const struct instructions aarch64_instructions = {
	.direct_call = { 0xfc000000, 0x94000000 },	/* bl */
	.offset_bits = 26,
	.other_calls = {
		{ 0xfefff000, 0xd63f0000 },		/* blr, with or without a key */
	},
	.saves_link = {
		{ 0xfe407c00, 0xa8007800 },		/* stp Xn, x30 */
		{ 0xfe40001f, 0xa800001e },		/* stp x30, Xn */
		{ 0xfec0001f, 0xf800001e },		/* str x30 */
	},
	.returns_through_link = true,
};

static const struct instructions ppc64_instructions = {
	.direct_call = { 0xfc000003, 0x48000001 },	/* bl */
	.offset_bits = 24,
	.offset_shift = 2,
	.other_calls = {
		{ 0xffffffff, 0x4e800421 },		/* bctrl */
	},
	.saves_link = {
		{ 0xfc1fffff, 0x7c0802a6 },		/* mflr */
	},
	.makes_frame = {
		{ 0xffff0003, 0xf8210001 },		/* stdu r1, N(r1) */
		{ 0xffff07ff, 0x7c21016a },		/* stdux r1, r1, Rn */
	},
	.drops_frame = {
		{ 0xffff8000, 0x38210000 },		/* addi r1, r1, N */
	},
	.ends_block = {
		{ 0xfc000000, 0x48000000 },		/* b, bl */
		{ 0xfffffbfe, 0x4e800020 },		/* blr, bctr, bctrl */
		{ 0xffffffff, 0x00000000 },		/* a traceback table */
	},
	.returns_through_link = true,
};

static const struct instructions arm_instructions = {
	.direct_call = { 0x0f000000, 0x0b000000 },	/* bl */
	.offset_bits = 24,
	.offset_base = 8,
	.other_calls = {
		{ 0xfe000000, 0xfa000000 },		/* blx to Thumb code */
		{ 0x0ffffff0, 0x012fff30 },		/* blx Rn */
	},
	.saves_link = {
		{ 0x0fff4000, 0x092d4000 },		/* push { ..., lr } */
		{ 0x0e1ff000, 0x040de000 },		/* str lr, [sp, ...] */
	},
	.makes_frame = {
		{ 0xffffff00, 0xe28db000 },		/* add fp, sp, #N */
	},
};

static const struct instructions riscv_instructions = {
	.follows_call = follows_riscv_call,
	.full_size_bits = 3,
	.saves_link = {
		{ 0x01f0707f, 0x00103023 },		/* sd ra */
		{ 0x0000e07f, 0x0000e006 },		/* c.sdsp ra */
		{ 0x00000ff7, 0x000002e7 },		/* jal or jalr t0, for -msave-restore */
	},
	.returns_through_link = true,
};

static const struct machine machines[] = {
	/*			word, alignment, Thumb, layouts, instructions */
	[OP_FRAME_X86_64] =	{ 8, 8, false, link_then_return, NULL },
	[OP_FRAME_I386] =	{ 4, 4, false, link_then_return, NULL },
	[OP_FRAME_AARCH64] =	{ 8, 8, false, link_then_return, &aarch64_instructions },
	[OP_FRAME_PPC64] =	{ 8, 16, false, ppc64_layouts, &ppc64_instructions },
	[OP_FRAME_ARM] =	{ 4, 4, true, arm_layouts, &arm_instructions },
	[OP_FRAME_NDS32] =	{ 4, 8, false, nds32_layouts, NULL },
	[OP_FRAME_RISCV64] =	{ 8, 16, false, riscv_layouts, &riscv_instructions },
};

/* clang-format on */

static const struct machine *machine_of(const struct op_frame_walk *walk)
{
	return &machines[walk->machine];
}

static const struct layout *find_layout(const struct op_frame_walk *walk)
{
	const struct layout *layout = machine_of(walk)->layouts;

	for (; layout->matches; layout++)
		if ((walk->interrupted || layout->return_place != RETURN_IN_REGISTER) &&
		    layout->matches(walk))
			break;
	return layout;
}

static enum op_frame_step follow_back_chain(const struct op_frame_walk *walk,
					    const struct layout *layout,
					    struct op_frame_registers *caller)
{
	if (!caller->fp)
		return OP_FRAME_ROOT;
	if (!is_outer_frame(walk, walk->registers.fp, caller->fp) ||
	    !read_slot(walk, caller->fp, layout->return_slot, &caller->pc))
		return OP_FRAME_CUT;
	caller->sp = caller->fp;
	if (caller->pc)
		return OP_FRAME_CALLER;
	return peek(walk, caller->fp, layout->link_slot) ? OP_FRAME_CUT : OP_FRAME_ROOT;
}

/* Thumb code keeps no frames that can be walked, so the frame pointer is not its own. */
static enum op_frame_step read_frame(const struct op_frame_walk *walk,
				     struct op_frame_registers *caller)
{
	const struct op_frame_registers *registers = &walk->registers;
	__s64 word = machine_of(walk)->word;
	const struct layout *layout;

	/* In interrupted code, a zero is more likely data than the mark of the root. */
	if (!registers->fp && !walk->interrupted && !is_thumb(walk, registers->pc))
		return OP_FRAME_ROOT;
	if (is_thumb(walk, registers->pc) || !is_near_above(walk, registers->sp, registers->fp))
		return OP_FRAME_CUT;
	layout = find_layout(walk);
	if (registers->fp + (__u64)(layout->link_slot * word) < registers->sp ||
	    !read_slot(walk, registers->fp, layout->link_slot, &caller->fp))
		return OP_FRAME_CUT;
	if (layout->return_place == RETURN_IN_CALLERS_FRAME)
		return follow_back_chain(walk, layout, caller);

	caller->sp = registers->fp + (__u64)((layout->return_slot + 1) * word);
	if (layout->return_place == RETURN_IN_REGISTER)
		caller->pc = registers->lr;
	else if (!read_slot(walk, registers->fp, layout->return_slot, &caller->pc))
		return OP_FRAME_CUT;
	if (caller->pc)
		return OP_FRAME_CALLER;
	return caller->fp ? OP_FRAME_CUT : OP_FRAME_ROOT;
}

enum op_frame_link op_frame_walk_judge_link(const struct op_frame_walk *walk, __u64 saved)
{
	__u64 link = walk->registers.lr & ~walk->signature_bits;
	struct prologue prologue;

	if (!machine_of(walk)->instructions ||
	    !link_register_is_caller(walk, link, saved, &prologue))
		return OP_LINK_IS_STALE;
	return leaf_has_frame(walk, prologue) ? OP_LINK_REPLACES_SAVED : OP_LINK_PRECEDES_SAVED;
}

enum op_frame_step op_frame_walk_next(struct op_frame_walk *walk)
{
	struct op_frame_registers caller = { .gp = walk->registers.gp };
	enum op_frame_step step = read_frame(walk, &caller);
	enum op_frame_link link;

	caller.pc &= ~walk->signature_bits;
	link = walk->interrupted ? op_frame_walk_judge_link(walk, caller.pc) : OP_LINK_IS_STALE;
	if (link != OP_LINK_IS_STALE) {
		caller.sp = walk->registers.sp;
		if (link == OP_LINK_PRECEDES_SAVED)
			caller.fp = walk->registers.fp;
		caller.pc = walk->registers.lr & ~walk->signature_bits;
		step = OP_FRAME_CALLER;
	}
	if (step != OP_FRAME_CALLER)
		return step;
	if (!walk->frames_left)
		return OP_FRAME_CUT;
	walk->frames_left--;
	walk->registers = caller;
	walk->interrupted = false;
	return OP_FRAME_CALLER;
}

__u64 op_frame_walk_address(const struct op_frame_walk *walk)
{
	return walk->registers.pc & ~(machine_of(walk)->has_thumb ? THUMB_BIT : 0);
}
