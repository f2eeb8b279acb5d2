// SPDX-License-Identifier: GPL-2.0-or-later
#include "daemon/process/address_space.h"

#include <string.h>

static uint64_t last_version;

void address_space_deinit(struct address_space *space)
{
	op_vector_for_each(mapping, &space->mappings)
		image_release(mapping->image);
	op_vector_deinit(&space->mappings);
	space->version = 0;
}

struct address_gap address_space_gap(const struct address_space *space, uint64_t address)
{
	size_t above = address_space_first_ending_above(space, address);
	uint64_t start = above ? space->mappings.items[above - 1].end : 0;
	uint64_t end =
		above < space->mappings.count ? space->mappings.items[above].start : UINT64_MAX;

	return (struct address_gap){ start, end - start };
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
	space->version = ++last_version;
	return NULL;
}

struct op_error *address_space_copy(const struct address_space *space, struct address_space *copy)
{
	copy->version = ++last_version;
	op_vector_for_each(mapping, &space->mappings) {
		OP_TRY(op_vector_push(&copy->mappings, *mapping));
		image_hold(mapping->image);
	}
	return NULL;
}
