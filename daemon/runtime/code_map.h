/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * The history of one process's generated code: which name each address had, and when. All zeros is
 * not a valid map.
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
	/* In `names`, or OP_NONE where code has moved away. */
	uint32_t name;
};

struct code_link {
	uint32_t range;
	uint32_t older;
};

struct code_map {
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

/* Ranges come in the order in which they took effect. */
OP_MUST_CHECK struct op_error *code_map_add(struct code_map *map, struct code_range range);

/* The one name that the address had from `first_ns` to `last_ns`, or OP_NONE: never a guess. */
uint32_t code_map_name(const struct code_map *map, uint64_t address, int64_t first_ns,
		       int64_t last_ns);

#endif
