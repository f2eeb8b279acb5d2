// SPDX-License-Identifier: GPL-2.0-or-later
#include "libop/store/counts.h"

#include "libop/store/records.h"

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
	return OP_ORDER_BY(OP_COMPARE(a->event, b->event), OP_COMPARE(a->context, b->context));
}

static int compare_counts(const void *left, const void *right)
{
	const struct op_count *a = left, *b = right;

	return OP_ORDER_BY(compare_groups(a, b), OP_COMPARE(a->stack, b->stack));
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

static void encode_arc(struct op_buffer *body, const struct op_count *arc)
{
	op_buffer_append_varint(body, arc->event);
	op_buffer_append_varint(body, arc->context);
	op_buffer_append_varint(body, arc->stack);
	op_buffer_append_varint(body, arc->weight);
}

void op_counts_encode(op_count_list *counts, struct op_buffer *blob)
{
	OP_AUTO_BUFFER struct op_buffer groups = { 0 };
	OP_AUTO_BUFFER struct op_buffer arcs = { 0 };
	const struct op_count *sorted = counts->items;

	op_counts_sum(counts);
	for (size_t start = 0, end = 0; start < counts->count; start = end) {
		while (end < counts->count && !op_count_is_arc(&sorted[end]) &&
		       !compare_groups(&sorted[start], &sorted[end]))
			end++;
		if (end > start)
			encode_group(&groups, &sorted[start], end - start);
		else
			encode_arc(&arcs, &sorted[end++]);
	}
	op_record_append(blob, OP_TAG_COUNTS, &groups);
	op_record_append(blob, OP_TAG_ARCS, &arcs);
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

static struct op_error *decode_group(struct op_cursor *cursor, op_count_list *counts)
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
		OP_TRY(op_vector_push(counts, count));
	}
	return NULL;
}

static struct op_error *decode_arc(struct op_cursor *cursor, op_count_list *counts)
{
	struct op_count arc = { .event = as_id(op_cursor_varint(cursor)) };

	arc.context = as_id(op_cursor_varint(cursor));
	arc.stack = as_id(op_cursor_varint(cursor));
	arc.weight = op_cursor_varint(cursor);
	return cursor->failed ? op_sql_damaged("arcs are cut short") : op_vector_push(counts, arc);
}

struct op_error *op_counts_decode(const struct op_buffer *blob, op_count_list *counts)
{
	struct op_cursor records = op_cursor_over(blob->bytes, blob->size, false), body;

	for (uint64_t tag; op_record_next(&records, &tag, &body);) {
		while (tag == OP_TAG_COUNTS && op_cursor_left(&body))
			OP_TRY(decode_group(&body, counts));
		while (tag == OP_TAG_ARCS && op_cursor_left(&body))
			OP_TRY(decode_arc(&body, counts));
	}
	return records.failed ? op_sql_damaged("a record is cut short") : NULL;
}

struct op_error *op_counts_append_packed(void *list, struct op_sql_row *row)
{
	OP_AUTO_BUFFER struct op_buffer blob = { 0 };

	OP_TRY(op_blob_unpack(row, &blob));
	return op_counts_decode(&blob, list);
}

struct op_error *op_counts_add_packed(void *counts, struct op_sql_row *row)
{
	OP_SCOPED(op_vector_deinit) op_count_list list = { 0 };

	OP_TRY(op_counts_append_packed(&list, row));
	op_vector_for_each(count, &list)
		OP_TRY(op_counts_add(counts, count));
	return NULL;
}
