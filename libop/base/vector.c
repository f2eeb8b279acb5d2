// SPDX-License-Identifier: LGPL-2.1-or-later
#include "libop/base/vector.h"

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#include "libop/base/memory.h"

#define MOST_PREPARED_BYTES ((size_t)16 << 20)

struct op_error *op_vector_grow(void *items_pointer, size_t *capacity, size_t wanted,
				size_t item_size)
{
	size_t doubled = *capacity <= SIZE_MAX / 2 ? *capacity * 2 : SIZE_MAX;
	size_t grown = OP_MAX(OP_MAX(doubled, wanted), 8);
	void *items;

	memcpy(&items, items_pointer, sizeof(items));
	items = reallocarray(items, grown, item_size);
	if (!items)
		return op_error_no_memory();
	memcpy(items_pointer, &items, sizeof(items));
	*capacity = grown;
	return NULL;
}

void op_vector_prepare(void *items_pointer, size_t count, size_t *capacity, size_t more,
		       size_t item_size)
{
	char *items;

	/* The guess may come from a damaged file. */
	more = OP_MIN(more, MOST_PREPARED_BYTES / item_size);
	/* The half on top is only address space until it is used. */
	if (count + more > *capacity &&
	    !op_succeeds(
		    op_vector_grow(items_pointer, capacity, count + more + more / 2, item_size)))
		return;
	memcpy(&items, items_pointer, sizeof(items));
	if (more)
		op_memory_populate(items + count * item_size, more * item_size);
}

/* Merges from the back, so only the second run needs room. False if there is none. */
static bool merge(char *items, size_t first, size_t second, size_t size,
		  int (*compare)(const void *, const void *))
{
	OP_AUTO_FREE char *aside = malloc(second * size);

	if (!aside)
		return false;
	memcpy(aside, items + first * size, second * size);
	while (second) {
		char *place = items + (first + second - 1) * size;
		bool first_is_later = first && compare(items + (first - 1) * size,
						       aside + (second - 1) * size) > 0;

		memcpy(place, first_is_later ? items + --first * size : aside + --second * size,
		       size);
	}
	return true;
}

static size_t count_ordered(const char *items, size_t count, size_t size,
			    int (*compare)(const void *, const void *))
{
	size_t ordered = 1;

	while (ordered < count &&
	       compare(items + (ordered - 1) * size, items + ordered * size) <= 0)
		ordered++;
	return ordered;
}

void op_sort(void *items, size_t count, size_t size, int (*compare)(const void *, const void *))
{
	char *bytes = items;
	size_t ordered = count_ordered(bytes, count, size, compare), rest = count - ordered;

	if (ordered >= count)
		return;
	if (ordered >= count / 8) {
		if (count_ordered(bytes + ordered * size, rest, size, compare) < rest)
			qsort(bytes + ordered * size, rest, size, compare);
		if (merge(bytes, ordered, rest, size, compare))
			return;
	}
	qsort(items, count, size, compare);
}

void op_vector_deinit(void *vector)
{
	OP_VECTOR(void) any;

	memcpy(&any, vector, sizeof(any));
	free(any.items);
	memset(vector, 0, sizeof(any));
}
