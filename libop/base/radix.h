/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Sorts by numbers, in linear time. For large arrays that is several times faster than qsort(). */
#ifndef OP_BASE_RADIX_H
#define OP_BASE_RADIX_H

#include "libop/base/error.h"

/* An unsigned member or a pointer, of four or eight bytes. */
struct op_radix_key {
	size_t offset;
	size_t size;
};

#define OP_RADIX_KEY(type, member)                                  \
	{                                                           \
		offsetof(type, member), sizeof(((type *)0)->member) \
	}

/* The first key counts most. Equal items keep their order. */
OP_MUST_CHECK struct op_error *op_radix_sort(void *items, size_t count, size_t size,
					     const struct op_radix_key *keys, size_t key_count);

/* `keys` is an array. */
#define op_vector_radix_sort(vector, keys)                                                    \
	op_radix_sort((vector)->items, (vector)->count, sizeof(__typeof__(*(vector)->items)), \
		      keys, OP_COUNT_OF(keys))

#endif
