// SPDX-License-Identifier: GPL-2.0-or-later
#include "libop/unwind/compact_writer.h"

#include <string.h>

/* One for the first of all, one for a gap, the row itself, and one to end it. */
#define ROWS_FOR_ONE 4

static void start_buckets(struct op_compact_writer *writer, size_t count)
{
	while (writer->buckets < count)
		writer->firsts[writer->buckets++] = (uint16_t)writer->rows.count;
}

static void change_at(struct op_compact_writer *writer, uint32_t start, struct op_compact_row brief)
{
	brief.start = writer->rows.items[writer->rows.count - 1].start;
	if (start == OP_COMPACT_CHUNK ||
	    !memcmp(&brief, &writer->rows.items[writer->rows.count - 1], sizeof(brief)))
		return;
	start_buckets(writer, op_compact_bucket(start) + 1);
	brief.start = start % OP_COMPACT_BUCKET;
	writer->rows.items[writer->rows.count++] = brief;
}

void op_compact_writer_add(struct op_compact_writer *writer, uint32_t start, uint32_t size,
			   struct op_compact_row brief)
{
	size_t room = writer->rows.count + ROWS_FOR_ONE;

	if (start < writer->end || start >= OP_COMPACT_CHUNK || size > OP_COMPACT_CHUNK - start ||
	    room > UINT16_MAX || !op_succeeds(op_vector_reserve(&writer->rows, room)))
		return;
	if (!writer->rows.count)
		writer->rows.items[writer->rows.count++] = (struct op_compact_row){ 0 };
	if (start > writer->end)
		change_at(writer, writer->end, (struct op_compact_row){ 0 });
	change_at(writer, start, brief);
	writer->end = start + size;
}

void op_compact_writer_finish(struct op_compact_writer *writer, struct op_buffer *table)
{
	struct op_compact_table head = { 0 };

	if (!writer->rows.count)
		return;
	change_at(writer, writer->end, (struct op_compact_row){ 0 });
	start_buckets(writer, OP_COUNT_OF(writer->firsts));
	memcpy(head.firsts, writer->firsts, sizeof(head.firsts));
	op_buffer_append(table, &head, sizeof(head));
	op_buffer_append(table, writer->rows.items,
			 writer->rows.count * sizeof(struct op_compact_row));
	op_vector_deinit(&writer->rows);
}
