// SPDX-License-Identifier: GPL-2.0-or-later
#include "libop/store/id_cache.h"

/* However many keys are in use, those that come round within this many ticks are kept. */
#define SHORTEST_GENERATION 8

struct op_id_cache op_id_cache_create(size_t key_size, size_t usual_count)
{
	struct op_table empty = { .entry_size = key_size + sizeof(uint32_t), .key_size = key_size };

	return (struct op_id_cache){ empty, empty, usual_count, 0 };
}

void op_id_cache_deinit(struct op_id_cache *cache)
{
	op_table_deinit(&cache->recent);
	op_table_deinit(&cache->older);
	cache->age = 0;
}

static uint32_t *number_of(const struct op_id_cache *cache, void *entry)
{
	return (uint32_t *)entry + cache->recent.key_size / sizeof(uint32_t);
}

uint32_t *op_id_cache_find(struct op_id_cache *cache, const void *key, bool *is_new)
{
	void *entry = op_table_insert(&cache->recent, key, is_new);
	void *former = entry && *is_new ? op_table_find(&cache->older, key) : NULL;

	if (former) {
		*number_of(cache, entry) = *number_of(cache, former);
		*is_new = false;
	}
	return entry ? number_of(cache, entry) : NULL;
}

void op_id_cache_tick(struct op_id_cache *cache)
{
	struct op_table emptied = cache->older;

	if (++cache->age < SHORTEST_GENERATION || cache->recent.count < cache->usual_count)
		return;
	op_table_deinit(&emptied);
	cache->older = cache->recent;
	cache->recent = emptied;
	cache->age = 0;
}
