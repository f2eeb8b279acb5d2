// SPDX-License-Identifier: GPL-2.0-or-later
#include "daemon/runtime/code_map.h"

#include <string.h>

#include "libop/base/clock.h"

#define LARGEST_RANGE (UINT64_C(64) << 20)
/* A few lines must not be able to cost what millions of real ones do. */
#define FREE_LINKS ((int64_t)(2 * (LARGEST_RANGE >> CODE_BLOCK_BITS)))
#define LINKS_FOR_EACH_RANGE 64
/* Some runtimes announce code just after it has begun to run. */
#define LATE_ANNOUNCEMENT_NS (100 * OP_NS_PER_MS)
#define BLOCK_SIZE (1 << CODE_BLOCK_BITS)
#define LONGEST_NAME 4096
#define NAME_OVERHEAD 40
/* A block's slots in the hash table, and its entry among the changed blocks. */
#define BLOCK_OVERHEAD 32
#define NEVER INT64_MAX

struct block {
	uint64_t number;
	/* Ranges that matter before this time may be missing. NEVER if the block was given up. */
	int64_t whole_since_ns;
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

size_t code_map_bytes(const struct code_map *map)
{
	return map->name_bytes + map->ranges.count * sizeof(struct code_range) +
	       map->links.count * sizeof(struct code_link) +
	       map->blocks.count * (sizeof(struct block) + BLOCK_OVERHEAD);
}

struct op_error *code_map_add_name(struct code_map *map, const char *text, uint32_t *name)
{
	size_t known = op_string_pool_count(&map->names);

	*name = OP_NONE;
	if (*text)
		OP_TRY(op_string_pool_add(&map->names, text, name));
	if (*name == known)
		map->name_bytes += strlen(text) + NAME_OVERHEAD;
	return NULL;
}

const char *code_map_text(const struct code_map *map, uint32_t name)
{
	return name == OP_NONE ? "" : op_string_pool_text(&map->names, name);
}

/* A block that is not listed comes as an empty one. */
static struct block block_of(const struct code_map *map, uint64_t number)
{
	const struct block *block = op_table_find(&map->blocks, &number);

	return block ? *block : (struct block){ number, map->is_partial ? NEVER : 0, 0 };
}

/* The range of `*link`, which moves on to the next older one. NULL at the end of the list. */
static const struct code_range *next_range(const struct code_map *map, uint32_t *link)
{
	if (!*link)
		return NULL;

	struct code_link current = map->links.items[*link - 1];

	*link = current.older;
	return &map->ranges.items[current.range];
}

/* A map that is written anew mostly repeats itself. */
static bool is_news(const struct code_map *map, uint64_t number, struct code_range range,
		    const char *name)
{
	uint32_t link = block_of(map, number).newest;

	if (map->takes_no_new_blocks && !op_table_find(&map->blocks, &number))
		return false;
	for (const struct code_range *known; (known = next_range(map, &link));)
		if (known->start < range.start + range.size &&
		    range.start < known->start + known->size)
			return known->start != range.start || known->size != range.size ||
			       known->index != range.index ||
			       strcmp(code_map_text(map, known->name), name) != 0;
	return true;
}

static struct op_error *link_newest_range(struct code_map *map, uint64_t number)
{
	if (map->takes_no_new_blocks && !op_table_find(&map->blocks, &number))
		return NULL;

	bool is_new;
	struct block *block = op_table_insert(&map->blocks, &number, &is_new);

	if (!block || !op_table_insert(&map->changed_blocks, &number, NULL))
		return op_error_no_memory();
	if (is_new && map->is_partial)
		block->whole_since_ns = NEVER;
	OP_TRY(op_vector_push(
		&map->links, (struct code_link){ (uint32_t)map->ranges.count - 1, block->newest }));
	block->newest = (uint32_t)map->links.count;
	return NULL;
}

struct op_error *code_map_add(struct code_map *map, struct code_range range, const char *name)
{
	if (!range.size || range.size > LARGEST_RANGE || range.start + range.size < range.start)
		return NULL;
	if (map->excess_links > FREE_LINKS)
		return op_error_create(OP_ERROR_INVALID,
				       "it describes more code than opscope follows");

	uint64_t first = range.start >> CODE_BLOCK_BITS, number = first;
	uint64_t last = (range.start + range.size - 1) >> CODE_BLOCK_BITS;
	OP_AUTO_FREE char *text = strndup(name, LONGEST_NAME);

	if (!text)
		return op_error_no_memory();
	map->excess_links += (int64_t)(last - first + 1) - LINKS_FOR_EACH_RANGE;
	map->settled_ns = OP_MAX(map->settled_ns, range.earliest_ns);
	while (number <= last && !is_news(map, number, range, text))
		number++;
	if (number > last)
		return NULL;
	OP_TRY(code_map_add_name(map, text, &range.name));
	OP_TRY(op_vector_push(&map->ranges, range));
	for (number = first; number <= last; number++)
		OP_TRY(link_newest_range(map, number));
	return map->on_range ? map->on_range(map->state, range, text) : NULL;
}

uint32_t code_map_name(const struct code_map *map, uint64_t address, int64_t first_ns,
		       int64_t last_ns)
{
	struct block block = block_of(map, address >> CODE_BLOCK_BITS);
	const struct code_range *candidate = NULL, *next = NULL;
	bool is_whole = first_ns >= block.whole_since_ns;

	for (const struct code_range *range; (range = next_range(map, &block.newest));) {
		if (address - range->start >= range->size)
			continue;
		/* The code that this range replaced may have been left out. */
		if (!is_whole && range->latest_ns > first_ns &&
		    range->latest_ns <= map->compacted_ns)
			return OP_NONE;
		if (range->earliest_ns > last_ns) {
			next = range;
			continue;
		}
		if (candidate && candidate->name != range->name)
			return OP_NONE;
		candidate = range;
		/* It was in place from the start, so nothing older matters. */
		if (range->latest_ns <= first_ns)
			return range->name;
	}
	if (!is_whole)
		return OP_NONE;
	if (candidate)
		return candidate->name;
	/* An address's first range can come late: a file without times may be written at exit. */
	if (next && (next->earliest_ns != next->latest_ns ||
		     next->earliest_ns - last_ns < LATE_ANNOUNCEMENT_NS))
		return next->name;
	return OP_NONE;
}

uint32_t code_map_name_by_index(const struct code_map *map, uint64_t address, uint64_t index)
{
	uint32_t link = block_of(map, address >> CODE_BLOCK_BITS).newest;

	for (const struct code_range *range; (range = next_range(map, &link));)
		if (range->index == index && range->name != OP_NONE)
			return range->name;
	return OP_NONE;
}

bool code_map_lacks(const struct code_map *map, uint64_t number)
{
	return block_of(map, number).whole_since_ns == NEVER;
}

static uint64_t key_at(const struct op_table *blocks, size_t index)
{
	return *(const uint64_t *)op_table_at(blocks, index);
}

/*
 * Puts the block's ranges in `from` behind those that it has in `to`, but for those that were
 * wholly replaced by `horizon_ns`. `copies` has, for each range that has been copied, its new index
 * plus one.
 */
static struct op_error *copy_block(const struct code_map *from, struct block block,
				   int64_t horizon_ns, uint32_t *copies, struct code_map *to)
{
	struct block *copy = op_table_insert(&to->blocks, &block.number, NULL);
	uint64_t base = block.number << CODE_BLOCK_BITS;
	bool is_replaced[BLOCK_SIZE] = { false };
	uint32_t oldest = 0;

	if (!copy)
		return op_error_no_memory();
	copy->whole_since_ns = block.whole_since_ns;
	for (uint32_t link = copy->newest; link; link = to->links.items[link - 1].older)
		oldest = link;
	for (const struct code_range *range; (range = next_range(from, &block.newest));) {
		size_t start = (size_t)(OP_MAX(range->start, base) - base);
		size_t size = (size_t)OP_MIN(range->start + range->size - base, BLOCK_SIZE) - start;
		uint32_t *index = &copies[range - from->ranges.items];
		struct code_range kept = *range;

		if (!memchr(is_replaced + start, false, size)) {
			copy->whole_since_ns = OP_MAX(copy->whole_since_ns, horizon_ns);
			continue;
		}
		if (range->latest_ns <= horizon_ns)
			memset(is_replaced + start, true, size);
		if (!*index) {
			OP_TRY(code_map_add_name(to, code_map_text(from, range->name), &kept.name));
			OP_TRY(op_vector_push(&to->ranges, kept));
			*index = (uint32_t)to->ranges.count;
		}
		OP_TRY(op_vector_push(&to->links, (struct code_link){ *index - 1, 0 }));
		*(oldest ? &to->links.items[oldest - 1].older : &copy->newest) =
			(uint32_t)to->links.count;
		oldest = (uint32_t)to->links.count;
	}
	return NULL;
}

struct op_error *code_map_compact(const struct code_map *map, const struct op_table *blocks,
				  struct code_map *copy)
{
	OP_AUTO_FREE uint32_t *copies = calloc(map->ranges.count + 1, sizeof(*copies));

	if (!copies)
		return op_error_no_memory();
	copy->on_range = map->on_range;
	copy->state = map->state;
	copy->settled_ns = map->settled_ns;
	copy->excess_links = map->excess_links;
	copy->compacted_ns = map->settled_ns - 1;
	copy->is_partial = map->is_partial || (blocks && map->blocks.count);
	blocks = blocks ? blocks : &map->blocks;
	for (size_t i = 0; i < blocks->count; i++)
		OP_TRY(copy_block(map, block_of(map, key_at(blocks, i)), copy->compacted_ns, copies,
				  copy));
	return NULL;
}

struct op_error *code_map_select_missing(const struct code_map *map, const struct op_table *blocks,
					 struct code_map *again)
{
	again->takes_no_new_blocks = true;
	for (size_t i = 0; i < blocks->count; i++)
		if (code_map_lacks(map, key_at(blocks, i)) &&
		    !op_table_insert(&again->blocks, op_table_at(blocks, i), NULL))
			return op_error_no_memory();
	return NULL;
}

/* The ranges that a block has gained meanwhile have the better times, so they stay in front. */
struct op_error *code_map_restore(struct code_map *map, const struct code_map *again,
				  int64_t since_ns)
{
	OP_AUTO_FREE uint32_t *copies = calloc(again->ranges.count + 1, sizeof(*copies));

	if (!copies)
		return op_error_no_memory();
	op_table_for_each(struct block, each, &again->blocks) {
		struct block block = { each->number, since_ns, each->newest };

		if (block_of(map, block.number).newest)
			block.whole_since_ns = OP_MAX(since_ns, map->compacted_ns);
		if (!op_table_insert(&map->changed_blocks, &block.number, NULL))
			return op_error_no_memory();
		OP_TRY(copy_block(again, block, -1, copies, map));
	}
	return NULL;
}
