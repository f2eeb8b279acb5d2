// SPDX-License-Identifier: GPL-2.0-or-later
/*
 * Finds the mappings of code that a copied stack points into. Any word may be a return address, and
 * only the unwinder can tell which are. Listing all of a process's mappings instead would cost the
 * most where there are thousands, and a stack refers to few.
 */
#include <linux/mm.h>

#include "user_stack.h"

#define MOST_REGIONS 32
/* Bounds the work on a stack that is full of scattered pointers. It is then cut. */
#define MOST_LOOK_UPS 512

/* A mapping, or part of a gap between two. */
struct region {
	unsigned long start;
	unsigned long end;
};

struct search {
	struct op_user_stack *stack;
	struct mm_struct *mm;
	unsigned int look_ups;
	/* The regions that need no further look-up, in order. */
	unsigned int count;
	struct region regions[MOST_REGIONS];
};

static void add_code(struct op_user_stack *stack, struct vm_area_struct *vma)
{
	struct op_code_mapping *mapping = stack->mappings;

	for (; mapping < stack->mappings + stack->mapping_count; mapping++)
		if (mapping->start == vma->vm_start)
			return;
	if (stack->mapping_count == OP_MAX_STACK_MAPPINGS)
		return;
	mapping->start = vma->vm_start;
	mapping->end = vma->vm_end;
	mapping->location.address = vma->vm_start;
	op_locate(&mapping->location, vma);
	stack->mapping_count++;
}

/* `place` is where the address belongs among the known regions. */
static noinline struct region look_up(struct search *search, unsigned long address,
				      unsigned int place)
{
	struct region *regions = search->regions;
	struct vm_area_struct *vma;
	struct region region;

	if (search->look_ups++ == MOST_LOOK_UPS) {
		search->count = 1;
		regions[0] = (struct region){ 0, ULONG_MAX };
		return regions[0];
	}
	vma = find_vma(search->mm, address);
	if (!vma || address < vma->vm_start) {
		region = (struct region){ address, vma ? vma->vm_start : ULONG_MAX };
	} else {
		region = (struct region){ vma->vm_start, vma->vm_end };
		if (vma->vm_flags & VM_EXEC)
			add_code(search->stack, vma);
	}

	/* A gap's start is learnt bit by bit. */
	if (place == search->count || regions[place].end != region.end) {
		if (search->count == MOST_REGIONS)
			search->count = place = 0;
		memmove(&regions[place + 1], &regions[place],
			(search->count++ - place) * sizeof(*regions));
	}
	regions[place] = region;
	return region;
}

static struct region find_region(struct search *search, unsigned long address)
{
	unsigned int low = 0, high = search->count;

	while (low < high) {
		unsigned int middle = (low + high) / 2;

		if (address >= search->regions[middle].end)
			low = middle + 1;
		else if (address < search->regions[middle].start)
			high = middle;
		else
			return search->regions[middle];
	}
	return look_up(search, address, low);
}

/* A return address may lie just past its mapping, so the byte before it is looked up. */
static __always_inline void search_words(struct search *search, const void *words, size_t size,
					 size_t word_size)
{
	const unsigned long bits = search->stack->thread.head.address_bits;
	const unsigned long user_span = TASK_SIZE_MAX - PAGE_SIZE;
	struct region last = {};
	size_t at;

	for (at = 0; at < size; at += word_size) {
		unsigned long word = word_size == sizeof(u32) ? *(const u32 *)(words + at) :
								*(const u64 *)(words + at);
		unsigned long address = (word & bits) - 1;

		if (address - PAGE_SIZE < user_span &&
		    address - last.start >= last.end - last.start)
			last = find_region(search, address);
	}
}

void op_user_stack_find_code(struct op_user_stack *stack, struct mm_struct *mm)
{
	const struct op_user_thread *thread = &stack->thread;
	const struct op_stack_piece *piece;
	struct search search;

	search.stack = stack;
	search.mm = mm;
	search.look_ups = 0;
	search.count = 0;
	find_region(&search, thread->head.pc);
	search_words(&search, thread->values, thread->head.count * sizeof(u64), sizeof(u64));
	op_for_each_stack_piece(piece, stack) {
		if (thread->word_size == sizeof(u32))
			search_words(&search, piece->bytes, piece->size, sizeof(u32));
		else
			search_words(&search, piece->bytes, piece->size, sizeof(u64));
	}
}
