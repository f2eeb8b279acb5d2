/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Copies of user stacks, which the reader unwinds. Each CPU has a ring of them beside its ring of
 * entries, and a sample's entry refers to its copy.
 *
 * A copy describes itself: it has the registers, the stack's pages, and every mapping of code that
 * a word in them points into. So the reader needs no history of the process, and a lost record
 * harms no other sample.
 */
#ifndef OP_USER_STACK_H
#define OP_USER_STACK_H

#include "arch.h"
#include "location.h"

#define OP_MAX_STACK_SIZE SZ_1M
#define OP_MAX_STACK_MAPPINGS 64

struct op_code_mapping {
	unsigned long start;
	unsigned long end;
	/* Of `start`. */
	struct op_location location;
};

/* Pages that were never touched lie between the pieces. */
struct op_stack_piece {
	unsigned long address;
	unsigned long size;
	u8 bytes[];
};

struct op_user_stack {
	/* The ring's position after this copy. */
	unsigned long next;
	struct op_user_thread thread;
	/* None until the sample has been looked up. */
	unsigned int mapping_count;
	struct op_code_mapping mappings[OP_MAX_STACK_MAPPINGS];
	/* The bytes that the pieces take, with their heads. */
	unsigned long size;
	u8 pieces[] __aligned(8);
};

#define op_for_each_stack_piece(piece, stack)                     \
	for (piece = (const void *)(stack)->pieces;               \
	     (const u8 *)piece < (stack)->pieces + (stack)->size; \
	     piece = (const void *)(piece->bytes + piece->size))

/* Like the entries, it has one writer and one taker. A copy never wraps around its end. */
struct op_stack_ring {
	u8 *bytes;
	/* A power of two, or 0 if stacks are not copied. */
	unsigned long capacity;
	/* The handler's, and the sync step's. Positions only ever rise. */
	unsigned long head;
	unsigned long tail;
};

/* The capacity for so many entries, and for copies of up to `stack_size` bytes. */
unsigned long op_stack_ring_capacity(unsigned long entries, unsigned long stack_size);

/*
 * Copies the current task's stack, or returns NULL if the ring has no room. `is_locked` tells
 * whether the caller holds the task's mmap lock. For the handler; NMI-safe.
 */
struct op_user_stack *op_user_stack_copy(struct op_stack_ring *ring, const struct pt_regs *regs,
					 bool is_locked);

/* Fills in `mappings`, with the mmap lock held. Never waits. */
void op_user_stack_find_code(struct op_user_stack *stack, struct mm_struct *mm);

/* For the sync step, which takes the copies in order. */
static inline void op_stack_ring_release(struct op_stack_ring *ring,
					 const struct op_user_stack *stack)
{
	/* Pairs with the acquire in op_user_stack_copy(). */
	smp_store_release(&ring->tail, stack->next);
}

#endif
