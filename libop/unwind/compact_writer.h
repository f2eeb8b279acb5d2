/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Lays rows out as a struct op_compact_table. */
#ifndef OP_UNWIND_COMPACT_WRITER_H
#define OP_UNWIND_COMPACT_WRITER_H

#include "libop/base/buffer.h"
#include "libop/base/vector.h"
#include "libop/unwind/compact.h"

/* Starts as all zeros. */
struct op_compact_writer {
	OP_VECTOR(struct op_compact_row) rows;
	/* How many of `firsts` are set, and where the last row ends. */
	size_t buckets;
	uint32_t end;
	uint16_t firsts[OP_COMPACT_BUCKETS + 1];
};

/* `start` counts from the chunk's. A row that is out of order, or finds no room, is left out. */
void op_compact_writer_add(struct op_compact_writer *writer, uint32_t start, uint32_t size,
			   struct op_compact_row brief);

/* Appends the table, unless it has no row, and frees the writer's memory. */
void op_compact_writer_finish(struct op_compact_writer *writer, struct op_buffer *table);

#endif
