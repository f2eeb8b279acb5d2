// SPDX-License-Identifier: GPL-2.0-or-later
#include "daemon/stack/unwinder.h"

#include "daemon/system/broker.h"
#include "libop/base/cursor.h"

#define EXPECTED_BYTES 4096
#define GAPS 4

static const struct op_unwind_rule generated_code = { .kind = OP_RULE_FRAME_POINTER };
static const struct op_unwind_rule lost_file = { .kind = OP_RULE_CUT };

/* The vdso of a 32-bit program is not ours, and all its system calls pass through there. */
static void borrow_vdso(const struct unwinder *unwinder, const struct mapping *mapping)
{
	OP_AUTO_CLOSE int fd = -1;
	struct stat status;

	if (!mapping->offset && op_succeeds(broker_vdso_of(unwinder->tid, &fd, &status)))
		image_keep_code(mapping->image, fd, &status);
}

static const struct mapping *change_mapping(struct unwinder *unwinder, uint64_t address)
{
	const struct mapping *mapping = address_space_find(unwinder->space, address);

	if (!mapping)
		return NULL;
	if (unwinder->rules && mapping->image->kind == OP_IMAGE_VDSO && mapping->image->code_fd < 0)
		borrow_vdso(unwinder, mapping);
	return unwinder->latest = mapping;
}

static inline const struct mapping *find_mapping(struct unwinder *unwinder, uint64_t address)
{
	const struct mapping *mapping = unwinder->latest;

	return mapping && address >= mapping->start && address < mapping->end ?
		       mapping :
		       change_mapping(unwinder, address);
}

/* False where there is no code. */
static bool expect(struct unwinder *unwinder, uint64_t address)
{
	const struct mapping *mapping = find_mapping(unwinder, address);

	if (mapping && mapping->image->code_fd >= 0)
		rule_cache_expect(unwinder->rules, mapping->image,
				  address - mapping->start + mapping->offset);
	return mapping;
}

void unwinder_expect(struct unwinder *unwinder, const struct op_unwind_snapshot *snapshot,
		     size_t size)
{
	const struct op_arch *machine = snapshot->arch;
	struct op_cursor words = op_cursor_over(snapshot->stack, OP_MIN(size, snapshot->stack_size),
						OP_HOST_BIG_ENDIAN);
	/* Most words are small numbers, or point into the stack or the heap. */
	struct address_gap gaps[GAPS] = { { 0, unwinder->space->mappings.items[0].start } };
	size_t gap_count = 1;

	expect(unwinder, snapshot->pc);
	while (op_cursor_left(&words) >= machine->word) {
		uint64_t word = machine->word == 8 ? op_cursor_u64(&words) : op_cursor_u32(&words);
		uint64_t address = (word & machine->address_bits) - 1;
		bool is_in_gap = !word;

		for (size_t i = 0; i < GAPS; i++)
			is_in_gap |= address - gaps[i].start < gaps[i].size;
		if (!is_in_gap && !expect(unwinder, address))
			gaps[1 + gap_count++ % (GAPS - 1)] =
				address_space_gap(unwinder->space, address);
	}
}

static const struct op_unwind_rule *fetch(struct unwinder *unwinder, const struct image *image,
					  uint64_t offset)
{
	if (rule_cache_has_briefs(unwinder->rules, image))
		return rule_cache_fetch(unwinder->rules, image, offset);
	if (unwinder->look_ahead)
		unwinder->look_ahead(unwinder, unwinder->state);
	/* A stack that is new in one place is likely to be so in others. */
	if (unwinder->snapshot)
		unwinder_expect(unwinder, op_steal(unwinder->snapshot), EXPECTED_BYTES);
	return rule_cache_fetch(unwinder->rules, image, offset);
}

static const struct op_unwind_rule *rule_at(void *context, uint64_t address)
{
	struct unwinder *unwinder = context;
	const struct mapping *mapping = find_mapping(unwinder, address);

	if (!mapping)
		return NULL;
	if (mapping->image->code_fd < 0)
		return mapping->image->kind == OP_IMAGE_ANONYMOUS ? &generated_code : &lost_file;

	uint64_t offset = address - mapping->start + mapping->offset;
	const struct op_unwind_rule *rule =
		rule_cache_find(unwinder->rules, mapping->image, offset);

	return rule ? rule : fetch(unwinder, mapping->image, offset);
}

static struct op_compact_row compact_row_at(void *context, uint64_t address)
{
	struct unwinder *unwinder = context;
	const struct mapping *mapping = find_mapping(unwinder, address);

	if (!mapping)
		return (struct op_compact_row){ 0 };

	uint64_t offset = address - mapping->start + mapping->offset;
	const struct op_compact_table *table =
		rule_cache_briefs(unwinder->rules, mapping->image, offset);

	return table ? op_compact_find(table, offset) : (struct op_compact_row){ 0 };
}

static bool read_code(void *context, uint64_t address, void *bytes, size_t size)
{
	struct unwinder *unwinder = context;
	const struct mapping *mapping = find_mapping(unwinder, address);

	return mapping &&
	       rule_cache_read_code(unwinder->rules, mapping->image,
				    address - mapping->start + mapping->offset, bytes, size);
}

void unwinder_walk(struct unwinder *unwinder, const struct op_unwind_snapshot *snapshot,
		   struct op_unwind_stack *stack)
{
	rule_cache_trim(unwinder->rules);
	unwinder->snapshot = snapshot;
	op_unwind(snapshot,
		  &(struct op_unwind_code){ rule_at, read_code, unwinder, compact_row_at }, stack);
}

bool unwinder_shares_frame(struct unwinder *unwinder, uint64_t one, uint64_t other)
{
	if (one == other)
		return true;

	uint64_t first = OP_MIN(one, other), last = OP_MAX(one, other);
	const struct mapping *mapping = find_mapping(unwinder, first);

	return unwinder->rules && mapping && last < mapping->end && mapping->image->code_fd >= 0 &&
	       rule_cache_share_row(unwinder->rules, mapping->image,
				    first - mapping->start + mapping->offset,
				    last - mapping->start + mapping->offset);
}

void unwinder_judge(struct unwinder *unwinder, struct op_unwind_stack *stack)
{
	size_t depth = 1;

	while (depth < stack->depth && find_mapping(unwinder, stack->addresses[depth]))
		depth++;
	stack->depth = depth;
	if (!unwinder->rules)
		return;
	rule_cache_trim(unwinder->rules);

	const struct op_unwind_rule *outermost = rule_at(unwinder, stack->addresses[depth - 1]);

	stack->complete = outermost && outermost->kind == OP_RULE_ROOT;
}
