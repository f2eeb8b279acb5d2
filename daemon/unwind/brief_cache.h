/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The tables of briefs that have been fetched, by version of a file and by chunk. */
#ifndef OP_DAEMON_UNWIND_BRIEF_CACHE_H
#define OP_DAEMON_UNWIND_BRIEF_CACHE_H

#include "daemon/reader/client.h"
#include "libop/base/table.h"
#include "libop/base/vector.h"

struct brief_chunk {
	/* NULL where it has none. */
	struct op_brief_table *table;
	bool is_fetched;
};

struct brief_file {
	OP_VECTOR(struct brief_chunk) chunks;
	bool has_any;
};

struct brief_cache {
	struct op_table files;
	size_t bytes;
};

void brief_cache_init(struct brief_cache *cache);
/* Leaves it empty. */
void brief_cache_deinit(struct brief_cache *cache);

/* It stays where it is. NULL means no memory. */
struct brief_file *brief_cache_file(struct brief_cache *cache, const struct image *image);

/* Or NULL, if the offset's chunk has not been fetched. */
static inline const struct brief_chunk *brief_file_chunk(const struct brief_file *file,
							 uint64_t offset)
{
	uint64_t number = offset / OP_BRIEF_CHUNK;

	return number < file->chunks.count && file->chunks.items[number].is_fetched ?
		       &file->chunks.items[number] :
		       NULL;
}

/* Even after an error, the chunk is not asked for again. */
OP_MUST_CHECK struct op_error *brief_cache_fetch(struct brief_cache *cache, struct reader *reader,
						 const struct image *image, uint64_t offset);

#endif
