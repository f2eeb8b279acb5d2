// SPDX-License-Identifier: GPL-2.0-or-later
#include "daemon/source/perf/stacks.h"

#include <elf.h>

#include "daemon/source/perf/counters.h"

#define MOST_REGISTERS 33
#define NONE OP_NO_REGISTER
/* How many records, and how much of each one's stack, to look through for missing rules. */
#define LOOK_AHEAD 128
#define LOOK_AHEAD_BYTES 512

/* The DWARF number of each register in a sample, in the kernel's order. */
struct register_layout {
	unsigned int elf_machine;
	uint8_t numbers[MOST_REGISTERS];
};

/* clang-format off */
#if defined(__x86_64__) || defined(__i386__)
/* ax, bx, cx, dx, si, di, bp, sp and ip; then r8 to r15. */
#define REGISTER_MASK (sizeof(long) == 8 ? 0xff01ff : 0x1ff)
static const struct register_layout narrow = { EM_386,
	{ 0, 3, 1, 2, 6, 7, 5, 4, 8, NONE, NONE, NONE, NONE, NONE, NONE, NONE, NONE } };
static const struct register_layout wide = { EM_X86_64,
	{ 0, 3, 2, 1, 4, 5, 6, 7, 16, 8, 9, 10, 11, 12, 13, 14, 15 } };
#else
#if defined(__aarch64__) || defined(__arm__)
#define REGISTER_MASK (sizeof(long) == 8 ? UINT64_C(0x1ffffffff) : 0xffff)
#else
#define REGISTER_MASK 0
#endif
/* A 64-bit kernel gives a 32-bit program's PC last. */
static const struct register_layout narrow = { EM_ARM,
	{ 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, NONE, NONE, NONE, NONE, NONE, NONE,
	  NONE, NONE, NONE, NONE, NONE, NONE, NONE, NONE, NONE, NONE, 15 } };
static const struct register_layout wide = { EM_AARCH64,
	{ 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23, 24,
	  25, 26, 27, 28, 29, 30, 31, 32 } };
#endif
/* clang-format on */

#ifdef __powerpc__
#define CHAIN_HAS_LINK_REGISTER true
#else
#define CHAIN_HAS_LINK_REGISTER false
#endif

void perf_stacks_deinit(struct perf_stacks *stacks)
{
	rule_cache_destroy(op_steal(stacks->rules));
	kernel_functions_deinit(&stacks->kernel);
}

uint64_t perf_stacks_register_mask(void)
{
	return REGISTER_MASK;
}

void perf_stacks_request_copy(struct perf_event_attr *attr, uint32_t size)
{
	attr->sample_type |= PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER;
	attr->sample_regs_user = REGISTER_MASK;
	attr->sample_stack_user = size;
}

static size_t registers_offset(const struct op_table *counters, const struct perf_ring *ring)
{
	uint64_t id = perf_ring_word(ring, sizeof(struct perf_event_header));
	const struct perf_counter *counter = op_table_find(counters, &id);
	size_t chain = PERF_COMMON_SIZE + (counter && counter->gives_period ? sizeof(uint64_t) : 0);

	return chain + sizeof(uint64_t) * (1 + (size_t)perf_ring_word(ring, chain));
}

struct perf_copy perf_stacks_find_copy(const struct op_table *counters,
				       const struct perf_ring *ring,
				       struct perf_event_header header)
{
	const size_t word = sizeof(uint64_t);
	size_t offset = header.type == PERF_RECORD_SAMPLE ? registers_offset(counters, ring) : 0;

	if (offset < PERF_COMMON_SIZE || offset >= header.size ||
	    perf_ring_word(ring, offset) == PERF_SAMPLE_REGS_ABI_NONE)
		return (struct perf_copy){ 0 };
	offset += word * (1 + (size_t)__builtin_popcountll(REGISTER_MASK));

	uint64_t room = perf_ring_word(ring, offset);

	if (room > header.size || offset + room + 2 * word > header.size)
		return (struct perf_copy){ 0 };

	uint64_t used = perf_ring_word(ring, offset + word + (size_t)room);

	return (struct perf_copy){ offset, (size_t)room, (size_t)OP_MIN(used, room) / word * word };
}

/*
 * The call chain has a part for each side, behind a marker. A part starts with where that side was
 * interrupted, and goes on with return addresses. On POWER, a side has another part behind each
 * interrupt or signal frame.
 */
struct chain {
	/* All before the user's first marker, and all behind it. */
	const op_unaligned_u64 *kernel, *user;
	size_t kernel_count, user_count;
	/* The kernel did not stop for want of room. */
	bool is_whole;
};

static struct chain take_chain(struct perf_stacks *stacks, struct op_cursor *fields,
			       const struct address_space *space)
{
	uint64_t claimed = op_cursor_u64(fields);
	size_t count = (size_t)OP_MIN(claimed, op_cursor_left(fields) / sizeof(uint64_t));
	struct chain chain = { .kernel = op_cursor_take(fields, count * sizeof(uint64_t)),
			       .is_whole = count <= stacks->chain_limit };

	if (!chain.kernel)
		return chain;
	if (CHAIN_HAS_LINK_REGISTER) {
		count = power_chain_mend(
			(struct power_code){ &stacks->kernel, space, &stacks->code }, chain.kernel,
			count, stacks->mended_chain);
		chain.kernel = stacks->mended_chain;
	}
	while (chain.kernel_count < count && chain.kernel[chain.kernel_count] != PERF_CONTEXT_USER)
		chain.kernel_count++;
	if (chain.kernel_count < count) {
		chain.user = chain.kernel + chain.kernel_count + 1;
		chain.user_count = count - chain.kernel_count - 1;
	}
	return chain;
}

/* A precise sample has the address of the event, but the chain of the interrupt that followed. */
static bool kernel_chain_fits(struct perf_stacks *stacks, struct chain chain, uint64_t address)
{
	if (chain.kernel_count < 2 || chain.kernel[0] != PERF_CONTEXT_KERNEL)
		return false;
	return chain.kernel[1] == address ||
	       kernel_functions_relate(&stacks->kernel, address, chain.kernel[1]) ==
		       KERNEL_SAME_FUNCTION;
}

static void add_kernel_frames(const struct perf_stacks *stacks, struct chain chain,
			      struct raw_frame *frames, size_t *depth)
{
	struct raw_frame frame = frames[0];
	bool starts_part = true, is_first = true;

	for (size_t i = 0; i < chain.kernel_count; i++) {
		uint64_t entry = chain.kernel[i];

		if (entry >= PERF_CONTEXT_MAX) {
			frame.where = entry == PERF_CONTEXT_KERNEL ? IN_KERNEL :
				      entry == PERF_CONTEXT_HV	   ? IN_HYPERVISOR :
								     IN_GUEST;
			starts_part = true;
			continue;
		}
		frame.address = entry - !starts_part;
		if (entry && *depth <= stacks->most_callers &&
		    (!is_first || frame.where != frames[0].where))
			frames[(*depth)++] = frame;
		starts_part = is_first = false;
	}
}

/* False for a thread that has no user side, or one that we cannot read. */
static bool take_snapshot(struct op_cursor *fields, struct op_unwind_snapshot *snapshot)
{
	uint64_t abi = op_cursor_u64(fields);
	const struct register_layout *layout = abi == PERF_SAMPLE_REGS_ABI_64 ? &wide : &narrow;
	const struct op_arch *machine = op_arch_by_machine(layout->elf_machine);

	if (abi == PERF_SAMPLE_REGS_ABI_NONE || machine->word > sizeof(long))
		return false;

	const int count = __builtin_popcountll(REGISTER_MASK);
	const op_unaligned_u64 *values = op_cursor_take(fields, (size_t)count * sizeof(*values));

	snapshot->arch = machine;
	snapshot->address_bits = op_arch_address_bits_here(machine);
	for (int i = 0; values && i < count; i++) {
		uint64_t value =
			machine->word == sizeof(uint32_t) ? (uint32_t)values[i] : values[i];

		if (layout->numbers[i] == machine->pc)
			snapshot->pc = value;
		else if (layout->numbers[i] != NONE)
			snapshot->registers[layout->numbers[i]] = value;
	}

	uint64_t room = op_cursor_u64(fields);

	snapshot->stack = op_cursor_take(fields, room);

	uint64_t used = room ? op_cursor_u64(fields) : 0;

	snapshot->stack_size = (size_t)OP_MIN(used, room);
	return !fields->failed && snapshot->pc;
}

bool perf_stacks_peek(const struct perf_stacks *stacks, const struct perf_ring *ring,
		      struct perf_event_header header, uint32_t *tgid,
		      struct op_unwind_snapshot *snapshot)
{
	const void *record = perf_ring_record(ring, header.size, NULL);
	struct op_cursor fields = op_cursor_over(record, header.size, OP_HOST_BIG_ENDIAN);

	if (!record || header.type != PERF_RECORD_SAMPLE)
		return false;
	op_cursor_seek(&fields, PERF_TGID_OFFSET);
	*tgid = op_cursor_u32(&fields);
	op_cursor_seek(&fields, registers_offset(stacks->counters, ring));
	return take_snapshot(&fields, snapshot);
}

static void look_ahead(struct unwinder *unwinder, void *state)
{
	const struct perf_stacks *stacks = state;
	struct perf_ring ahead = *stacks->ring;
	struct op_unwind_snapshot snapshot = { 0 };
	struct perf_event_header header;
	uint32_t tgid;

	if (ahead.tail < ahead.foreseen)
		return;
	for (int i = 0; i < LOOK_AHEAD && perf_ring_peek(&ahead, &header); i++) {
		if (perf_stacks_peek(stacks, &ahead, header, &tgid, &snapshot) &&
		    tgid == stacks->tgid)
			unwinder_expect(unwinder, &snapshot, LOOK_AHEAD_BYTES);
		ahead.tail += header.size;
	}
	stacks->ring->foreseen = ahead.tail;
}

static void copy_user_chain(struct chain chain, struct op_unwind_stack *stack)
{
	const op_unaligned_u64 *user = chain.user;

	for (size_t i = 0; i < chain.user_count && user[i] && stack->depth < stack->capacity; i++)
		if (user[i] != PERF_CONTEXT_USER)
			stack->addresses[stack->depth++] =
				user[i] - (i > 0 && user[i - 1] != PERF_CONTEXT_USER);
}

/*
 * A precise sample has the address of the event, but the stack of the interrupt that followed. Its
 * registers are of either moment, by CPU. The chain starts where the interrupt came.
 */
static bool user_side_fits(struct unwinder *unwinder, uint64_t address, struct chain chain,
			   const struct op_unwind_snapshot *snapshot)
{
	return (!chain.user_count || unwinder_shares_frame(unwinder, address, chain.user[0])) &&
	       (!snapshot || unwinder_shares_frame(unwinder, address, snapshot->pc));
}

static void add_user_frames(const struct op_unwind_stack *stack, size_t first,
			    struct raw_frame *frames, struct sample *sample)
{
	for (size_t i = 0; i < stack->depth; i++)
		frames[first + i] = (struct raw_frame){ stack->addresses[i], IN_USER_SPACE };
	sample->depth = OP_MAX(sample->depth, first + stack->depth);
	sample->root = stack->complete ? OP_STACK_COMPLETE : OP_STACK_CUT;
}

void perf_stacks_take(struct perf_stacks *stacks, struct op_cursor *fields,
		      struct unwinder *unwinder, struct raw_frame *frames, struct sample *sample)
{
	const struct raw_frame sampled = frames[0];
	bool is_user = sampled.where == IN_USER_SPACE;
	struct chain chain = take_chain(stacks, fields, unwinder->space);

	sample->root = OP_STACK_CUT;
	if (sampled.where == IN_KERNEL && !kernel_chain_fits(stacks, chain, sampled.address))
		return;
	/* A user sample has kernel frames only if its interrupt came late, in a system call. */
	if (!is_user)
		add_kernel_frames(stacks, chain, frames, &sample->depth);

	size_t first = is_user ? 0 : sample->depth;
	struct op_unwind_stack stack = { .addresses = stacks->addresses,
					 .capacity = stacks->most_callers + 1 - first };
	struct op_unwind_snapshot snapshot = { 0 };

	if (!stack.capacity || sampled.where == IN_GUEST)
		return;

	bool has_snapshot = stacks->has_copies && take_snapshot(fields, &snapshot);

	if (is_user &&
	    !user_side_fits(unwinder, sampled.address, chain, has_snapshot ? &snapshot : NULL))
		return;
	if (has_snapshot) {
		snapshot.chain = chain.user_count ? chain.user + 1 : NULL;
		snapshot.chain_length = chain.user_count ? chain.user_count - 1 : 0;
		unwinder->look_ahead = look_ahead;
		unwinder->state = stacks;
		unwinder_walk(unwinder, &snapshot, &stack);
	} else {
		copy_user_chain(chain, &stack);
		if (stack.depth)
			unwinder_judge(unwinder, &stack);
		else /* A kernel thread. */
			stack.complete =
				first > 1 && chain.is_whole && !unwinder->space->mappings.count;
	}
	add_user_frames(&stack, first, frames, sample);
	frames[0] = sampled;
}

void perf_stacks_take_blocked(struct perf_stacks *stacks, const struct blocked_stack *blocked,
			      struct unwinder *unwinder, struct raw_frame *frames,
			      struct sample *sample)
{
	const struct op_arch *machine =
		op_arch_by_machine((blocked->sp >> 32 ? wide : narrow).elf_machine);
	struct op_unwind_snapshot snapshot = { .arch = machine,
					       .address_bits = op_arch_address_bits_here(machine),
					       .pc = blocked->pc,
					       .unknown = ~(UINT32_C(1) << machine->sp),
					       .stack = blocked->bytes,
					       .stack_size = blocked->size };
	struct op_unwind_stack stack = { .addresses = stacks->addresses,
					 .capacity = stacks->most_callers + 1,
					 .depth = 1 };

	snapshot.registers[machine->sp] = blocked->sp;
	stack.addresses[0] = blocked->pc;
	if (stacks->rules)
		unwinder_walk(unwinder, &snapshot, &stack);
	add_user_frames(&stack, 0, frames, sample);
}
