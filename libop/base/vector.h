/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* A growing array. All zeros is an empty one. Growth moves the items. */
#ifndef OP_BASE_VECTOR_H
#define OP_BASE_VECTOR_H

#include "libop/base/error.h"

#define OP_VECTOR(type)          \
	struct {                 \
		type *items;     \
		size_t count;    \
		size_t capacity; \
	}

/* `items_pointer` is the address of the vector's `items`. */
OP_MUST_CHECK struct op_error *op_vector_grow(void *items_pointer, size_t *capacity, size_t wanted,
					      size_t item_size);

/* Makes room for `wanted` items in all. */
#define op_vector_reserve(vector, wanted)                                        \
	((wanted) <= (vector)->capacity ?                                        \
		 NULL :                                                          \
		 op_vector_grow(&(vector)->items, &(vector)->capacity, (wanted), \
				sizeof(__typeof__(*(vector)->items))))

/* Returns an error, like op_vector_reserve(). */
#define op_vector_push(vector, ...)                                                         \
	__extension__({                                                                     \
		struct op_error *no_room_ = op_vector_reserve(vector, (vector)->count + 1); \
		if (!no_room_) {                                                            \
			(vector)->items[(vector)->count] = (__VA_ARGS__);                   \
			(vector)->count++;                                                  \
		}                                                                           \
		no_room_;                                                                   \
	})

/* Declares `item`, a pointer to each item in turn. */
#define op_vector_for_each(item, vector)                             \
	for (__typeof__(*(vector)->items) *(item) = (vector)->items; \
	     (item) && (item) < (vector)->items + (vector)->count; (item)++)

/* Drops the items for which the condition on the pointer `item` is false. */
#define op_vector_keep_if(item, vector, ...)                        \
	do {                                                        \
		size_t kept_ = 0;                                   \
		op_vector_for_each(item, vector)                    \
			if (__VA_ARGS__)                            \
				(vector)->items[kept_++] = *(item); \
		(vector)->count = kept_;                            \
	} while (0)

/* As qsort(), but does nothing if the items are in order. `items` may be NULL if there are none. */
void op_sort(void *items, size_t count, size_t size, int (*compare)(const void *, const void *));

#define op_vector_sort(vector, compare) \
	op_sort((vector)->items, (vector)->count, sizeof(__typeof__(*(vector)->items)), compare)

/* Takes the address of any vector, so it also serves OP_SCOPED(). */
void op_vector_deinit(void *vector);

/* For arrays whose items start with a 64-bit key: their order, and a binary search. */
static inline uint64_t op_key_of(const void *item)
{
	return *(const uint64_t *)item;
}

static inline int op_compare_keys(const void *left, const void *right)
{
	return OP_COMPARE(op_key_of(left), op_key_of(right));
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
