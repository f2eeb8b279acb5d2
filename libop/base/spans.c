// SPDX-License-Identifier: LGPL-2.1-or-later
#include "libop/base/spans.h"

static int compare_spans(const void *left, const void *right)
{
	const struct op_span *a = left, *b = right;

	return OP_ORDER_BY(OP_COMPARE(a->start, b->start), OP_COMPARE(b->size, a->size),
			   OP_COMPARE(b->item, a->item));
}

/* Of the first `count` spans, one more than the index of the last that holds `position`, or 0. */
static size_t last_open(const op_spans *spans, size_t count, uint64_t position)
{
	while (count && position - spans->items[count - 1].start >= spans->items[count - 1].size)
		count = spans->items[count - 1].outer;
	return count;
}

void op_spans_index(op_spans *spans)
{
	op_vector_sort(spans, compare_spans);
	for (size_t i = 0; i < spans->count; i++)
		spans->items[i].outer = (uint32_t)last_open(spans, i, spans->items[i].start);
}

const struct op_span *op_spans_find(const op_spans *spans, uint64_t position)
{
	size_t found = last_open(spans, op_vector_count_up_to(spans, position), position);

	return found ? &spans->items[found - 1] : NULL;
}

const struct op_span *op_spans_find_next(const op_spans *spans, const struct op_span *span,
					 uint64_t position)
{
	size_t found = last_open(spans, span->outer, position);

	return found ? &spans->items[found - 1] : NULL;
}
