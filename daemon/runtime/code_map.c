// SPDX-License-Identifier: GPL-2.0-or-later
#include "daemon/runtime/code_map.h"

#include "libop/base/clock.h"

#define LARGEST_RANGE (UINT64_C(64) << 20)
#define MOST_LINKS (UINT32_C(8) << 20)
/* A few lines must not be able to cost what millions of real ones do. */
#define FREE_LINKS (2 * (LARGEST_RANGE >> CODE_BLOCK_BITS))
#define LINKS_FOR_EACH_RANGE 64
/* Some runtimes announce code just after it has begun to run. */
#define LATE_ANNOUNCEMENT_NS (100 * OP_NS_PER_MS)

struct block {
	uint64_t number;
	/* A link's index plus one, or 0. */
	uint32_t newest;
};

void code_map_init(struct code_map *map)
{
	*map = (struct code_map){ .changed_blocks = OP_TABLE_INIT_SET(uint64_t),
				  .blocks = OP_TABLE_INIT_KEYED(struct block, number) };
}

void code_map_deinit(struct code_map *map)
{
	op_string_pool_deinit(&map->names);
	op_table_deinit(&map->changed_blocks);
	op_vector_deinit(&map->ranges);
	op_table_deinit(&map->blocks);
	op_vector_deinit(&map->links);
}

struct op_error *code_map_add(struct code_map *map, struct code_range range)
{
	if (!range.size || range.size > LARGEST_RANGE || range.start + range.size < range.start)
		return NULL;
	if (map->links.count >
	    OP_MIN(MOST_LINKS, FREE_LINKS + (uint64_t)map->ranges.count * LINKS_FOR_EACH_RANGE))
		return op_error_create(OP_ERROR_INVALID,
				       "it describes more code than opscope follows");
	OP_TRY(op_vector_push(&map->ranges, range));

	uint64_t last = (range.start + range.size - 1) >> CODE_BLOCK_BITS;

	for (uint64_t number = range.start >> CODE_BLOCK_BITS; number <= last; number++) {
		struct block *block = op_table_insert(&map->blocks, &number, NULL);

		if (!block || !op_table_insert(&map->changed_blocks, &number, NULL))
			return op_error_no_memory();
		OP_TRY(op_vector_push(
			&map->links,
			(struct code_link){ (uint32_t)map->ranges.count - 1, block->newest }));
		block->newest = (uint32_t)map->links.count;
	}
	return NULL;
}

uint32_t code_map_name(const struct code_map *map, uint64_t address, int64_t first_ns,
		       int64_t last_ns)
{
	const struct block *block =
		op_table_find(&map->blocks, &(uint64_t){ address >> CODE_BLOCK_BITS });
	const struct code_range *candidate = NULL, *next = NULL;

	for (uint32_t link = block ? block->newest : 0; link;
	     link = map->links.items[link - 1].older) {
		const struct code_range *range =
			&map->ranges.items[map->links.items[link - 1].range];

		if (address - range->start >= range->size)
			continue;
		if (range->earliest_ns > last_ns) {
			next = range;
			continue;
		}
		if (candidate && candidate->name != range->name)
			return OP_NONE;
		candidate = range;
		/* It was in place from the start, so nothing older matters. */
		if (range->latest_ns <= first_ns)
			break;
	}
	if (candidate)
		return candidate->name;
	/* An address's first range can come late: a file without times may be written at exit. */
	if (next && (next->earliest_ns != next->latest_ns ||
		     next->earliest_ns - last_ns < LATE_ANNOUNCEMENT_NS))
		return next->name;
	return OP_NONE;
}
