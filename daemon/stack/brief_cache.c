// SPDX-License-Identifier: GPL-2.0-or-later
#include "daemon/stack/brief_cache.h"

/* 4 GB. A mapping can claim any offset. */
#define MOST_CHUNKS (1 << 14)

struct entry {
	uint64_t key;
	struct brief_file *file;
};

void brief_cache_init(struct brief_cache *cache)
{
	*cache = (struct brief_cache){ .files = OP_TABLE_INIT_KEYED(struct entry, key),
				       .serial = 1 };
}

void brief_cache_deinit(struct brief_cache *cache)
{
	op_table_for_each(struct entry, entry, &cache->files) {
		if (!entry->file)
			continue;
		op_vector_for_each(chunk, &entry->file->chunks)
			free(chunk->table);
		op_vector_deinit(&entry->file->chunks);
		free(entry->file);
	}
	op_table_deinit(&cache->files);
	cache->bytes = 0;
	cache->serial++;
}

static struct op_error *attach(struct brief_cache *cache, struct image *image)
{
	struct entry *entry = op_table_insert(&cache->files, &image->code_key, NULL);

	if (entry && !entry->file) {
		entry->file = calloc(1, sizeof(*entry->file));
		cache->bytes += sizeof(*entry) + sizeof(*entry->file);
	}
	if (!entry || !entry->file)
		return op_error_no_memory();
	image->briefs = entry->file;
	image->briefs_serial = cache->serial;
	return NULL;
}

struct op_error *brief_cache_find(struct brief_cache *cache, struct op_symbolizer *reader,
				  struct image *image, uint64_t offset,
				  const struct op_compact_table **table)
{
	uint64_t number = offset / OP_COMPACT_CHUNK;

	*table = NULL;
	if (number >= MOST_CHUNKS)
		return NULL;
	if (image->briefs_serial != cache->serial)
		OP_TRY(attach(cache, image));

	struct brief_file *file = image->briefs;

	for (; file->chunks.count <= number; cache->bytes += sizeof(struct brief_chunk))
		OP_TRY(op_vector_push(&file->chunks, (struct brief_chunk){ 0 }));

	struct brief_chunk *chunk = &file->chunks.items[number];

	if (!chunk->is_fetched) {
		chunk->is_fetched = true;
		OP_TRY(op_symbolizer_compact_rows(
			reader,
			&(struct op_code_file){ image->code_fd, image->code_key, image->path },
			number, &chunk->table));
		file->has_any |= chunk->table != NULL;
		cache->bytes += chunk->table ? op_compact_table_size(chunk->table) : 0;
	}
	*table = chunk->table;
	return NULL;
}

bool brief_cache_has_any(const struct brief_cache *cache, const struct image *image)
{
	return image->briefs_serial == cache->serial && image->briefs->has_any;
}
