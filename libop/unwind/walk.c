// SPDX-License-Identifier: GPL-2.0-or-later
#include "libop/unwind/walk.h"

#include <string.h>

#define BIT(number) (UINT64_C(1) << (number))
/* A callee that starts further below the PC than this is not taken for the PC's function. */
#define LARGEST_BARE_LEAF 4096
#define CACHE_LINE 64
/* The frames that are new since the last sample mostly lie within this many bytes of the top. */
#define CHANGING_BYTES 3072

struct frame {
	/* A return address is as it was stored, with its Thumb bit. */
	uint64_t pc;
	/* The extra one at the end holds the CFA during a step. */
	uint64_t registers[OP_UNWIND_REGISTERS + 1];
	uint64_t known;
	bool interrupted;
	/* The stack pointer is only a lower bound. */
	bool sp_is_vague;
	const struct op_unwind_rule *rule;
};

struct walk {
	const struct op_unwind_snapshot *snapshot;
	const struct op_arch *arch;
	const struct op_unwind_code *code;
	struct op_unwind_stack *stack;
	/* The copy's first piece. */
	uint64_t stack_start;
	size_t first_size;
	/* The bytes below the stack pointer that were copied. */
	uint64_t red_zone;
	uint64_t word_bits;
	/*
	 * This many innermost frames take the slow path. The others use compact rows, which restore
	 * only the stack and frame pointers.
	 */
	size_t slow_frames;
	struct frame frame;
	/* Compact rows in the form of rules: one for the frame and one for its caller. */
	struct op_unwind_rule expanded[2];
};

static const struct op_unwind_rule bare_rule = { .kind = OP_RULE_FRAME_POINTER };

/* Gives the offset in the copy of a word that one of the later pieces holds. */
static bool find_in_pieces(const struct walk *walk, uint64_t address, uint64_t *offset)
{
	size_t before = 0;

	for (size_t i = 0; i < walk->snapshot->piece_count; i++) {
		struct op_stack_piece piece = walk->snapshot->pieces[i];

		*offset = before + (address - piece.address);
		if (address - piece.address < piece.size)
			return piece.size - (address - piece.address) >= walk->arch->word;
		before += piece.size;
	}
	return false;
}

static inline bool read_stack(const struct walk *walk, uint64_t address, uint64_t *value)
{
	const char *bytes = walk->snapshot->stack;
	uint64_t offset = address - walk->stack_start;
	size_t size = walk->first_size;
	uint32_t half;

	if ((offset >= size || size - offset < walk->arch->word) &&
	    !find_in_pieces(walk, address, &offset))
		return false;
	if (walk->arch->word == sizeof(*value)) {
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

static const struct op_unwind_rule *full_rule_for(const struct walk *walk, uint64_t pc,
						  bool interrupted)
{
	const struct op_unwind_rule *rule =
		walk->code->rule_at(walk->code->context, address_in_frame(walk, pc, interrupted));

	return rule && !interrupted && (rule->flags & OP_RULE_AT_PC) ? &bare_rule : rule;
}

static inline struct op_compact_row compact_row_for(const struct walk *walk, uint64_t pc,
						    bool interrupted)
{
	if (walk->stack->depth < walk->slow_frames || !walk->code->compact_row_at)
		return (struct op_compact_row){ 0 };
	return walk->code->compact_row_at(walk->code->context,
					  address_in_frame(walk, pc, interrupted));
}

static const struct op_unwind_rule *expand(struct walk *walk, struct op_compact_row row)
{
	struct op_unwind_rule *spare = &walk->expanded[walk->frame.rule == walk->expanded];

	op_compact_expand(walk->arch, row, spare);
	return spare;
}

static const struct op_unwind_rule *rule_for(struct walk *walk, uint64_t pc, bool interrupted)
{
	struct op_compact_row row = compact_row_for(walk, pc, interrupted);

	return row.cfa_offset ? expand(walk, row) : full_rule_for(walk, pc, interrupted);
}

static bool follows_call(const struct walk *walk, uint64_t pc, uint64_t *callee)
{
	uint64_t end = pc & walk->snapshot->address_bits;
	uint8_t code[OP_CALL_BYTES];

	return walk->code->read(walk->code->context, end - sizeof(code), code, sizeof(code)) &&
	       walk->arch->ends_in_call(code, end, callee);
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
	    link->offset < INT32_MIN + walk->arch->word)
		return false;
	*offset = link->offset - walk->arch->word;
	for (size_t i = 0; i < rule->saved_count; i++) {
		const struct op_unwind_saved *saved = &rule->saved[i];

		if (saved->number == walk->arch->fp)
			return saved->value.base == OP_UNWIND_CFA && saved->value.offset == *offset;
	}
	return false;
}

static bool find_cfa(const struct walk *walk, uint64_t *cfa)
{
	const struct frame *frame = &walk->frame;
	uint8_t fp = walk->arch->fp;
	int32_t record;

	if (!frame->sp_is_vague || frame->rule->cfa.base != walk->arch->sp)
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
	uint64_t known = frame->known & (rule->flags & OP_RULE_COMPACT ? BIT(walk->arch->fp) :
									 walk->arch->preserved);
	uint64_t values[OP_UNWIND_MOST_SAVED];

	for (size_t i = 0; i < rule->saved_count; i++) {
		const struct op_unwind_saved *saved = &rule->saved[i];

		values[i] = frame->registers[saved->number];
		/*
		 * In an epilogue, tables go on naming the slots that have been popped. A red zone
		 * keeps those intact, and where it was copied, a leaf's own slots are there too.
		 */
		if (frame->interrupted && saved->value.loads &&
		    place_of(walk, saved->value) <
			    frame->registers[walk->arch->sp] - walk->red_zone)
			continue;
		if (evaluate(walk, saved->value, &values[i]))
			known |= BIT(saved->number);
		else
			known &= ~BIT(saved->number);
	}
	for (size_t i = 0; i < rule->saved_count; i++)
		frame->registers[rule->saved[i].number] = values[i];
	if (!(rule->flags & OP_RULE_SIGNAL))
		known &= walk->arch->preserved;
	frame->known = known | BIT(walk->arch->sp);
}

static bool step_by_rule(struct walk *walk)
{
	struct frame *frame = &walk->frame;
	const struct op_unwind_rule *rule = frame->rule;
	bool by_signal = rule->flags & OP_RULE_SIGNAL;
	uint64_t sp = frame->registers[walk->arch->sp];
	uint64_t cfa, pc, callee;

	/*
	 * The stack must grow towards the caller, except that a signal handler may have a stack of
	 * its own, and an interrupted leaf may use none.
	 */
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
	frame->registers[walk->arch->sp] = cfa;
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

	if (size == walk->arch->word && read_stack(walk, address, &word)) {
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
 * Whether the return address `pc`, found by a frame pointer, can be that of "bare" code, which has
 * no unwind table. Such code may keep no frame pointer either. The register then holds junk, or the
 * frame of a function further out, which shows in that the call went to code with a table.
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

	struct op_compact_row row = compact_row_for(walk, callee, true);

	if (row.cfa_offset)
		return false;

	const struct op_unwind_rule *entry = callee ? full_rule_for(walk, callee, true) : NULL;

	return !entry || is_bare(entry);
}

static void enter_caller(struct walk *walk, uint64_t pc, uint64_t sp,
			 const struct op_unwind_rule *rule)
{
	struct frame *frame = &walk->frame;

	frame->pc = pc;
	frame->registers[walk->arch->sp] = sp;
	frame->known = BIT(walk->arch->sp) | BIT(walk->arch->fp);
	frame->interrupted = false;
	frame->sp_is_vague = !walk->arch->frame_gives_sp;
	frame->rule = rule;
}

static bool step_by_frame_pointer(struct walk *walk)
{
	const struct op_arch *arch = walk->arch;
	struct frame *frame = &walk->frame;
	struct op_frame_walk walker = {
		.machine = arch->walker,
		.registers = { .pc = frame->pc,
			       .sp = frame->registers[arch->sp],
			       .fp = frame->registers[arch->fp] },
		.interrupted = frame->interrupted,
		.frames_left = 1,
		/* The walker needs the Thumb bit. */
		.signature_bits = ~(walk->snapshot->address_bits | 1),
		.read = read_for_walker,
		.context = walk,
	};

	if (frame->interrupted && arch->link != OP_NO_REGISTER)
		walker.registers.lr = frame->registers[arch->link];
	if ((frame->rule->flags & OP_RULE_FRAMELESS) || !(frame->known & BIT(arch->fp)) ||
	    op_frame_walk_next(&walker) != OP_FRAME_CALLER)
		return false;

	const struct op_unwind_rule *next = rule_for(walk, walker.registers.pc, false);

	if (!next || !can_call_bare_code(walk, walker.registers.pc, next))
		return false;
	frame->registers[arch->fp] = walker.registers.fp;
	enter_caller(walk, walker.registers.pc, walker.registers.sp, next);
	return true;
}

/*
 * Steps out of assembly that has pushed nothing. The top of the stack is then the return address of
 * a call to just before the PC.
 */
static bool step_out_of_bare_leaf(struct walk *walk)
{
	const struct op_arch *arch = walk->arch;
	uint64_t sp = walk->frame.registers[arch->sp];
	uint64_t pc, callee;

	if (!walk->frame.interrupted || arch->link != OP_NO_REGISTER || !read_stack(walk, sp, &pc))
		return false;

	const struct op_unwind_rule *next = rule_for(walk, pc, false);

	if (!next || !follows_call(walk, pc, &callee) ||
	    walk->frame.pc - callee > LARGEST_BARE_LEAF || !can_call_bare_code(walk, pc, next))
		return false;
	enter_caller(walk, pc, sp + arch->word, next);
	return true;
}

static bool is_root(const struct walk *walk)
{
	const struct frame *frame = &walk->frame;
	uint8_t fp = walk->arch->fp, result = walk->arch->idioms.system_call_result;

	if (frame->rule->flags & OP_RULE_CLONE)
		return frame->interrupted && (frame->known & BIT(result)) &&
		       !frame->registers[result];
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
	if (stack->hints && stack->depth < OP_UNWIND_HINTS)
		stack->hints[stack->depth] = frame->registers[walk->arch->sp];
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
	if (rule->cfa.base == walk->arch->fp)
		return !rule->cfa.loads &&
		       (int64_t)rule->cfa.offset + record == walk->arch->record_offset;
	/* AArch64's frame pointer points at the record even when the table counts from the SP. */
	return !walk->arch->frame_gives_sp && !walk->frame.interrupted;
}

/*
 * Repeats the kernel's frame-pointer walk through the copy, to find the current frame in the
 * kernel's chain. Succeeds only if the frame's record lies beyond the copy.
 */
static bool find_in_chain(const struct walk *walk, size_t *index)
{
	const struct op_arch *arch = walk->arch;
	uint64_t fp = walk->snapshot->registers[arch->fp];
	uint64_t pc;

	if (!arch->chain_continues_copy || !(walk->frame.known & BIT(arch->fp)))
		return false;
	for (*index = 0; *index < walk->snapshot->chain_length; ++*index) {
		uint64_t record = fp + (uint64_t)arch->record_offset;
		bool is_copied = read_stack(walk, record + arch->word, &pc);
		bool is_from_record = *index || !arch->chain_starts_with_link;

		if (fp == walk->frame.registers[arch->fp])
			return !is_copied && is_from_record;
		if (!is_copied ||
		    (is_from_record &&
		     ((pc ^ walk->snapshot->chain[*index]) & walk->snapshot->address_bits)) ||
		    !read_stack(walk, record, &fp))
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

static bool lacks_register(const struct frame *frame)
{
	const struct op_unwind_rule *rule = frame->rule;

	return rule->kind == OP_RULE_STEP &&
	       (~frame->known & ~BIT(OP_UNWIND_CFA) &
		(BIT(rule->cfa.base) | BIT(rule->return_address.base)));
}

/* False if a compact row has dropped a register that a later frame's rule needs. */
static bool walk_from_top(struct walk *walk, size_t slow_frames)
{
	const struct op_unwind_snapshot *snapshot = walk->snapshot;
	struct frame *frame = &walk->frame;

	memcpy(frame->registers, snapshot->registers, sizeof(snapshot->registers));
	frame->pc = snapshot->pc;
	frame->known = walk->arch->general & ~snapshot->unknown;
	frame->interrupted = true;
	frame->sp_is_vague = false;
	frame->rule = NULL;
	walk->slow_frames = slow_frames;
	walk->stack->depth = 0;
	walk->stack->complete = false;
	frame->rule = rule_for(walk, snapshot->pc, true);
	if (!frame->rule) {
		walk->stack->addresses[walk->stack->depth++] = snapshot->pc;
		return true;
	}
	while (add_frame(walk)) {
		if (!step(walk)) {
			if (walk->stack->depth - 1 > slow_frames && lacks_register(frame))
				return false;
			follow_chain(walk);
			break;
		}
	}
	return true;
}

/*
 * The copy is seldom in the cache, and each frame's place depends on the frame before, so the
 * misses would come one at a time. This asks for the top, and for the likely return addresses.
 * Unless it is inlined, gcc takes it for a function without effect and drops the call.
 */
__attribute__((always_inline)) static inline void prefetch_stack(const struct walk *walk)
{
	const char *bytes = walk->snapshot->stack;
	size_t size = walk->first_size;

	for (size_t offset = 0; offset < OP_MIN(size, CHANGING_BYTES); offset += CACHE_LINE)
		__builtin_prefetch(bytes + offset);
	for (size_t i = 0; i < OP_UNWIND_HINTS; i++) {
		uint64_t offset = walk->stack->hints[i] - walk->arch->word - walk->stack_start;

		if (offset < size)
			__builtin_prefetch(bytes + offset);
	}
}

void op_unwind(const struct op_unwind_snapshot *snapshot, const struct op_unwind_code *code,
	       struct op_unwind_stack *stack)
{
	struct walk walk;

	walk.snapshot = snapshot;
	walk.arch = snapshot->arch;
	walk.code = code;
	walk.stack = stack;
	walk.stack_start = snapshot->registers[walk.arch->sp];
	walk.first_size = snapshot->stack_size;
	walk.red_zone = 0;
	if (snapshot->piece_count) {
		walk.red_zone =
			walk.stack_start - OP_MIN(walk.stack_start, snapshot->pieces->address);
		/* Fewer than eight bytes are only there to align the copy. */
		walk.red_zone &= ~(uint64_t)(sizeof(uint64_t) - 1);
		walk.stack_start = snapshot->pieces->address;
		walk.first_size = snapshot->pieces->size;
	}
	walk.word_bits = walk.arch->word == sizeof(uint64_t) ? UINT64_MAX : UINT32_MAX;
	if (stack->hints)
		prefetch_stack(&walk);
	/* Retry with the slow path up to the frame that lacked a register, and then throughout. */
	if (!walk_from_top(&walk, 0) && !walk_from_top(&walk, stack->depth - 1))
		walk_from_top(&walk, SIZE_MAX);
}
