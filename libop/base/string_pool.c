// SPDX-License-Identifier: LGPL-2.1-or-later
#include "libop/base/string_pool.h"

#include <string.h>

struct pooled {
	uint64_t hash;
	const char *text;
};

void op_string_pool_deinit(struct op_string_pool *pool)
{
	op_table_deinit(&pool->entries);
	op_arena_deinit(&pool->texts);
}

struct op_error *op_string_pool_add(struct op_string_pool *pool, const char *text, uint32_t *id)
{
	uint64_t hash = op_hash_bytes(text, strlen(text));
	struct pooled *entry;

	if (!pool->entries.entry_size)
		pool->entries = OP_TABLE_INIT_KEYED(struct pooled, hash);
	/* A text whose hash is taken by another lives under the next one. */
	while ((entry = op_table_find(&pool->entries, &hash)) && strcmp(entry->text, text) != 0)
		hash++;
	if (!entry) {
		const char *copy = op_arena_strdup(&pool->texts, text);

		entry = copy ? op_table_insert(&pool->entries, &hash, NULL) : NULL;
		if (!entry)
			return op_error_no_memory();
		entry->text = copy;
	}
	*id = op_table_index(&pool->entries, entry);
	return NULL;
}

const char *op_string_pool_text(const struct op_string_pool *pool, uint32_t id)
{
	return ((const struct pooled *)op_table_at(&pool->entries, id))->text;
}
