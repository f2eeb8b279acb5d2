/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Unwinds one copied stack. The step from a frame to its caller follows a compact row where the
 * code has one (the fast path), else a full rule (the slow path), else the frame pointer. Where
 * none of them is sure the stack is cut: no caller is ever guessed. The walker allocates nothing,
 * and needs no object-file library.
 */
#ifndef OP_UNWIND_WALK_H
#define OP_UNWIND_WALK_H

#include "libop/unwind/compact.h"

#define OP_UNWIND_HINTS 128

struct op_stack_piece {
	uint64_t address;
	size_t size;
};

/* A thread's user side, as it was interrupted. */
struct op_unwind_snapshot {
	const struct op_arch *arch;
	/* Replaces arch->address_bits, since the sampled kernel may have narrower addresses. */
	uint64_t address_bits;
	uint64_t pc;
	uint64_t registers[OP_UNWIND_REGISTERS];
	/* A bit for each register whose value was not sampled. */
	uint32_t unknown;
	/*
	 * The copy of the stack: the bytes of the pieces, one after another. Without pieces, it is
	 * one that starts at the stack pointer.
	 */
	const void *stack;
	size_t stack_size;
	const struct op_stack_piece *pieces;
	size_t piece_count;
	/*
	 * The return addresses that the kernel found by following frame pointers. They extend a
	 * stack that is deeper than its copy.
	 */
	const uint64_t *chain;
	size_t chain_length;
};

/* How the walker learns about the process's code. */
struct op_unwind_code {
	/* NULL where there is no code. A rule stays valid during the walk. */
	const struct op_unwind_rule *(*rule_at)(void *context, uint64_t address);
	/* Fails for code that is in no file. */
	bool (*read)(void *context, uint64_t address, void *bytes, size_t size);
	void *context;
	/* Optional. Asked before rule_at(), which is called only if this gives the empty row. */
	struct op_compact_row (*compact_row_at)(void *context, uint64_t address);
};

struct op_unwind_stack {
	/* Innermost first. A caller's address lies in its call instruction. */
	uint64_t *addresses;
	/* At least 1. */
	size_t capacity;
	size_t depth;
	/* The outermost frame is the thread's entry point. */
	bool complete;
	/*
	 * Optional, and only for speed: OP_UNWIND_HINTS stack pointers that earlier walks of the
	 * thread have left here.
	 */
	uint64_t *hints;
};

/* Sets `depth`, to at least 1, and `complete`. */
void op_unwind(const struct op_unwind_snapshot *snapshot, const struct op_unwind_code *code,
	       struct op_unwind_stack *stack);

#endif
