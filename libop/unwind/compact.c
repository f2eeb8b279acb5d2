// SPDX-License-Identifier: GPL-2.0-or-later
#include "libop/unwind/compact.h"

#define MAX_CFA_OFFSET 4095
#define MAX_RA_OFFSET 127
#define MAX_FP_OFFSET 15
/* Adding a row may take a first row, a gap before the new row, and an end behind it. */
#define ROWS_FOR_ONE 4

struct op_compact_row op_compact_make(const struct op_arch *arch, uint64_t cfa_base,
				      int64_t cfa_offset, int64_t ra_offset, int64_t fp_offset)
{
	int shift = __builtin_ctz(arch->word);
	uint64_t cfa_words = (uint64_t)cfa_offset >> shift;
	uint64_t ra_words = -(uint64_t)ra_offset >> shift;
	uint64_t fp_words = fp_offset ? ((uint64_t)ra_offset - (uint64_t)fp_offset) >> shift : 0;

	if ((cfa_base != arch->sp && cfa_base != arch->fp) ||
	    ((uint64_t)(cfa_offset | ra_offset | fp_offset) & (arch->word - 1U)) ||
	    cfa_words >= MAX_CFA_OFFSET || ra_words > MAX_RA_OFFSET || fp_words > MAX_FP_OFFSET ||
	    (fp_offset && (!ra_words || !fp_words)) || (!ra_words && arch->link == OP_NO_REGISTER))
		return (struct op_compact_row){ 0 };
	return (struct op_compact_row){ .cfa_offset = (cfa_words + 1) & MAX_CFA_OFFSET,
					.from_fp = cfa_base == arch->fp,
					.ra_offset = ra_words & MAX_RA_OFFSET,
					.fp_offset = fp_words & MAX_FP_OFFSET };
}

void op_compact_expand(const struct op_arch *arch, struct op_compact_row row,
		       struct op_unwind_rule *rule)
{
	int32_t ra_offset = -(int32_t)row.ra_offset * arch->word;

	rule->kind = OP_RULE_STEP;
	rule->flags = OP_RULE_COMPACT;
	rule->saved_count = 0;
	rule->cfa = (struct op_unwind_value){ .base = row.from_fp ? arch->fp : arch->sp,
					      .offset = (row.cfa_offset - 1) * arch->word };
	rule->return_address = op_unwind_word_at(OP_UNWIND_CFA, ra_offset);
	if (!row.ra_offset && arch->link != OP_NO_REGISTER)
		rule->return_address = (struct op_unwind_value){ .base = arch->link };
	if (row.fp_offset)
		op_unwind_rule_save(
			rule, arch->fp,
			op_unwind_word_at(OP_UNWIND_CFA, ra_offset - row.fp_offset * arch->word));
}

bool op_compact_table_is_sound(const struct op_compact_table *table, size_t size)
{
	bool is_sound =
		size > sizeof(*table) && table->firsts[0] && size == op_compact_table_size(table);

	for (size_t i = 0; is_sound && i < OP_COMPACT_BUCKETS; i++)
		is_sound = table->firsts[i] <= table->firsts[i + 1];
	return is_sound;
}

static size_t bucket_of(uint64_t offset)
{
	return (size_t)(offset % OP_COMPACT_CHUNK / OP_COMPACT_BUCKET);
}

struct op_compact_row op_compact_find(const struct op_compact_table *table, uint64_t offset)
{
	size_t next = table->firsts[bucket_of(offset)], end = table->firsts[bucket_of(offset) + 1];

	while (next < end && table->rows[next].start <= offset % OP_COMPACT_BUCKET)
		next++;
	return table->rows[next - 1];
}

static void start_buckets(struct op_compact_writer *writer, size_t count)
{
	while (writer->buckets < count)
		writer->firsts[writer->buckets++] = (uint16_t)writer->rows.count;
}

static void change_at(struct op_compact_writer *writer, uint32_t start, struct op_compact_row row)
{
	row.start = writer->rows.items[writer->rows.count - 1].start;
	if (start == OP_COMPACT_CHUNK ||
	    !memcmp(&row, &writer->rows.items[writer->rows.count - 1], sizeof(row)))
		return;
	start_buckets(writer, bucket_of(start) + 1);
	row.start = start % OP_COMPACT_BUCKET;
	writer->rows.items[writer->rows.count++] = row;
}

void op_compact_writer_add(struct op_compact_writer *writer, uint32_t start, uint32_t size,
			   struct op_compact_row row)
{
	size_t room = writer->rows.count + ROWS_FOR_ONE;

	if (start < writer->end || start >= OP_COMPACT_CHUNK || size > OP_COMPACT_CHUNK - start ||
	    room > UINT16_MAX || !op_succeeds(op_vector_reserve(&writer->rows, room)))
		return;
	if (!writer->rows.count)
		writer->rows.items[writer->rows.count++] = (struct op_compact_row){ 0 };
	if (start > writer->end)
		change_at(writer, writer->end, (struct op_compact_row){ 0 });
	change_at(writer, start, row);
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
