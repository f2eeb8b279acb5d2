// SPDX-License-Identifier: GPL-2.0-or-later
/* Copies the part of a user stack that is in use. All of it may run in an NMI. */
#include <linux/mm.h>
#include <linux/sched/signal.h>
#include <linux/uaccess.h>

#include "run.h"
#include "sync.h"
#include "user_stack.h"

/* The stream's payloads are multiples of this. */
#define ALIGNMENT 8
/* How far above the stack pointer pages are tried. Each that is missing costs a fault. */
#define REACH SZ_2M
/* Of a stack that the program has made itself, such as a fiber's. Its top is not known. */
#define FOREIGN_STACK_SIZE SZ_64K
#define FOREIGN_REACH SZ_256K
#define RING_BYTES_FOR_ENTRY 256
#define LEAST_COPIES_IN_RING 4

struct extent {
	unsigned long start;
	unsigned long top;
	/* The most bytes to copy. */
	unsigned long limit;
	/* All up to `top` is the stack's own memory, so no device's registers can lie there. */
	bool is_one_mapping;
};

static unsigned long room_for(unsigned long bytes)
{
	unsigned long pieces = bytes / PAGE_SIZE + 2;

	return sizeof(struct op_user_stack) + pieces * sizeof(struct op_stack_piece) + bytes;
}

unsigned long op_stack_ring_capacity(unsigned long entries, unsigned long stack_size)
{
	if (!stack_size)
		return 0;
	return roundup_pow_of_two(
		max(entries * RING_BYTES_FOR_ENTRY, LEAST_COPIES_IN_RING * room_for(stack_size)));
}

static bool is_within_reach(unsigned long top, unsigned long sp)
{
	return top > sp && top - sp <= REACH;
}

/* The kernel maps nothing else below the first thread's stack, as far as that may grow. */
static bool is_on_first_stack(unsigned long sp)
{
	unsigned long top = current->mm->start_stack;

	return sp <= top && top - sp <= min_t(unsigned long, rlimit(RLIMIT_STACK), SZ_128M);
}

static struct extent find_extent(const struct op_user_thread *thread, bool is_locked)
{
	unsigned long sp = thread->stack_pointer;
	struct vm_area_struct *vma;
	struct extent extent = {
		.start = ALIGN_DOWN(sp - thread->red_zone, ALIGNMENT),
		.limit = op_run.stack_size,
		.is_one_mapping = true,
	};

	if (sp - current->sas_ss_sp < current->sas_ss_size) {
		extent.top = current->sas_ss_sp + current->sas_ss_size;
	} else if (is_on_first_stack(sp)) {
		/* Above this lie only the arguments and the environment. */
		extent.top = current->mm->start_stack;
	} else {
		vma = is_locked ? vma_lookup(current->mm, sp) : NULL;
		extent.top = vma ? vma->vm_end : ULONG_MAX;
		extent.is_one_mapping = vma;
		if (is_within_reach(thread->thread_pointer, sp) &&
		    thread->thread_pointer <= extent.top) {
			extent.top = thread->thread_pointer;
		} else {
			extent.top = sp + min_t(unsigned long, extent.top - sp, FOREIGN_REACH);
			extent.limit = min_t(unsigned long, extent.limit, FOREIGN_STACK_SIZE);
		}
	}
	extent.top = ALIGN(sp + min_t(unsigned long, extent.top - sp, REACH), ALIGNMENT);
	return extent;
}

/*
 * False for a missing page too, and for every page where the architecture cannot tell. perf_event
 * takes and drops a page in the same way in an NMI, to find its physical address.
 */
static bool is_ordinary_memory(unsigned long address)
{
	struct page *page;

	if (!get_user_page_fast_only(address, 0, &page))
		return false;
	put_page(page);
	return true;
}

/*
 * The bytes must lie in one page. The first word shows whether user memory can be read at all in
 * this context. The rest avoids the checks of hardened copies, which in Linux 6.1 can take a lock.
 */
static bool copy_from_page(void *to, unsigned long address, unsigned long size)
{
	const void __user *from = (const void __user *)address;
	unsigned long left;
	u32 word;

	if (copy_from_user_nofault(&word, from, sizeof(word)))
		return false;
	pagefault_disable();
	left = raw_copy_from_user(to, from, size);
	pagefault_enable();
	return !left;
}

/*
 * Reading a mapped device could disturb it. So where the extent may go beyond the stack's mapping,
 * each page is checked. An architecture that cannot check stops at the first missing page instead,
 * which a stack's guard is.
 */
static void copy_pieces(struct op_user_stack *stack, struct extent extent)
{
	struct op_stack_piece *piece = NULL;
	bool may_have_left_stack = !extent.is_one_mapping && IS_ENABLED(CONFIG_HAVE_GUP_FAST);
	unsigned long address, size;

	for (address = extent.start; address < extent.top && extent.limit; address += size) {
		u8 *end = stack->pieces + stack->size;
		u8 *to = piece ? end : end + sizeof(*piece);

		size = min3(extent.top - address, PAGE_SIZE - offset_in_page(address),
			    extent.limit);
		if ((may_have_left_stack && !is_ordinary_memory(address)) ||
		    !copy_from_page(to, address, size)) {
			may_have_left_stack = !extent.is_one_mapping;
			piece = NULL;
			continue;
		}
		if (!piece) {
			piece = (struct op_stack_piece *)end;
			*piece = (struct op_stack_piece){ .address = address };
		}
		piece->size += size;
		stack->size = to + size - stack->pieces;
		extent.limit -= size;
	}
}

struct op_user_stack *op_user_stack_copy(struct op_stack_ring *ring, const struct pt_regs *regs,
					 bool is_locked)
{
	/* Pairs with op_stack_ring_release(). */
	unsigned long tail = smp_load_acquire(&ring->tail);
	unsigned long used = ring->head - tail;
	unsigned long position = ring->head;
	struct op_user_thread thread;
	struct op_user_stack *stack;
	unsigned long room, to_end;
	struct extent extent;

	op_arch.describe_thread(regs, &thread);
	extent = find_extent(&thread, is_locked);
	room = room_for(min(extent.top - extent.start, extent.limit));
	to_end = ring->capacity - (position & (ring->capacity - 1));
	if (to_end < room)
		position += to_end;
	if (position + room - tail > ring->capacity)
		return NULL;

	stack = (void *)(ring->bytes + (position & (ring->capacity - 1)));
	stack->thread = thread;
	stack->mapping_count = 0;
	stack->size = 0;
	copy_pieces(stack, extent);
	stack->next = position + sizeof(*stack) + stack->size;
	ring->head = stack->next;
	if (used < ring->capacity / 4 && ring->head - tail >= ring->capacity / 4)
		op_sync_hurry();
	return stack;
}
