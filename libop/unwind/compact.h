/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Compact unwind rows. Nearly every rule fits in three bytes once it leaves out all registers but
 * the stack pointer and the frame pointer. So the recorder fetches the rows of a whole chunk of
 * code at once, which is cheaper than asking for rules address by address. Any bit pattern is a row
 * that is safe to follow.
 */
#ifndef OP_UNWIND_COMPACT_H
#define OP_UNWIND_COMPACT_H

#include "libop/arch/arch.h"
#include "libop/base/buffer.h"
#include "libop/base/vector.h"
#include "libop/unwind/rule.h"

#define OP_COMPACT_CHUNK (1 << 18)
#define OP_COMPACT_BUCKET 256
#define OP_COMPACT_BUCKETS (OP_COMPACT_CHUNK / OP_COMPACT_BUCKET)

/* The empty row has a `cfa_offset` of 0, and means that the full rule must be fetched. */
struct op_compact_row {
	/* In a table: the offset in its bucket from which the row holds. */
	uint32_t start : 8;
	/* The words from the stack or the frame pointer up to the CFA, plus one. */
	uint32_t cfa_offset : 12;
	uint32_t from_fp : 1;
	/* The words from the CFA down to the return address. 0 means the link register. */
	uint32_t ra_offset : 7;
	/* The words from the return address down to the saved frame pointer. 0 means not saved. */
	uint32_t fp_offset : 4;
};

/* The rows of one chunk of a file, in order. Each row holds until the next starts. */
struct op_compact_table {
	/*
	 * The index of each bucket's first row, and last the number of rows. It is never 0, since
	 * row 0 is an empty row that covers the chunk's start.
	 */
	uint16_t firsts[OP_COMPACT_BUCKETS + 1];
	struct op_compact_row rows[];
};

static inline size_t op_compact_table_size(const struct op_compact_table *table)
{
	return sizeof(*table) + table->firsts[OP_COMPACT_BUCKETS] * sizeof(*table->rows);
}

/* Whether `size` bytes from another process are a table that is safe to search. */
bool op_compact_table_is_sound(const struct op_compact_table *table, size_t size);

/* The row at a file offset, which must lie in the table's chunk. */
struct op_compact_row op_compact_find(const struct op_compact_table *table, uint64_t offset);

/*
 * Packs a row, or returns the empty one if the values do not fit. The offsets are in bytes. Those
 * of the return address and the frame pointer count from the CFA, and 0 means "still in its
 * register".
 */
struct op_compact_row op_compact_make(const struct op_arch *arch, uint64_t cfa_base,
				      int64_t cfa_offset, int64_t ra_offset, int64_t fp_offset);

/* The row as a rule. Sets only the bytes of `rule` that are in use. */
void op_compact_expand(const struct op_arch *arch, struct op_compact_row row,
		       struct op_unwind_rule *rule);

/* Builds a table from rows that come in order. Starts as all zeros. */
struct op_compact_writer {
	OP_VECTOR(struct op_compact_row) rows;
	/* How many of `firsts` are set, and where the last row ends. */
	size_t buckets;
	uint32_t end;
	uint16_t firsts[OP_COMPACT_BUCKETS + 1];
};

/* `start` is an offset in the chunk. A row that is out of order or finds no room is left out. */
void op_compact_writer_add(struct op_compact_writer *writer, uint32_t start, uint32_t size,
			   struct op_compact_row row);

/* Appends the table, unless it has no row, and frees the writer's memory. */
void op_compact_writer_finish(struct op_compact_writer *writer, struct op_buffer *table);

#endif
