// SPDX-License-Identifier: GPL-2.0-or-later
#include "daemon/stack/unwinder.h"

#include <linux/perf_event.h>

static const struct op_unwind_rule generated_code = { .kind = OP_RULE_FRAME_POINTER };
static const struct op_unwind_rule lost_file = { .kind = OP_RULE_CUT };

void unwinder_init(struct unwinder *unwinder, struct images *images, struct record_sink sink,
		   const struct op_run *run)
{
	const struct op_arch *arch = op_arch_by_name(run->architecture ? run->architecture : "");

	unwind_cache_init(&unwinder->cache, images->jobs, sink);
	unwinder->images = images;
	/* A bare stream does not say with what depth it was recorded. */
	unwinder->most_callers = run->callgraph_depth && run->callgraph_depth < MAX_STACK_DEPTH ?
					 run->callgraph_depth :
					 MAX_STACK_DEPTH - 1;
	unwinder->has_rules = arch && arch->can_unwind;
}

void unwinder_deinit(struct unwinder *unwinder)
{
	unwind_cache_deinit(&unwinder->cache);
	op_vector_deinit(&unwinder->mended_chain);
}

static const struct mapping *find_mapping(struct unwinder *unwinder, uint64_t address)
{
	const struct mapping *latest = unwinder->latest;

	if (!latest || address < latest->start || address >= latest->end)
		unwinder->latest = address_space_find(unwinder->space, address);
	return unwinder->latest;
}

/* NULL unless the address is in a file that is open. */
static const struct mapping *find_code(struct unwinder *unwinder, uint64_t address)
{
	const struct mapping *mapping = find_mapping(unwinder, address);

	return mapping && mapping->image->code_fd >= 0 ? mapping : NULL;
}

static const struct op_unwind_rule *rule_at(void *context, uint64_t address)
{
	struct unwinder *unwinder = context;
	const struct mapping *mapping = find_mapping(unwinder, address);

	if (!mapping)
		return NULL;
	if (mapping->image->code_fd < 0)
		return mapping->image->kind == OP_IMAGE_ANONYMOUS ? &generated_code : &lost_file;
	return unwind_cache_rule(&unwinder->cache, mapping->image,
				 mapping_offset_of(mapping, address));
}

static struct op_compact_row compact_row_at(void *context, uint64_t address)
{
	struct unwinder *unwinder = context;
	const struct mapping *mapping = find_code(unwinder, address);

	if (!mapping)
		return (struct op_compact_row){ 0 };
	return unwind_cache_row(&unwinder->cache, mapping->image,
				mapping_offset_of(mapping, address));
}

bool unwinder_read_code(void *context, uint64_t address, void *bytes, size_t size)
{
	struct unwinder *unwinder = context;
	const struct mapping *mapping = find_code(unwinder, address);

	return mapping && unwind_cache_read_code(&unwinder->cache, mapping->image,
						 mapping_offset_of(mapping, address), bytes, size);
}

/* Whether two addresses are known to lie in one function, and to have the same way out of it. */
static bool share_frame(struct unwinder *unwinder, uint64_t one, uint64_t other)
{
	if (one == other)
		return true;

	uint64_t first = OP_MIN(one, other), last = OP_MAX(one, other);
	const struct mapping *mapping = find_code(unwinder, first);

	return unwinder->has_rules && mapping && last < mapping->end &&
	       unwind_cache_share_row(&unwinder->cache, mapping->image,
				      mapping_offset_of(mapping, first),
				      mapping_offset_of(mapping, last));
}

/*
 * The call chain has a part for each side, behind a marker. A part starts with where that side was
 * interrupted, and goes on with return addresses. On POWER, a side has another part behind each
 * interrupt or signal frame.
 */
struct chain {
	/* All before the user side's first marker, and all behind it. */
	const uint64_t *kernel, *user;
	size_t kernel_count, user_count;
};

static struct chain split_chain(const uint64_t *entries, size_t count)
{
	struct chain chain = { .kernel = entries };

	while (chain.kernel_count < count && entries[chain.kernel_count] != PERF_CONTEXT_USER)
		chain.kernel_count++;
	if (chain.kernel_count < count) {
		chain.user = entries + chain.kernel_count + 1;
		chain.user_count = count - chain.kernel_count - 1;
	}
	return chain;
}

/* A precise sample has the address of the event, but the chain of the interrupt that followed. */
static bool kernel_side_fits(struct unwinder *unwinder, struct chain chain, uint64_t address)
{
	if (chain.kernel_count < 2 || chain.kernel[0] != PERF_CONTEXT_KERNEL)
		return false;
	return chain.kernel[1] == address ||
	       unwind_cache_relate(&unwinder->cache, unwinder->kernel, address, chain.kernel[1]) ==
		       KERNEL_SAME_FUNCTION;
}

/* The same goes for its stack. Its registers are of either moment, depending on the CPU. */
static bool user_side_fits(struct unwinder *unwinder, struct chain chain, uint64_t address,
			   const struct record_registers *registers)
{
	return (!chain.user_count || share_frame(unwinder, address, chain.user[0])) &&
	       (!registers || share_frame(unwinder, address, registers->pc));
}

static void add_kernel_frames(struct unwinder *unwinder, struct chain chain, size_t *depth)
{
	struct record_frame *frames = unwinder->frames;
	enum frame_space space = frames[0].space;
	bool starts_part = true, is_first = true;

	for (size_t i = 0; i < chain.kernel_count; i++) {
		uint64_t entry = chain.kernel[i];

		if (entry >= PERF_CONTEXT_MAX) {
			space = entry == PERF_CONTEXT_KERNEL ? FRAME_KERNEL :
				entry == PERF_CONTEXT_HV     ? FRAME_HYPERVISOR :
							       FRAME_GUEST;
			starts_part = true;
			continue;
		}
		/* The first entry of the sampled side is the sampled address once more. */
		if (entry && *depth <= unwinder->most_callers &&
		    (!is_first || space != frames[0].space))
			frames[(*depth)++] = (struct record_frame){ .address = entry - !starts_part,
								    .space = space };
		starts_part = is_first = false;
	}
}

static void walk_stack(struct unwinder *unwinder, const struct op_arch *arch,
		       const struct record_sample *sample, struct chain chain,
		       struct op_unwind_stack *stack)
{
	const struct record_registers *registers = sample->registers;
	const struct op_unwind_code code = { .rule_at = rule_at,
					     .read = unwinder_read_code,
					     .context = unwinder,
					     .compact_row_at = compact_row_at };
	struct op_unwind_snapshot snapshot = {
		.arch = arch,
		.address_bits = registers->address_bits,
		.pc = registers->pc,
		.unknown = registers->unknown,
		.stack = sample->stack,
		.stack_size = sample->stack_size,
		.pieces = sample->pieces,
		.piece_count = sample->piece_count,
		.chain = chain.user_count ? chain.user + 1 : NULL,
		.chain_length = chain.user_count ? chain.user_count - 1 : 0,
	};

	memcpy(snapshot.registers, registers->values, sizeof(registers->values));
	stack->hints = unwinder->hints[sample->cpu % OP_COUNT_OF(unwinder->hints)];
	op_unwind(&snapshot, &code, stack);
}

/* Takes the kernel's walk of frame pointers, up to where it leaves the process's code. */
static void follow_user_chain(struct unwinder *unwinder, struct chain chain,
			      struct op_unwind_stack *stack)
{
	const uint64_t *user = chain.user;

	for (size_t i = 0; i < chain.user_count && user[i] && stack->depth < stack->capacity; i++) {
		uint64_t address = user[i] - (i > 0 && user[i - 1] != PERF_CONTEXT_USER);

		if (user[i] == PERF_CONTEXT_USER)
			continue;
		if (stack->depth && !find_mapping(unwinder, address))
			break;
		stack->addresses[stack->depth++] = address;
	}
	if (!stack->depth || !unwinder->has_rules)
		return;

	const struct op_unwind_rule *outermost =
		rule_at(unwinder, stack->addresses[stack->depth - 1]);

	stack->complete = outermost && outermost->kind == OP_RULE_ROOT;
}

static void add_callers(struct unwinder *unwinder, struct chain chain, struct record_sample *sample)
{
	const struct record_frame sampled = unwinder->frames[0];
	const struct op_arch *arch =
		sample->registers ? op_arch_by_machine(sample->registers->elf_machine) : NULL;
	bool is_user = sampled.space == FRAME_USER;

	if (sampled.space == FRAME_KERNEL && !(sample->flags & SAMPLE_DESCRIBES_TASK) &&
	    !kernel_side_fits(unwinder, chain, sampled.address))
		return;
	/* A user sample has kernel frames only if its interrupt came late, in a system call. */
	if (!is_user)
		add_kernel_frames(unwinder, chain, &sample->depth);

	size_t first = is_user ? 0 : sample->depth;
	struct op_unwind_stack stack = { .addresses = unwinder->addresses,
					 .capacity = unwinder->most_callers + 1 - first };

	if (!stack.capacity || sampled.space == FRAME_GUEST ||
	    (is_user && !user_side_fits(unwinder, chain, sampled.address, sample->registers)))
		return;
	if (arch && arch->can_unwind)
		walk_stack(unwinder, arch, sample, chain, &stack);
	else
		follow_user_chain(unwinder, chain, &stack);
	/* A kernel thread has no user side. */
	if (!stack.depth)
		stack.complete = first > 1 && (sample->flags & SAMPLE_CHAIN_IS_WHOLE) &&
				 !unwinder->space->mappings.count;
	for (size_t i = is_user; i < stack.depth; i++)
		unwinder->frames[sample->depth++] =
			(struct record_frame){ .address = stack.addresses[i], .space = FRAME_USER };
	sample->root = stack.complete ? OP_STACK_COMPLETE : OP_STACK_CUT;
}

struct op_error *unwinder_unwind(struct unwinder *unwinder, const struct address_space *space,
				 struct record_sample *sample)
{
	const uint64_t *chain = sample->chain;
	size_t length = sample->chain_length;

	OP_TRY(images_kernel(unwinder->images, &unwinder->kernel));
	unwinder->space = space;
	unwinder->latest = NULL;
	unwinder->cache.is_waiting = false;
	if (sample->flags & SAMPLE_CHAIN_HAS_LINK_REGISTER) {
		OP_TRY(op_vector_reserve(&unwinder->mended_chain, length));
		length = power_chain_mend(unwinder, chain, length, unwinder->mended_chain.items);
		chain = unwinder->mended_chain.items;
	}
	sample->depth = OP_MIN(sample->depth, unwinder->most_callers + 1);
	sample->frames =
		memcpy(unwinder->frames, sample->frames, sample->depth * sizeof(*sample->frames));
	sample->root = OP_STACK_CUT;
	add_callers(unwinder, split_chain(chain, length), sample);
	OP_TRY(op_steal(unwinder->cache.error));
	return unwinder->cache.is_waiting ? job_pending() : NULL;
}
