/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Maps keys to ids in bounded memory. There are two generations of entries. A look-up moves its key
 * into the recent one, and the older one is dropped from time to time.
 */
#ifndef OP_STORE_ID_CACHE_H
#define OP_STORE_ID_CACHE_H

#include "libop/base/table.h"

struct op_id_cache {
	struct op_table recent, older;
	size_t usual_count;
	unsigned int age;
};

/* The key's size is a multiple of four. Up to `usual_count` keys are never forgotten. */
struct op_id_cache op_id_cache_create(size_t key_size, size_t usual_count);

/* Leaves an empty cache of the same kind. */
void op_id_cache_deinit(struct op_id_cache *cache);

/* The key's number, for the caller to set if `*is_new`. NULL means no memory. */
OP_MUST_CHECK uint32_t *op_id_cache_find(struct op_id_cache *cache, const void *key, bool *is_new);

/* Ages the cache, and may evict the older generation. Call it about once a second. */
void op_id_cache_tick(struct op_id_cache *cache);

#endif
