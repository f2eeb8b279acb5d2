// SPDX-License-Identifier: GPL-2.0-or-later
/*
 * A sweep decodes the instructions in order of address, and passes over the constants and tables
 * that they refer to. A function can start only where control does not come from the instruction
 * before. It does start there if something calls the place, or if no branch of the function before
 * leads there or beyond. The first of two sweeps only collects the calls.
 */
#include "libop/symbols/arm_functions.h"

#include "libop/arch/arm_instruction.h"

#define WORDS_TO_JUDGE 8
/* As far as a narrow Thumb branch reaches. */
#define LONGEST_JUMP_IN_LEAF 2048
#define MOST_INSTRUCTIONS_BEFORE_PUSH 4

/* What is known of a halfword of the code. */
enum mark {
	CALLED_AS_ARM = 1,
	CALLED_AS_THUMB = 2,
	CALLED = CALLED_AS_ARM | CALLED_AS_THUMB,
	JUMPED_TO = 4,
	DATA = 8,
};

struct sweep {
	const unsigned char *bytes;
	uint32_t start, size;
	uint8_t *marks;
	uint32_t address;
	bool is_thumb;
};

/* What the sweep has seen of the function that it is in. */
struct function {
	uint32_t furthest_target;
	bool has_pushed_link;
	/* It jumps to places that its instructions do not show. */
	bool has_unknown_targets;
	/* The next two cover the instructions since the last one that does not fall through. */
	bool has_popped_link;
	bool has_taken_address;
	unsigned int conditional_left;
};

static bool holds(const struct sweep *sweep, uint32_t address)
{
	return address - sweep->start < sweep->size;
}

/* Bytes outside the code read as 0. */
static uint32_t word_at(const struct sweep *sweep, uint32_t address)
{
	uint32_t word = 0;

	for (uint32_t at = address + 4; at-- != address;)
		word = word << 8 | (holds(sweep, at) ? sweep->bytes[at - sweep->start] : 0);
	return word;
}

static bool has_mark(const struct sweep *sweep, uint32_t address, enum mark mark)
{
	return holds(sweep, address) && (sweep->marks[(address - sweep->start) / 2] & mark);
}

static void add_mark(struct sweep *sweep, uint32_t address, uint32_t size, enum mark mark)
{
	for (uint32_t done = 0; done < size && holds(sweep, address + done); done += 2)
		sweep->marks[(address + done - sweep->start) / 2] |= (uint8_t)mark;
}

static void add_target(struct sweep *sweep, struct function *function, uint32_t target)
{
	add_mark(sweep, target, 1, JUMPED_TO);
	function->furthest_target = OP_MAX(function->furthest_target, target);
}

/* The size of the constant that a load relative to the PC reads, or 0, and how far ahead it is. */
static uint32_t find_constant(uint32_t code, bool is_thumb, uint32_t *distance)
{
	*distance = (code & 0xff) * 4;
	if ((code & 0x0fbf0e00) == 0x0d9f0a00 && (!is_thumb || code >> 28 == 0xe)) /* vldr */
		return code & 0x100 ? 8 : 4;
	if (is_thumb && code >> 11 == 0x4800 >> 11)
		return 4;
	if (is_thumb && code >> 16 == 0xe9df) /* ldrd */
		return 8;
	*distance = code & 0xfff;
	if (is_thumb ? code >> 16 == 0xf8df : (code & 0x0fff0000) == 0x059f0000)
		return 4;
	*distance = (code >> 4 & 0xf0) | (code & 15);
	return !is_thumb && (code & 0x0fff00f0) == 0x01cf00d0 ? 8 : 0;
}

/* adr, which compilers use for tables of jumps and before ldrd. */
static bool takes_address(uint32_t code, bool is_thumb, uint32_t *distance)
{
	if (!is_thumb) {
		*distance = op_arm_rotate_right(code & 0xff, (code >> 8 & 15) * 2);
		return (code & 0x0fff0000) == 0x028f0000 && (code >> 12 & 15) < 14;
	}
	*distance = code >> 16 ? (code >> 15 & 0x800) | (code >> 4 & 0x700) | (code & 0xff) :
				 (code & 0xff) * 4;
	return code >> 11 == 0xa000 >> 11 || (code & 0xfbff8000) == 0xf20f0000;
}

static bool is_load_of_pair(uint32_t word, bool is_thumb)
{
	return is_thumb ? (word & 0xfff0) == 0xe9d0 : (word & 0x0ff000f0) == 0x01c000d0;
}

static void mark_constant(struct sweep *sweep, struct function *function,
			  const struct op_arm_instruction *instruction)
{
	uint32_t pc = (sweep->address + (sweep->is_thumb ? 4 : 8)) & ~3U, distance;
	uint32_t size = find_constant(instruction->code, sweep->is_thumb, &distance);

	if (!size && takes_address(instruction->code, sweep->is_thumb, &distance)) {
		uint32_t next = word_at(sweep, sweep->address + instruction->size);

		size = is_load_of_pair(next, sweep->is_thumb) ? 8 : 4;
		function->has_taken_address |= size == 4;
	}
	add_mark(sweep, pc + distance, size, DATA);
}

/* The table of a tbb or tbh follows it, and ends where the nearest of its targets is. */
static void read_table(struct sweep *sweep, struct function *function, uint32_t entry_size)
{
	uint32_t table = sweep->address + 4, size = 0;

	for (uint32_t nearest = UINT32_MAX; size < nearest && holds(sweep, table + size);
	     size += entry_size) {
		uint32_t distance =
			2 * (word_at(sweep, table + size) & (entry_size > 1 ? 0xffff : 0xff));

		if (distance <= size)
			break;
		nearest = OP_MIN(nearest, distance);
		add_target(sweep, function, table + distance);
	}
	add_mark(sweep, table, size, DATA);
}

static bool pops_link(uint32_t code)
{
	return (code & 0x0fff4000) == 0x08bd4000 || code == 0xf85deb04 || code == 0xe49de004;
}

static bool leaves_leaf(const struct sweep *sweep, const struct op_arm_instruction *jump)
{
	if (jump->target - sweep->address > LONGEST_JUMP_IN_LEAF ||
	    (sweep->is_thumb && jump->size == 4))
		return true;
	for (uint32_t at = sweep->address + jump->size; at < jump->target; at += 2)
		if (has_mark(sweep, at, CALLED))
			return true;
	return false;
}

static bool is_tail_call(const struct sweep *sweep, const struct function *function,
			 const struct op_arm_instruction *jump)
{
	if (has_mark(sweep, jump->target, CALLED))
		return true;
	if (jump->flow != OP_ARM_JUMPS || jump->target <= sweep->address)
		return false;
	return function->has_popped_link ||
	       op_arm_pushes_link(word_at(sweep, jump->target), sweep->is_thumb) ||
	       (!function->has_pushed_link && leaves_leaf(sweep, jump));
}

static void take_indirect_jump(struct sweep *sweep, struct function *function, uint32_t code)
{
	bool is_trap = sweep->is_thumb && code >> 8 == 0xde;
	bool is_relative_to_pc =
		!sweep->is_thumb && (code >> 16 & 15) == 15 && (code >> 20 & 0xff) != 0x12;

	if (sweep->is_thumb && (code & 0xffffffe0) == 0xe8dff000)
		read_table(sweep, function, code & 0x10 ? 2 : 1);
	else if (function->has_taken_address || is_relative_to_pc ||
		 (function->has_pushed_link && !function->has_popped_link && !is_trap))
		function->has_unknown_targets = true;
}

/* Returns the instruction's flow, which is OP_ARM_GOES_ON if it is conditional. */
static enum op_arm_flow step(struct sweep *sweep, struct function *function)
{
	uint32_t word = word_at(sweep, sweep->address);
	struct op_arm_instruction instruction =
		op_arm_decode(word, sweep->address, sweep->is_thumb);
	enum op_arm_flow flow = instruction.flow;

	mark_constant(sweep, function, &instruction);
	function->has_pushed_link |= op_arm_pushes_link(word, sweep->is_thumb);
	function->has_popped_link |= pops_link(instruction.code);
	if (flow == OP_ARM_IS_LOST)
		take_indirect_jump(sweep, function, instruction.code);
	else if (flow == OP_ARM_CALLS && instruction.target)
		add_mark(sweep, instruction.target & ~1U, 1,
			 instruction.target & 1 ? CALLED_AS_THUMB : CALLED_AS_ARM);
	else if (holds(sweep, instruction.target) && !is_tail_call(sweep, function, &instruction))
		add_target(sweep, function, instruction.target);
	if (instruction.is_conditional || function->conditional_left || flow == OP_ARM_MAY_JUMP)
		flow = OP_ARM_GOES_ON;
	function->conditional_left =
		function->conditional_left ? function->conditional_left - 1 : instruction.governed;
	if (flow != OP_ARM_GOES_ON)
		function->has_popped_link = function->has_taken_address = false;
	sweep->address += instruction.size;
	return flow;
}

/* The size of the padding or data at the sweep's address, or 0 if an instruction is there. */
static uint32_t filler_size(const struct sweep *sweep, const struct function *function)
{
	uint32_t word = word_at(sweep, sweep->address), half = word & 0xffff;
	bool is_aligned = sweep->address % 4 == 0;

	if (has_mark(sweep, sweep->address, DATA))
		return 2;
	if (has_mark(sweep, sweep->address, CALLED))
		return 0;
	/* An entry of a table of jumps: a short distance, or an address. */
	if (is_aligned && function->has_unknown_targets &&
	    (word + 0x10000 < 0x20000 || word - sweep->address + 0x8000 < 0x10000))
		return 4;
	if (word == 0x8000f3af ||
	    (is_aligned && (!word || word == 0xe320f000 || word == 0xe1a00000)))
		return 4;
	return sweep->is_thumb && (half == 0xbf00 || half == 0x46c0 || (!half && !is_aligned)) ? 2 :
												 0;
}

/* Skips padding and data, and returns whether there was any data. */
static bool pass_filler(struct sweep *sweep, const struct function *function)
{
	bool has_data = false;

	for (uint32_t size;
	     holds(sweep, sweep->address) && (size = filler_size(sweep, function));) {
		has_data |= has_mark(sweep, sweep->address, DATA);
		sweep->address += size;
	}
	return has_data;
}

/* A prologue may first make room for arguments, and compilers schedule other work before it. */
static bool leads_to_push(const struct sweep *sweep)
{
	uint32_t address = sweep->address;

	for (int i = 0; i <= MOST_INSTRUCTIONS_BEFORE_PUSH && !has_mark(sweep, address, DATA);
	     i++) {
		uint32_t word = word_at(sweep, address);
		struct op_arm_instruction instruction =
			op_arm_decode(word, address, sweep->is_thumb);

		if (op_arm_pushes_link(word, sweep->is_thumb))
			return true;
		if (instruction.flow != OP_ARM_GOES_ON)
			break;
		address += instruction.size;
	}
	return false;
}

/* `follows_call` says that control comes here unless the callee never returns. */
static bool starts_function(const struct sweep *sweep, const struct function *function,
			    bool follows_call)
{
	bool is_beyond = sweep->address > function->furthest_target;

	if (has_mark(sweep, sweep->address, CALLED))
		return true;
	if (leads_to_push(sweep))
		return is_beyond ||
		       (function->has_pushed_link && !has_mark(sweep, sweep->address, JUMPED_TO));
	return is_beyond && !follows_call && !function->has_unknown_targets;
}

/* Moves from the start of a function to that of the next. */
static void pass_function(struct sweep *sweep)
{
	struct function function = { 0 };

	while (holds(sweep, sweep->address)) {
		enum op_arm_flow flow = step(sweep, &function);

		if (flow == OP_ARM_GOES_ON && !has_mark(sweep, sweep->address, DATA))
			continue;

		bool has_data = pass_filler(sweep, &function);

		if (starts_function(sweep, &function, flow == OP_ARM_CALLS && !has_data))
			return;
	}
}

/* Most ARM instructions are unconditional, and few pairs of Thumb instructions look so. */
static bool starts_as_thumb(const struct sweep *sweep)
{
	unsigned int unconditional = 0;

	if (has_mark(sweep, sweep->address, CALLED))
		return has_mark(sweep, sweep->address, CALLED_AS_THUMB);
	if (sweep->address % 4 || word_at(sweep, sweep->address) >> 28 != 0xe)
		return true;
	for (uint32_t i = 0; i < WORDS_TO_JUDGE; i++)
		unconditional += word_at(sweep, sweep->address + 4 * i) >> 28 == 0xe;
	return sweep->is_thumb && 4 * unconditional < 3 * WORDS_TO_JUDGE;
}

static struct op_error *sweep_init(struct sweep *sweep, const unsigned char *bytes,
				   uint64_t address, uint64_t size)
{
	*sweep = (struct sweep){ .bytes = bytes,
				 .start = (uint32_t)address,
				 .size = (uint32_t)OP_MIN(size, INT32_MAX),
				 .address = (uint32_t)address };
	sweep->marks = calloc(sweep->size / 2 + 1, 1);
	return sweep->marks ? NULL : op_error_no_memory();
}

static void sweep_deinit(struct sweep *sweep)
{
	free(sweep->marks);
}

static struct op_error *sweep_all(struct sweep *sweep, op_arm_addresses *starts)
{
	sweep->is_thumb = false;
	for (sweep->address = sweep->start; holds(sweep, sweep->address); pass_function(sweep)) {
		sweep->is_thumb = starts_as_thumb(sweep);
		if (starts)
			OP_TRY(op_vector_push(starts, sweep->address));
	}
	return NULL;
}

struct op_error *op_arm_functions_find(const struct op_region *region, op_arm_addresses *starts)
{
	OP_SCOPED(sweep_deinit) struct sweep sweep = { 0 };

	OP_TRY(sweep_init(&sweep, region->bytes, region->place.address, region->place.size));
	OP_TRY(sweep_all(&sweep, NULL));
	/* Without the calls, the first sweep may have read code in the wrong instruction set. */
	for (uint32_t i = 0; i <= sweep.size / 2; i++)
		sweep.marks[i] &= CALLED;
	return sweep_all(&sweep, starts);
}

struct op_error *op_arm_function_size(struct op_cursor code, uint32_t address, uint64_t *size)
{
	OP_SCOPED(sweep_deinit) struct sweep sweep = { 0 };

	OP_TRY(sweep_init(&sweep, (const unsigned char *)code.bytes + code.offset, address & ~1U,
			  op_cursor_left(&code)));
	sweep.is_thumb = address & 1;
	pass_function(&sweep);
	*size = OP_MIN(sweep.address - sweep.start, sweep.size);
	return NULL;
}
