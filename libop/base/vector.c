// SPDX-License-Identifier: LGPL-2.1-or-later
#include "libop/base/vector.h"

#include <string.h>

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

void op_sort(void *items, size_t count, size_t size, int (*compare)(const void *, const void *))
{
	const char *bytes = items;
	size_t ordered = 1;

	while (ordered < count &&
	       compare(bytes + (ordered - 1) * size, bytes + ordered * size) <= 0)
		ordered++;
	if (ordered < count)
		qsort(items, count, size, compare);
}

void op_vector_deinit(void *vector)
{
	OP_VECTOR(void) any;

	memcpy(&any, vector, sizeof(any));
	free(any.items);
	memset(vector, 0, sizeof(any));
}
