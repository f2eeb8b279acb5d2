// SPDX-License-Identifier: GPL-2.0-or-later
#include "libop/store/counts.h"

#include "libop/base/cursor.h"

static uint64_t saturating_sum(uint64_t a, uint64_t b)
{
	return a + b < a ? UINT64_MAX : a + b;
}

static void add_to(struct op_count *sum, const struct op_count *count)
{
	sum->samples = saturating_sum(sum->samples, count->samples);
	sum->weight = saturating_sum(sum->weight, count->weight);
}

struct op_error *op_counts_add(struct op_table *counts, const struct op_count *count)
{
	struct op_count *sum = op_table_insert(counts, count, NULL);

	if (!sum)
		return op_error_no_memory();
	add_to(sum, count);
	return NULL;
}

op_count_list op_counts_take_list(struct op_table *counts)
{
	op_count_list list = { (void *)op_steal(counts->entries), counts->count, counts->capacity };

	op_table_deinit(counts);
	return list;
}

static int compare_groups(const struct op_count *a, const struct op_count *b)
{
	return a->event != b->event ? OP_COMPARE(a->event, b->event) :
				      OP_COMPARE(a->context, b->context);
}

static int compare_counts(const void *left, const void *right)
{
	const struct op_count *a = left, *b = right;
	int order = compare_groups(a, b);

	return order ? order : OP_COMPARE(a->stack, b->stack);
}

void op_counts_sum(op_count_list *counts)
{
	struct op_count *all = counts->items;
	size_t kept = 0;

	if (!counts->count)
		return;
	op_vector_sort(counts, compare_counts);
	for (size_t i = 1; i < counts->count; i++) {
		if (compare_counts(&all[kept], &all[i]))
			all[++kept] = all[i];
		else
			add_to(&all[kept], &all[i]);
	}
	counts->count = kept + 1;
}

/* To compress well, writes by column, and each weight as its excess over the least period. */
static void encode_group(struct op_buffer *plain, const struct op_count *counts, size_t length)
{
	uint64_t period = UINT64_MAX;

	for (size_t i = 0; i < length; i++)
		period = OP_MIN(period, counts[i].weight / OP_MAX(counts[i].samples, 1));
	op_buffer_append_varint(plain, counts->event);
	op_buffer_append_varint(plain, counts->context);
	op_buffer_append_varint(plain, length);
	op_buffer_append_varint(plain, period);
	for (size_t i = 0; i < length; i++)
		op_buffer_append_varint(plain, counts[i].stack - (i ? counts[i - 1].stack : 0));
	for (size_t i = 0; i < length; i++)
		op_buffer_append_varint(plain, counts[i].samples);
	for (size_t i = 0; i < length; i++)
		op_buffer_append_varint(plain, counts[i].weight - counts[i].samples * period);
}

struct op_error *op_counts_pack(op_count_list *counts, struct op_buffer *packed)
{
	OP_AUTO_BUFFER struct op_buffer plain = { 0 };
	const struct op_count *sorted = counts->items;

	op_counts_sum(counts);
	for (size_t start = 0, end = 0; start < counts->count; start = end) {
		while (end < counts->count && !compare_groups(&sorted[start], &sorted[end]))
			end++;
		encode_group(&plain, &sorted[start], end - start);
	}
	return op_blob_pack(&plain, packed);
}

static struct op_cursor take_column(struct op_cursor *cursor, uint64_t length)
{
	struct op_cursor column = *cursor;

	for (; length && !cursor->failed; length--)
		op_cursor_varint(cursor);
	return column;
}

/* A number too large for an id becomes one that no session has. */
static uint32_t as_id(uint64_t number)
{
	return (uint32_t)OP_MIN(number, OP_NONE);
}

typedef struct op_error *count_taker(void *counts, const struct op_count *count);

static struct op_error *decode_group(struct op_cursor *cursor, count_taker *take, void *counts)
{
	struct op_count count = { .event = as_id(op_cursor_varint(cursor)) };

	count.context = as_id(op_cursor_varint(cursor));

	uint64_t length = op_cursor_varint(cursor);
	uint64_t period = op_cursor_varint(cursor);
	struct op_cursor stacks = take_column(cursor, length);
	struct op_cursor samples = take_column(cursor, length);
	struct op_cursor weights = take_column(cursor, length);

	if (cursor->failed)
		return op_sql_damaged("counts are cut short");
	for (; length; length--) {
		count.stack = as_id(saturating_sum(count.stack, op_cursor_varint(&stacks)));
		count.samples = op_cursor_varint(&samples);
		count.weight = count.samples * period + op_cursor_varint(&weights);
		OP_TRY(take(counts, &count));
	}
	return NULL;
}

static struct op_error *decode_blob(struct op_sql_row *row, count_taker *take, void *counts)
{
	OP_AUTO_BUFFER struct op_buffer plain = { 0 };

	OP_TRY(op_blob_unpack(row, &plain));
	for (struct op_cursor cursor = op_cursor_over(plain.bytes, plain.size, false);
	     op_cursor_left(&cursor);)
		OP_TRY(decode_group(&cursor, take, counts));
	return NULL;
}

static struct op_error *add_to_table(void *table, const struct op_count *count)
{
	return op_counts_add(table, count);
}

struct op_error *op_counts_add_packed(void *counts, struct op_sql_row *row)
{
	return decode_blob(row, add_to_table, counts);
}

static struct op_error *append_to_list(void *list, const struct op_count *count)
{
	return op_vector_push((op_count_list *)list, *count);
}

struct op_error *op_counts_append_packed(void *list, struct op_sql_row *row)
{
	return decode_blob(row, append_to_list, list);
}
