/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Each frame's place follows from the frame before, so one walk spends its time waiting for memory.
 * This takes many stacks abreast through their innermost frames, as far as those have briefs, and
 * leaves the rest of each to the real walk.
 */
#ifndef OP_DAEMON_STACK_ABREAST_H
#define OP_DAEMON_STACK_ABREAST_H

#include "daemon/stack/unwinder.h"

#define ABREAST_WIDTH 32
#define ABREAST_DEPTH 200
#define ABREAST_RECENT_BITS 14

struct abreast_walk {
	/* It has come to the frame that this ends with. */
	struct op_unwind_head_start result;
	uint64_t address;
	/* Where that frame's caller has its two: in the copy, or else in this structure. */
	const void *callers_pc, *callers_fp;
	uint64_t link;
	/* For an address that is not among the recent ones. */
	const struct op_compact_table *table;
	uint64_t offset;

	const struct address_space *space;
	uint64_t space_version;
	/* Added to an address, it tells this space's from all others. */
	uint64_t salt;
	const char *stack;
	uint64_t stack_start;
	/* The last offset in the copy that has a whole word. */
	uint64_t last_word;
	uint64_t address_bits, word_bits;
	size_t word;
	uint64_t addresses[ABREAST_DEPTH];
};

struct abreast_recent {
	uint64_t key;
	struct op_compact_row brief;
};

/* All zeros is a valid start. */
struct abreast {
	size_t count;
	struct abreast_walk walks[ABREAST_WIDTH];
	struct abreast_recent recent[1 << ABREAST_RECENT_BITS];
};

/* There must be room. NULL for a stack that cannot be walked this way. */
const struct abreast_walk *abreast_add(struct abreast *abreast, const struct address_space *space,
				       const struct op_unwind_snapshot *snapshot);

/* The walks last until the next is added. */
void abreast_run(struct abreast *abreast, struct rule_cache *rules, size_t most_frames);

/* NULL if `walk` is, or if the process's mappings have changed since. */
static inline const struct op_unwind_head_start *abreast_result(const struct abreast_walk *walk,
								const struct address_space *space)
{
	return walk && walk->space_version == space->version ? &walk->result : NULL;
}

#endif
