// SPDX-License-Identifier: GPL-2.0-or-later
/*
 * Finds the mappings of code that a copied stack points into. Any word may be a return address, and
 * only the unwinder can tell which are. Listing all of a process's mappings instead would cost the
 * most where there are thousands, and a stack refers to few.
 */
#include <linux/mm.h>

#include "user_stack.h"

#define MOST_REGIONS 32
#define SEEN_PAGES 64
/* Bounds the work on a stack that is full of scattered pointers. It is then cut. */
#define MOST_LOOK_UPS 512

/* A mapping, or a gap between two. */
struct region {
	unsigned long first;
	unsigned long last;
};

struct search {
	struct op_user_stack *stack;
	struct mm_struct *mm;
	unsigned int look_ups;
	/* The regions that need no further look-up, in order. */
	unsigned int count;
	struct region regions[MOST_REGIONS];
	/* By their low bits: pages that lie in such a region, or once did. */
	unsigned long seen_pages[SEEN_PAGES];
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
static void look_up(struct search *search, unsigned long address, unsigned int place)
{
	MA_STATE(walk, &search->mm->mm_mt, address, address);
	struct region *regions = search->regions;
	struct vm_area_struct *vma;

	if (search->look_ups++ == MOST_LOOK_UPS) {
		search->count = 1;
		regions[0] = (struct region){ 0, ULONG_MAX };
		return;
	}
	/* Unlike vma_lookup(), this also gives the bounds of a gap. */
	vma = mas_walk(&walk);
	if (vma && (vma->vm_flags & VM_EXEC))
		add_code(search->stack, vma);
	if (search->count == MOST_REGIONS)
		search->count = place = 0;
	memmove(&regions[place + 1], &regions[place], (search->count++ - place) * sizeof(*regions));
	regions[place] = (struct region){ walk.index, walk.last };
}

static noinline void search_address(struct search *search, unsigned long address)
{
	unsigned int low = 0, high = search->count;

	while (low < high) {
		unsigned int middle = (low + high) / 2;

		if (address > search->regions[middle].last)
			low = middle + 1;
		else if (address < search->regions[middle].first)
			high = middle;
		else
			return;
	}
	look_up(search, address, low);
}

/* Most words are small numbers, or point into a few pages. Those cost one comparison. */
static __always_inline void search_words(struct search *search, const void *words, size_t size,
					 size_t word_size)
{
	const unsigned long bits = search->stack->thread.head.address_bits;
	const unsigned long user_pages = TASK_SIZE_MAX >> PAGE_SHIFT;
	const void *end = words + size;

	for (; words < end; words += word_size) {
		unsigned long address =
			word_size == sizeof(u32) ? *(const u32 *)words : *(const u64 *)words & bits;
		unsigned long page = address >> PAGE_SHIFT;

		if (unlikely(search->seen_pages[page % SEEN_PAGES] != page) && page < user_pages) {
			search->seen_pages[page % SEEN_PAGES] = page;
			search_address(search, address);
		}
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
	memset(search.seen_pages, 0, sizeof(search.seen_pages));
	search_address(&search, thread->head.pc);
	search_words(&search, thread->values, thread->head.count * sizeof(u64), sizeof(u64));
	op_for_each_stack_piece(piece, stack) {
		if (thread->word_size == sizeof(u32))
			search_words(&search, piece->bytes, piece->size, sizeof(u32));
		else
			search_words(&search, piece->bytes, piece->size, sizeof(u64));
	}
}
