// SPDX-License-Identifier: LGPL-2.1-or-later
#include "libop/base/vector.h"

#include <string.h>

#define DIGITS 1024
#define FEWEST_TO_PRESORT 128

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

/* One pass of a radix sort. */
static void deal(const char *from, char *to, size_t count, size_t size, op_sort_key *key, int shift)
{
	size_t starts[DIGITS + 1] = { 0 };

	for (size_t i = 0; i < count; i++)
		starts[(key(from + i * size) >> shift) % DIGITS + 1]++;
	for (size_t digit = 1; digit < DIGITS; digit++)
		starts[digit] += starts[digit - 1];
	for (size_t i = 0; i < count; i++, from += size)
		memcpy(to + starts[(key(from) >> shift) % DIGITS]++ * size, from, size);
}

void op_presort(void *items, size_t count, size_t size, op_sort_key *key)
{
	char *from = items;
	uint64_t differing = 0;
	bool is_sorted = true;

	for (size_t i = 1; i < count; i++) {
		uint64_t last = key(from + (i - 1) * size), next = key(from + i * size);

		differing |= last ^ next;
		is_sorted &= last <= next;
	}

	OP_AUTO_FREE char *spare =
		is_sorted || count < FEWEST_TO_PRESORT ? NULL : malloc(count * size);

	while (spare && differing) {
		char *to = from == items ? spare : items;
		int shift = __builtin_ctzll(differing);

		deal(from, to, count, size, key, shift);
		differing &= ~((uint64_t)(DIGITS - 1) << shift);
		from = to;
	}
	if (from != items)
		memcpy(items, from, count * size);
}

void op_vector_deinit(void *vector)
{
	OP_VECTOR(void) any;

	memcpy(&any, vector, sizeof(any));
	free(any.items);
	memset(vector, 0, sizeof(any));
}
