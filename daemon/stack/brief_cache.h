/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The tables of briefs that have been fetched, by version of a file and by chunk. */
#ifndef OP_DAEMON_STACK_BRIEF_CACHE_H
#define OP_DAEMON_STACK_BRIEF_CACHE_H

#include "daemon/process/image.h"
#include "libop/base/table.h"
#include "libop/base/vector.h"
#include "libop/symbolizer/client.h"

struct brief_chunk {
	/* NULL where it has none. */
	struct op_compact_table *table;
	bool is_fetched;
};

struct brief_file {
	OP_VECTOR(struct brief_chunk) chunks;
	bool has_any;
};

struct brief_cache {
	struct op_table files;
	size_t bytes;
	/* Changes when it is emptied. */
	uint64_t serial;
};

void brief_cache_init(struct brief_cache *cache);
/* Leaves it empty. */
void brief_cache_deinit(struct brief_cache *cache);

/* The offset's table, if it is at hand. */
static inline const struct op_compact_table *
brief_cache_peek(const struct brief_cache *cache, const struct image *image, uint64_t offset)
{
	uint64_t number = offset / OP_COMPACT_CHUNK;

	return image->briefs_serial == cache->serial && number < image->briefs->chunks.count ?
		       image->briefs->chunks.items[number].table :
		       NULL;
}

/* Fetches it if need be. `*table` may be NULL. After an error, the chunk is not asked for again. */
OP_MUST_CHECK struct op_error *brief_cache_find(struct brief_cache *cache,
						struct op_symbolizer *reader, struct image *image,
						uint64_t offset,
						const struct op_compact_table **table);

/* As far as has been fetched. */
bool brief_cache_has_any(const struct brief_cache *cache, const struct image *image);

#endif
