// SPDX-License-Identifier: LGPL-2.1-or-later
#include "libop/base/radix.h"

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#include "libop/base/memory.h"

#define WIDEST_DIGIT 11
#define NARROWEST_DIGIT 4

struct sorting {
	char *from, *to;
	size_t count, size;
};

static inline uint64_t key_of(const char *item, struct op_radix_key key)
{
	uint64_t wide;
	uint32_t narrow;

	if (key.size == sizeof(wide)) {
		memcpy(&wide, item + key.offset, sizeof(wide));
		return wide;
	}
	memcpy(&narrow, item + key.offset, sizeof(narrow));
	return narrow;
}

static bool is_sorted(struct sorting sorting, const struct op_radix_key *keys, size_t key_count)
{
	for (size_t i = 1; i < sorting.count; i++) {
		const char *item = sorting.from + i * sorting.size;
		int order = 0;

		for (size_t k = 0; k < key_count && !order; k++)
			order = OP_COMPARE(key_of(item - sorting.size, keys[k]),
					   key_of(item, keys[k]));
		if (order > 0)
			return false;
	}
	return true;
}

static uint64_t differing_bits(struct sorting sorting, struct op_radix_key key)
{
	uint64_t first = key_of(sorting.from, key), bits = 0;

	for (size_t i = 1; i < sorting.count; i++)
		bits |= first ^ key_of(sorting.from + i * sorting.size, key);
	return bits;
}

static inline void move_item(char *to, const char *from, size_t size)
{
	/* With a constant size there is no call. */
	if (size == 16)
		memcpy(to, from, 16);
	else if (size == 24)
		memcpy(to, from, 24);
	else if (size == 32)
		memcpy(to, from, 32);
	else
		memcpy(to, from, size);
}

static void deal(struct sorting sorting, struct op_radix_key key, int shift, int width)
{
	const char *end = sorting.from + sorting.count * sorting.size;
	size_t mask = ((size_t)1 << width) - 1, starts[1 << WIDEST_DIGIT];

	memset(starts, 0, (mask + 1) * sizeof(*starts));
	for (const char *item = sorting.from; item < end; item += sorting.size)
		starts[key_of(item, key) >> shift & mask]++;
	for (size_t digit = 0, sum = 0; digit <= mask; digit++) {
		sum += starts[digit];
		starts[digit] = sum - starts[digit];
	}
	for (const char *item = sorting.from; item < end; item += sorting.size)
		move_item(sorting.to + starts[key_of(item, key) >> shift & mask]++ * sorting.size,
			  item, sorting.size);
}

struct op_error *op_radix_sort(void *items, size_t count, size_t size,
			       const struct op_radix_key *keys, size_t key_count)
{
	struct sorting sorting = { items, NULL, count, size };

	if (is_sorted(sorting, keys, key_count))
		return NULL;

	OP_AUTO_FREE char *aside = sorting.to = malloc(count * size);
	int width = OP_MIN(OP_MAX(64 - __builtin_clzll(count), NARROWEST_DIGIT), WIDEST_DIGIT);

	if (!aside)
		return op_error_no_memory();
	op_memory_populate(aside, count * size);
	while (key_count--) {
		for (uint64_t bits = differing_bits(sorting, keys[key_count]); bits;) {
			int shift = __builtin_ctzll(bits);

			deal(sorting, keys[key_count], shift, width);
			sorting = (struct sorting){ sorting.to, sorting.from, count, size };
			bits &= ~(((UINT64_C(1) << width) - 1) << shift);
		}
	}
	if (sorting.from != items)
		memcpy(items, sorting.from, count * size);
	return NULL;
}
