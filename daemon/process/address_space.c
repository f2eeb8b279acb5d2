// SPDX-License-Identifier: GPL-2.0-or-later
#include "daemon/process/address_space.h"

#include <string.h>

void address_space_deinit(struct address_space *space)
{
	op_vector_for_each(mapping, &space->mappings)
		image_release(mapping->image);
	op_vector_deinit(&space->mappings);
}

size_t address_space_first_ending_above(const struct address_space *space, uint64_t address)
{
	size_t low = 0, high = space->mappings.count;

	while (low < high) {
		size_t middle = low + (high - low) / 2;

		if (space->mappings.items[middle].end <= address)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

struct mapping *address_space_find(const struct address_space *space, uint64_t address)
{
	size_t index = address_space_first_ending_above(space, address);

	if (index == space->mappings.count || space->mappings.items[index].start > address)
		return NULL;
	return &space->mappings.items[index];
}

struct op_error *address_space_map(struct address_space *space, struct mapping mapping)
{
	size_t count = space->mappings.count;

	if (mapping.start >= mapping.end)
		return NULL;
	OP_TRY(op_vector_reserve(&space->mappings, count + 2));

	struct mapping *all = space->mappings.items;
	size_t first = address_space_first_ending_above(space, mapping.start);
	size_t after = first;
	struct mapping pieces[3];
	size_t piece_count = 0;

	while (after < count && all[after].start < mapping.end)
		after++;
	if (first < after && all[first].start < mapping.start) {
		pieces[piece_count] = all[first];
		pieces[piece_count++].end = mapping.start;
	}
	if (mapping.image)
		pieces[piece_count++] = mapping;
	if (first < after && all[after - 1].end > mapping.end) {
		struct mapping tail = all[after - 1];

		tail.offset += mapping.end - tail.start;
		tail.start = mapping.end;
		pieces[piece_count++] = tail;
	}
	for (size_t i = 0; i < piece_count; i++)
		image_hold(pieces[i].image);
	for (size_t i = first; i < after; i++)
		image_release(all[i].image);
	memmove(&all[first + piece_count], &all[after], (count - after) * sizeof(*all));
	memcpy(&all[first], pieces, piece_count * sizeof(*all));
	space->mappings.count = count - (after - first) + piece_count;
	return NULL;
}

struct op_error *address_space_copy(const struct address_space *space, struct address_space *copy)
{
	op_vector_for_each(mapping, &space->mappings) {
		OP_TRY(op_vector_push(&copy->mappings, *mapping));
		image_hold(mapping->image);
	}
	return NULL;
}
