/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * The history of one process's generated code: which name each address had, and when. A map can
 * give up part of that history. It then knows what it lacks, and names less but never wrongly. All
 * zeros is not a valid map.
 */
#ifndef OP_DAEMON_RUNTIME_CODE_MAP_H
#define OP_DAEMON_RUNTIME_CODE_MAP_H

#include "libop/base/string_pool.h"
#include "libop/base/vector.h"
#include "libop/store/model.h"

/* Addresses are indexed in blocks of this many bits. */
#define CODE_BLOCK_BITS 10

struct code_range {
	uint64_t start;
	uint64_t size;
	/* It took effect between these two times, which are equal where the file tells. */
	int64_t earliest_ns;
	int64_t latest_ns;
	/* A jitdump names moved code only by this number. */
	uint64_t index;
	/* In `names`, or OP_NONE where code has moved away. */
	uint32_t name;
};

struct code_link {
	uint32_t range;
	uint32_t older;
};

struct code_map {
	/* Optional. It is called after each range that was added, and may compact the map. */
	struct op_error *(*on_range)(void *state, struct code_range range, const char *name);
	void *state;
	/* No range that is still to come takes effect before this time. */
	int64_t settled_ns;
	/* The blocks that the ranges so far have reached into, beyond a usual number for each. */
	int64_t excess_links;

	/* Code that had been replaced by this time may be missing. */
	int64_t compacted_ns;
	/* Whole blocks have been given up, so one that is not listed may have had code. */
	bool is_partial;
	bool takes_no_new_blocks;

	struct op_string_pool names;
	size_t name_bytes;
	/* The blocks that have gained a range since the owner last emptied this set. */
	struct op_table changed_blocks;
	OP_VECTOR(struct code_range) ranges;
	/* Each block's ranges form a list, the newest first. */
	struct op_table blocks;
	OP_VECTOR(struct code_link) links;
};

void code_map_init(struct code_map *map);
void code_map_deinit(struct code_map *map);

/* About how much memory it takes. */
size_t code_map_bytes(const struct code_map *map);

/* An empty text has the number OP_NONE. */
OP_MUST_CHECK struct op_error *code_map_add_name(struct code_map *map, const char *text,
						 uint32_t *name);
const char *code_map_text(const struct code_map *map, uint32_t name);

/* Ranges come in the order in which they took effect. One that changes nothing takes no memory. */
OP_MUST_CHECK struct op_error *code_map_add(struct code_map *map, struct code_range range,
					    const char *name);

/* The one name that the address had from `first_ns` to `last_ns`, or OP_NONE: never a guess. */
uint32_t code_map_name(const struct code_map *map, uint64_t address, int64_t first_ns,
		       int64_t last_ns);

/* The name of the code with that index which was put at that address, or OP_NONE. */
uint32_t code_map_name_by_index(const struct code_map *map, uint64_t address, uint64_t index);

/* Whether the block with that number has been given up. */
bool code_map_lacks(const struct code_map *map, uint64_t number);

/* In the next two, `blocks` is any table whose keys are the numbers of blocks. */

/*
 * Makes `copy`, which is empty, a copy of those blocks, or of all for NULL. It leaves out the code
 * that had been replaced before `settled_ns`.
 */
OP_MUST_CHECK struct op_error *
code_map_compact(const struct code_map *map, const struct op_table *blocks, struct code_map *copy);

/* Makes `again`, which is empty, take code only in those of the blocks that `map` lacks. */
OP_MUST_CHECK struct op_error *code_map_select_missing(const struct code_map *map,
						       const struct op_table *blocks,
						       struct code_map *again);

/* Takes those blocks back, once `again` has all that they held from that time on. */
OP_MUST_CHECK struct op_error *code_map_restore(struct code_map *map, const struct code_map *again,
						int64_t since_ns);

#endif
