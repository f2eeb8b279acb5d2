/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Nearly every rule fits in three bytes, once it leaves out all registers but the stack pointer and
 * the frame pointer. That makes it cheaper to have the briefs of a whole chunk of code than to ask
 * for rules address by address. Any bits make a brief that is safe to follow.
 */
#ifndef OP_UNWIND_COMPACT_H
#define OP_UNWIND_COMPACT_H

#include "libop/arch/arch.h"
#include "libop/base/macros.h"
#include "libop/unwind/rule.h"

#define OP_COMPACT_CHUNK (1 << 18)
#define OP_COMPACT_BUCKET 256
#define OP_COMPACT_BUCKETS (OP_COMPACT_CHUNK / OP_COMPACT_BUCKET)

/* All zeros is none: the rule has to be asked for. */
struct op_compact_row {
	/* In a table: where in its bucket it starts to hold. */
	uint32_t start : 8;
	/* One more than the words from the stack or the frame pointer to the CFA. */
	uint32_t reach : 12;
	uint32_t from_fp : 1;
	/* The return address is so many words below the CFA, or with 0 in the link register. */
	uint32_t link_slot : 7;
	/* The caller's frame pointer is so many words below that, or with 0 in its register. */
	uint32_t fp_gap : 4;
};

/* Of one chunk of a file. Each row holds up to the next. */
struct op_compact_table {
	/* By bucket, and one past the last: its first row. There is always one before that. */
	uint16_t firsts[OP_COMPACT_BUCKETS + 1];
	struct op_compact_row rows[];
};

static inline size_t op_compact_table_size(const struct op_compact_table *table)
{
	return sizeof(*table) + table->firsts[OP_COMPACT_BUCKETS] * sizeof(*table->rows);
}

static inline size_t op_compact_bucket(uint64_t offset)
{
	return (size_t)(offset % OP_COMPACT_CHUNK / OP_COMPACT_BUCKET);
}

static inline struct op_compact_row op_compact_find(const struct op_compact_table *table,
						    uint64_t offset)
{
	size_t row = table->firsts[op_compact_bucket(offset)];
	size_t end = table->firsts[op_compact_bucket(offset) + 1];
	uint32_t within = (uint32_t)(offset % OP_COMPACT_BUCKET);

	while (end - row >= 16 && table->rows[row + 15].start <= within)
		row += 16;
#pragma GCC unroll 4
	/* Without a branch, which could not be predicted. */
	for (size_t step = 8; step; step /= 2) {
		size_t stride = OP_MIN(step, end - row);

		row += stride & -(size_t)(table->rows[row + stride - 1].start <= within);
	}
	return table->rows[row - 1];
}

static inline uint64_t op_compact_cfa(struct op_compact_row brief, size_t word, uint64_t sp,
				      uint64_t fp)
{
	return sp + ((fp - sp) & -(uint64_t)brief.from_fp) + (uint64_t)(brief.reach - 1) * word;
}

static inline uint64_t op_compact_link_place(struct op_compact_row brief, size_t word, uint64_t cfa)
{
	return cfa - (uint64_t)brief.link_slot * word;
}

static inline uint64_t op_compact_fp_place(struct op_compact_row brief, size_t word, uint64_t cfa)
{
	return cfa - (uint64_t)(brief.link_slot + brief.fp_gap) * word;
}

/* From the CFA and the places of the two, in bytes. A place of 0 is the register itself. */
struct op_compact_row op_compact_make(const struct op_arch *machine, uint64_t cfa_base,
				      int64_t cfa_offset, int64_t link_offset, int64_t fp_offset);

struct op_compact_row op_compact_of_rule(const struct op_arch *machine,
					 const struct op_unwind_rule *rule);

/* Sets only the bytes of `rule` that are in use. */
void op_compact_expand(const struct op_arch *machine, struct op_compact_row brief,
		       struct op_unwind_rule *rule);

/* Whether so many bytes from another process are a table that is safe to search. */
bool op_compact_table_is_sound(const struct op_compact_table *table, size_t size);

#endif
