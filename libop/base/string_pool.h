/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Keeps one copy of each distinct text and numbers them from 0. All zeros is an empty pool. */
#ifndef OP_BASE_STRING_POOL_H
#define OP_BASE_STRING_POOL_H

#include "libop/base/arena.h"
#include "libop/base/table.h"

struct op_string_pool {
	struct op_table entries;
	struct op_arena texts;
};

void op_string_pool_deinit(struct op_string_pool *pool);

OP_MUST_CHECK struct op_error *op_string_pool_add(struct op_string_pool *pool, const char *text,
						  uint32_t *id);

/* Lives as long as the pool. */
const char *op_string_pool_text(const struct op_string_pool *pool, uint32_t id);

static inline size_t op_string_pool_count(const struct op_string_pool *pool)
{
	return pool->entries.count;
}

#endif
