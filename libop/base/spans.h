/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Ranges that may nest, searched for the innermost one at a position. */
#ifndef OP_BASE_SPANS_H
#define OP_BASE_SPANS_H

#include "libop/base/vector.h"

struct op_span {
	uint64_t start;
	uint64_t size;
	/* The owner's index of what the span stands for. */
	uint32_t item;
	/* One more than the index of the last earlier span that is still open here, or 0. */
	uint32_t outer;
};

typedef OP_VECTOR(struct op_span) op_spans;

static inline OP_MUST_CHECK struct op_error *op_spans_add(op_spans *spans, uint64_t start,
							  uint64_t size, size_t item)
{
	return op_vector_push(spans, (struct op_span){ start, size, (uint32_t)item, 0 });
}

/* Must follow any additions before the next search. Of equal spans the lowest item is found. */
void op_spans_index(op_spans *spans);

const struct op_span *op_spans_find(const op_spans *spans, uint64_t position);

/* The next span further out that holds `position` too, or NULL. */
const struct op_span *op_spans_find_next(const op_spans *spans, const struct op_span *span,
					 uint64_t position);

#define op_spans_for_each_at(span, spans, position)                                 \
	for (const struct op_span *(span) = op_spans_find(spans, position); (span); \
	     (span) = op_spans_find_next(spans, span, position))

#endif
