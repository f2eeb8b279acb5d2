// SPDX-License-Identifier: GPL-2.0-or-later
#include "libop/unwind/walk.h"

#include <string.h>

#include "libop/base/macros.h"

#define BIT(number) (UINT64_C(1) << (number))
/* A callee that starts further below the PC than this is not taken for the PC's function. */
#define LARGEST_BARE_LEAF 4096

struct frame {
	/* A return address is as it was stored, with its Thumb bit. */
	uint64_t pc;
	/* The last is the CFA, during a step. */
	uint64_t registers[OP_UNWIND_REGISTERS + 1];
	uint64_t known;
	bool interrupted;
	/* The stack pointer is only a lower bound. */
	bool sp_is_vague;
	const struct op_unwind_rule *rule;
};

struct walk {
	const struct op_unwind_snapshot *snapshot;
	const struct op_arch *machine;
	const struct op_unwind_code *code;
	struct op_unwind_stack *stack;
	uint64_t stack_start;
	uint64_t word_bits;
	/* Beyond so many frames it is hasty: it follows briefs, and so forgets most registers. */
	size_t careful_frames;
	struct frame frame;
	/* For the frame and its caller. */
	struct op_unwind_rule expanded[2];
};

static const struct op_unwind_rule bare_rule = { .kind = OP_RULE_FRAME_POINTER };

static inline bool read_stack(const struct walk *walk, uint64_t address, uint64_t *value)
{
	const char *bytes = walk->snapshot->stack;
	uint64_t offset = address - walk->stack_start;
	size_t size = walk->snapshot->stack_size;
	uint32_t half;

	if (offset >= size || size - offset < walk->machine->word)
		return false;
	if (walk->machine->word == sizeof(*value)) {
		memcpy(value, bytes + offset, sizeof(*value));
	} else {
		memcpy(&half, bytes + offset, sizeof(half));
		*value = half;
	}
	return true;
}

static inline uint64_t place_of(const struct walk *walk, struct op_unwind_value value)
{
	return (walk->frame.registers[value.base] + (uint64_t)value.offset) & walk->word_bits;
}

static inline bool evaluate(const struct walk *walk, struct op_unwind_value value, uint64_t *result)
{
	if (!(walk->frame.known & BIT(value.base)))
		return false;
	*result = place_of(walk, value);
	if (!value.loads)
		return true;
	if (!read_stack(walk, *result, result))
		return false;
	*result += (uint64_t)value.addend;
	return true;
}

/* A call may be its function's last instruction, so a return address may be in the next one. */
static uint64_t address_in_frame(const struct walk *walk, uint64_t pc, bool interrupted)
{
	return (pc & walk->snapshot->address_bits) - !interrupted;
}

static const struct op_unwind_rule *whole_rule_for(const struct walk *walk, uint64_t pc,
						   bool interrupted)
{
	const struct op_unwind_rule *rule =
		walk->code->rule_at(walk->code->context, address_in_frame(walk, pc, interrupted));

	return rule && !interrupted && (rule->flags & OP_RULE_AT_PC) ? &bare_rule : rule;
}

static inline bool is_hasty(const struct walk *walk)
{
	return walk->stack->depth >= walk->careful_frames;
}

static inline struct op_compact_row brief_for(const struct walk *walk, uint64_t pc,
					      bool interrupted)
{
	if (!is_hasty(walk) || !walk->code->compact_row_at)
		return (struct op_compact_row){ 0 };
	return walk->code->compact_row_at(walk->code->context,
					  address_in_frame(walk, pc, interrupted));
}

static const struct op_unwind_rule *expand(struct walk *walk, struct op_compact_row brief)
{
	struct op_unwind_rule *spare = &walk->expanded[walk->frame.rule == walk->expanded];

	op_compact_expand(walk->machine, brief, spare);
	return spare;
}

static const struct op_unwind_rule *rule_for(struct walk *walk, uint64_t pc, bool interrupted)
{
	struct op_compact_row brief = brief_for(walk, pc, interrupted);

	return brief.reach ? expand(walk, brief) : whole_rule_for(walk, pc, interrupted);
}

static bool follows_call(const struct walk *walk, uint64_t pc, uint64_t *callee)
{
	uint64_t end = pc & walk->snapshot->address_bits;
	uint8_t code[OP_CALL_BYTES];

	return walk->code->read(walk->code->context, end - sizeof(code), code, sizeof(code)) &&
	       walk->machine->ends_in_call(code, end, callee);
}

/* The kernel, and makecontext(), make up return addresses that follow no call. */
static bool is_planted(const struct op_unwind_rule *rule)
{
	return rule->kind == OP_RULE_ROOT || (rule->flags & OP_RULE_SIGNAL);
}

/* Where the frame's record of frame pointer and return address is, counted from the CFA. */
static bool find_record(const struct walk *walk, const struct op_unwind_rule *rule, int32_t *offset)
{
	const struct op_unwind_value *link = &rule->return_address;

	if (rule->kind != OP_RULE_STEP || link->base != OP_UNWIND_CFA || !link->loads ||
	    link->offset < INT32_MIN + walk->machine->word)
		return false;
	*offset = link->offset - walk->machine->word;
	for (size_t i = 0; i < rule->saved_count; i++) {
		const struct op_unwind_saved *saved = &rule->saved[i];

		if (saved->number == walk->machine->fp)
			return saved->value.base == OP_UNWIND_CFA && saved->value.offset == *offset;
	}
	return false;
}

static bool find_cfa(const struct walk *walk, uint64_t *cfa)
{
	const struct frame *frame = &walk->frame;
	uint8_t fp = walk->machine->fp;
	int32_t record;

	if (!frame->sp_is_vague || frame->rule->cfa.base != walk->machine->sp)
		return evaluate(walk, frame->rule->cfa, cfa);
	if (!find_record(walk, frame->rule, &record) || !(frame->known & BIT(fp)))
		return false;
	*cfa = frame->registers[fp] - (uint64_t)record;
	return true;
}

static void restore_registers(struct walk *walk)
{
	struct frame *frame = &walk->frame;
	const struct op_unwind_rule *rule = frame->rule;
	uint64_t known = frame->known & (rule->flags & OP_RULE_BRIEF ? BIT(walk->machine->fp) :
								       walk->machine->preserved);
	uint64_t values[OP_UNWIND_MOST_SAVED];

	for (size_t i = 0; i < rule->saved_count; i++) {
		const struct op_unwind_saved *saved = &rule->saved[i];

		values[i] = frame->registers[saved->number];
		/* In an epilogue, tables go on naming the slots that have been popped. */
		if (frame->interrupted && saved->value.loads &&
		    place_of(walk, saved->value) < frame->registers[walk->machine->sp])
			continue;
		if (evaluate(walk, saved->value, &values[i]))
			known |= BIT(saved->number);
		else
			known &= ~BIT(saved->number);
	}
	for (size_t i = 0; i < rule->saved_count; i++)
		frame->registers[rule->saved[i].number] = values[i];
	if (!(rule->flags & OP_RULE_SIGNAL))
		known &= walk->machine->preserved;
	frame->known = known | BIT(walk->machine->sp);
}

static bool step_by_rule(struct walk *walk)
{
	struct frame *frame = &walk->frame;
	const struct op_unwind_rule *rule = frame->rule;
	bool by_signal = rule->flags & OP_RULE_SIGNAL;
	uint64_t sp = frame->registers[walk->machine->sp];
	uint64_t cfa, pc, callee;

	/* Only a handler's stack can be another one, and only a leaf can do without any. */
	if (!find_cfa(walk, &cfa) || (!by_signal && cfa < sp + !frame->interrupted))
		return false;
	frame->registers[OP_UNWIND_CFA] = cfa;
	frame->known |= BIT(OP_UNWIND_CFA);
	if (!evaluate(walk, rule->return_address, &pc))
		return false;

	const struct op_unwind_rule *next = rule_for(walk, pc, by_signal);

	if (!next || ((rule->flags & OP_RULE_INFERRED) && !by_signal && !is_planted(next) &&
		      !follows_call(walk, pc, &callee)))
		return false;
	restore_registers(walk);
	frame->registers[walk->machine->sp] = cfa;
	frame->pc = pc;
	frame->rule = next;
	frame->interrupted = by_signal;
	frame->sp_is_vague = false;
	return true;
}

static bool read_for_walker(void *context, __u64 address, unsigned int size, __u64 *value)
{
	const struct walk *walk = context;
	uint8_t code[sizeof(uint32_t)];
	uint64_t word;

	if (size == walk->machine->word && read_stack(walk, address, &word)) {
		*value = word;
		return true;
	}
	if (size > sizeof(code) || !walk->code->read(walk->code->context, address, code, size))
		return false;
	*value = op_instruction_at(code, size);
	return true;
}

static bool is_bare(const struct op_unwind_rule *rule)
{
	return rule->kind == OP_RULE_FRAME_POINTER ||
	       (rule->flags & (OP_RULE_STUB | OP_RULE_INFERRED | OP_RULE_CHAINED));
}

/*
 * Code without tables may keep no frame pointer either. The register then holds junk, or the frame
 * of some function further out, which shows in that the call went to code that has tables.
 */
static bool can_call_bare_code(const struct walk *walk, uint64_t pc,
			       const struct op_unwind_rule *rule)
{
	uint64_t callee;

	if (rule->kind == OP_RULE_FRAME_POINTER || (rule->flags & OP_RULE_CHAINED) ||
	    is_planted(rule))
		return true;
	if (!follows_call(walk, pc, &callee))
		return false;

	struct op_compact_row brief = brief_for(walk, callee, true);

	if (brief.reach)
		return false;

	const struct op_unwind_rule *entry = callee ? whole_rule_for(walk, callee, true) : NULL;

	return !entry || is_bare(entry);
}

static void enter_caller(struct walk *walk, uint64_t pc, uint64_t sp,
			 const struct op_unwind_rule *rule)
{
	struct frame *frame = &walk->frame;

	frame->pc = pc;
	frame->registers[walk->machine->sp] = sp;
	frame->known = BIT(walk->machine->sp) | BIT(walk->machine->fp);
	frame->interrupted = false;
	frame->sp_is_vague = !walk->machine->frame_gives_sp;
	frame->rule = rule;
}

static bool step_by_frame_pointer(struct walk *walk)
{
	const struct op_arch *machine = walk->machine;
	struct frame *frame = &walk->frame;
	struct op_frame_walk walker = {
		.machine = machine->walker,
		.registers = { .pc = frame->pc,
			       .sp = frame->registers[machine->sp],
			       .fp = frame->registers[machine->fp] },
		.interrupted = frame->interrupted,
		.frames_left = 1,
		/* The walker needs the Thumb bit. */
		.signature_bits = ~(walk->snapshot->address_bits | 1),
		.read = read_for_walker,
		.context = walk,
	};

	if (frame->interrupted && machine->link != OP_NO_REGISTER)
		walker.registers.lr = frame->registers[machine->link];
	if ((frame->rule->flags & OP_RULE_FRAMELESS) || !(frame->known & BIT(machine->fp)) ||
	    op_frame_walk_next(&walker) != OP_FRAME_CALLER)
		return false;

	const struct op_unwind_rule *next = rule_for(walk, walker.registers.pc, false);

	if (!next || !can_call_bare_code(walk, walker.registers.pc, next))
		return false;
	frame->registers[machine->fp] = walker.registers.fp;
	enter_caller(walk, walker.registers.pc, walker.registers.sp, next);
	return true;
}

/* Assembly that has pushed nothing has on top the return address of a call to just before it. */
static bool step_out_of_bare_leaf(struct walk *walk)
{
	const struct op_arch *machine = walk->machine;
	uint64_t sp = walk->frame.registers[machine->sp];
	uint64_t pc, callee;

	if (!walk->frame.interrupted || machine->link != OP_NO_REGISTER ||
	    !read_stack(walk, sp, &pc))
		return false;

	const struct op_unwind_rule *next = rule_for(walk, pc, false);

	if (!next || !follows_call(walk, pc, &callee) ||
	    walk->frame.pc - callee > LARGEST_BARE_LEAF || !can_call_bare_code(walk, pc, next))
		return false;
	enter_caller(walk, pc, sp + machine->word, next);
	return true;
}

static bool is_root(const struct walk *walk)
{
	const struct frame *frame = &walk->frame;
	uint8_t fp = walk->machine->fp;

	if (frame->rule->flags & OP_RULE_CLONE)
		return frame->interrupted && (frame->known & BIT(0)) && !frame->registers[0];
	if (frame->rule->flags & OP_RULE_CHAINED)
		return !frame->interrupted && (frame->known & BIT(fp)) && !frame->registers[fp];
	return frame->rule->kind == OP_RULE_ROOT;
}

static bool add_frame(struct walk *walk)
{
	const struct frame *frame = &walk->frame;
	struct op_unwind_stack *stack = walk->stack;
	/* A handler returns to the trampoline's first instruction. */
	bool is_exact = frame->interrupted || (frame->rule->flags & OP_RULE_SIGNAL);

	if (stack->depth == stack->capacity)
		return false;
	stack->addresses[stack->depth++] = address_in_frame(walk, frame->pc, is_exact);
	stack->complete = is_root(walk);
	return !stack->complete;
}

/* Whether the frame pointer is this frame's own, and leads to its return address. */
static bool keeps_frame_pointer(const struct walk *walk)
{
	const struct op_unwind_rule *rule = walk->frame.rule;
	int32_t record;

	if (rule->kind == OP_RULE_FRAME_POINTER)
		return !walk->frame.interrupted && !(rule->flags & OP_RULE_FRAMELESS);
	if (!find_record(walk, rule, &record))
		return false;
	if (rule->cfa.base == walk->machine->fp)
		return !rule->cfa.loads && (int64_t)rule->cfa.offset + record == 0;
	/* On AArch64 a record is made to be pointed at, though tables count from the SP. */
	return !walk->machine->frame_gives_sp && !walk->frame.interrupted;
}

/* Retraces the kernel's walk through the copy, to see whether it came by the present frame. */
static bool find_in_chain(const struct walk *walk, size_t *index)
{
	const struct op_arch *machine = walk->machine;
	uint64_t fp = walk->snapshot->registers[machine->fp];
	uint64_t pc;

	if (!machine->chain_continues_copy || !(walk->frame.known & BIT(machine->fp)))
		return false;
	for (*index = 0; *index < walk->snapshot->chain_length; ++*index) {
		bool is_copied = read_stack(walk, fp + machine->word, &pc);

		if (fp == walk->frame.registers[machine->fp])
			return !is_copied;
		if (!is_copied ||
		    ((pc ^ walk->snapshot->chain[*index]) & walk->snapshot->address_bits) ||
		    !read_stack(walk, fp, &fp))
			break;
	}
	return false;
}

static void follow_chain(struct walk *walk)
{
	size_t index;

	if (!find_in_chain(walk, &index))
		return;
	for (; index < walk->snapshot->chain_length && keeps_frame_pointer(walk); index++) {
		uint64_t pc = walk->snapshot->chain[index];
		const struct op_unwind_rule *next = rule_for(walk, pc, false);

		if (!next || (walk->frame.rule->kind == OP_RULE_FRAME_POINTER &&
			      !can_call_bare_code(walk, pc, next)))
			return;
		enter_caller(walk, pc, 0, next);
		walk->frame.known = 0;
		if (!add_frame(walk))
			return;
	}
}

static bool step(struct walk *walk)
{
	if (walk->frame.rule->kind == OP_RULE_FRAME_POINTER)
		return step_by_frame_pointer(walk) || step_out_of_bare_leaf(walk);
	return walk->frame.rule->kind == OP_RULE_STEP && step_by_rule(walk);
}

/*
 * Nearly all frames have a brief. This does for a run of them what add_frame() and step() would. It
 * leaves to those the first frame that it is unsure of.
 */
static void run_through_briefs(struct walk *walk)
{
	const struct op_arch machine = *walk->machine;
	struct op_unwind_stack *stack = walk->stack;
	struct frame *frame = &walk->frame;
	struct op_compact_row brief = op_compact_of_rule(&machine, frame->rule);
	const struct op_unwind_rule *whole = NULL;
	uint64_t pc = frame->pc, sp = frame->registers[machine.sp],
		 fp = frame->registers[machine.fp];
	size_t depth = stack->depth;

	if (frame->interrupted || frame->sp_is_vague || !(frame->known & BIT(machine.fp)))
		return;
	while (depth < stack->capacity && brief.link_slot) {
		uint64_t cfa = op_compact_cfa(brief, machine.word, sp, fp);
		uint64_t caller, callers_fp = fp;

		if (cfa <= sp ||
		    !read_stack(walk, op_compact_link_place(brief, machine.word, cfa), &caller) ||
		    (brief.fp_gap &&
		     !read_stack(walk, op_compact_fp_place(brief, machine.word, cfa), &callers_fp)))
			break;

		struct op_compact_row next = brief_for(walk, caller, false);
		const struct op_unwind_rule *rule =
			next.reach ? NULL : whole_rule_for(walk, caller, false);

		if (!next.reach && !rule)
			break;
		stack->addresses[depth++] = (pc & walk->snapshot->address_bits) - 1;
		pc = caller;
		sp = cfa;
		fp = callers_fp;
		whole = rule;
		brief = rule ? op_compact_of_rule(&machine, rule) : next;
	}
	if (depth == stack->depth)
		return;
	stack->depth = depth;
	frame->registers[machine.fp] = fp;
	enter_caller(walk, pc, sp, whole ? whole : expand(walk, brief));
	frame->sp_is_vague = false;
}

static bool lacks_register(const struct frame *frame)
{
	const struct op_unwind_rule *rule = frame->rule;

	return rule->kind == OP_RULE_STEP &&
	       (~frame->known & ~BIT(OP_UNWIND_CFA) &
		(BIT(rule->cfa.base) | BIT(rule->return_address.base)));
}

/* False if it has been too hasty, and forgotten a register that it then needed. */
static bool walk_from_top(struct walk *walk, size_t careful_frames)
{
	const struct op_unwind_snapshot *snapshot = walk->snapshot;
	struct frame *frame = &walk->frame;

	memcpy(frame->registers, snapshot->registers, sizeof(snapshot->registers));
	frame->pc = snapshot->pc;
	frame->known = walk->machine->general & ~snapshot->unknown;
	frame->interrupted = true;
	frame->sp_is_vague = false;
	frame->rule = NULL;
	walk->careful_frames = careful_frames;
	walk->stack->depth = 0;
	walk->stack->complete = false;
	frame->rule = rule_for(walk, snapshot->pc, true);
	if (!frame->rule) {
		walk->stack->addresses[walk->stack->depth++] = snapshot->pc;
		return true;
	}
	while (add_frame(walk)) {
		if (!step(walk)) {
			if (walk->stack->depth - 1 > careful_frames && lacks_register(frame))
				return false;
			follow_chain(walk);
			break;
		}
		if (is_hasty(walk))
			run_through_briefs(walk);
	}
	return true;
}

void op_unwind(const struct op_unwind_snapshot *snapshot, const struct op_unwind_code *code,
	       struct op_unwind_stack *stack)
{
	struct walk walk;

	walk.snapshot = snapshot;
	walk.machine = snapshot->arch;
	walk.code = code;
	walk.stack = stack;
	walk.stack_start = snapshot->registers[walk.machine->sp];
	walk.word_bits = walk.machine->word == sizeof(uint64_t) ? UINT64_MAX : UINT32_MAX;
	if (!walk_from_top(&walk, 0) && !walk_from_top(&walk, stack->depth - 1))
		walk_from_top(&walk, SIZE_MAX);
}
