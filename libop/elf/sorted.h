/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Arrays whose items start with a 64-bit key, and are kept in its order. */
#ifndef OP_ELF_SORTED_H
#define OP_ELF_SORTED_H

#include <stdint.h>

#include "libop/base/macros.h"

static inline int op_compare_keys(const void *left, const void *right)
{
	return OP_COMPARE(*(const uint64_t *)left, *(const uint64_t *)right);
}

/* How many items have a key of `key` or less. */
static inline size_t op_count_up_to(const void *items, size_t count, size_t item_size, uint64_t key)
{
	size_t low = 0;

	while (low < count) {
		size_t middle = low + (count - low) / 2;

		if (op_compare_keys((const char *)items + middle * item_size, &key) <= 0)
			low = middle + 1;
		else
			count = middle;
	}
	return low;
}

#define op_vector_count_up_to(vector, key) \
	op_count_up_to((vector)->items, (vector)->count, sizeof(*(vector)->items), key)

#endif
