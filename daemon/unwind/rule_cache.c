// SPDX-License-Identifier: GPL-2.0-or-later
#include "daemon/unwind/rule_cache.h"

#include <string.h>

#include "daemon/reader/client.h"
#include "daemon/reader/protocol.h"

#define PATIENCE_SECONDS 3
#define RECENT_BITS 13
#define LINE_BITS 12
#define LINE_SIZE 32
#define MOST_BYTES ((size_t)64 << 20)

struct key {
	uint64_t file;
	uint64_t offset;
};

struct recent {
	struct key key;
	const struct op_unwind_rule *rule;
};

struct line {
	struct key key;
	char bytes[LINE_SIZE];
};

struct row {
	/* Within the block. */
	uint32_t end;
	uint32_t rule;
};

struct block {
	struct key key;
	/* The last ends where the block does. */
	size_t first_row;
};

struct distinct_rule {
	struct op_unwind_rule content;
	/* A table's entries move. */
	const struct op_unwind_rule *fixed;
};

struct rule_cache {
	struct tally *tally;
	struct reader reader;
	struct op_table blocks;
	OP_VECTOR(struct row) rows;
	struct op_table rules;
	struct op_arena fixed_rules;
	/* The keys of the files that have no rules to give. */
	struct op_table failed;
	struct recent recent[1 << RECENT_BITS];
	struct line lines[1 << LINE_BITS];
};

static const struct op_unwind_rule dead_end = { .kind = OP_RULE_CUT };

struct op_error *rule_cache_create(struct tally *tally, struct rule_cache **result)
{
	struct rule_cache *cache = calloc(1, sizeof(*cache));

	if (!cache)
		return op_error_no_memory();
	cache->tally = tally;
	cache->reader.patience_seconds = PATIENCE_SECONDS;
	cache->blocks = OP_TABLE_INIT(struct block, first_row);
	cache->rules = OP_TABLE_INIT_KEYED(struct distinct_rule, content);
	cache->failed = OP_TABLE_INIT_SET(uint64_t);
	*result = cache;
	return NULL;
}

static void forget_rules(struct rule_cache *cache)
{
	op_table_deinit(&cache->blocks);
	op_vector_deinit(&cache->rows);
	op_table_deinit(&cache->rules);
	op_arena_deinit(&cache->fixed_rules);
}

void rule_cache_destroy(struct rule_cache *cache)
{
	if (!cache)
		return;
	reader_deinit(&cache->reader);
	forget_rules(cache);
	op_table_deinit(&cache->failed);
	free(cache);
}

void rule_cache_trim(struct rule_cache *cache)
{
	size_t size = cache->blocks.count * sizeof(struct block) +
		      cache->rows.count * sizeof(struct row) +
		      cache->rules.count * 2 * sizeof(struct distinct_rule);

	if (size < MOST_BYTES)
		return;
	forget_rules(cache);
	memset(cache->recent, 0, sizeof(cache->recent));
}

static struct op_error *add_row(void *state, uint32_t end, const struct op_unwind_rule *rule)
{
	struct rule_cache *cache = state;
	struct distinct_rule *distinct = op_table_insert(&cache->rules, rule, NULL);

	if (distinct && !distinct->fixed)
		distinct->fixed = op_arena_copy(&cache->fixed_rules, rule, sizeof(*rule));
	if (!distinct || !distinct->fixed)
		return op_error_no_memory();
	return op_vector_push(&cache->rows,
			      (struct row){ end, op_table_index(&cache->rules, distinct) });
}

static void give_up_on(struct rule_cache *cache, const struct image *image, struct op_error *cause)
{
	OP_AUTO(op_error_destroy)
	struct op_error *error = op_error_prefix(cause, "stacks are cut at %s", image->path);

	if (op_table_insert(&cache->failed, &image->code_key, NULL))
		op_error_destroy(tally_note(cache->tally, error->message));
}

static const struct block *find_block(struct rule_cache *cache, const struct image *image,
				      uint64_t start)
{
	struct key key = { image->code_key, start };
	struct block *block = op_table_find(&cache->blocks, &key);
	size_t first_row = cache->rows.count;

	if (block || op_table_find(&cache->failed, &key.file))
		return block;

	struct op_error *error = reader_rules(&cache->reader, image, start, add_row, cache);

	if (error) {
		give_up_on(cache, image, error);
		return NULL;
	}
	block = op_table_insert(&cache->blocks, &key, NULL);
	if (block)
		block->first_row = first_row;
	return block;
}

static const struct op_unwind_rule *find_in_blocks(struct rule_cache *cache,
						   const struct image *image, uint64_t offset)
{
	uint32_t within = offset % READER_RULE_BLOCK;
	const struct block *block = find_block(cache, image, offset - within);

	if (!block)
		return &dead_end;

	const struct row *row = &cache->rows.items[block->first_row];

	while (row->end <= within)
		row++;
	return ((const struct distinct_rule *)op_table_at(&cache->rules, row->rule))->fixed;
}

static size_t slot_of(struct key key, unsigned int bits)
{
	return (size_t)((key.file + key.offset) * UINT64_C(0x9e3779b97f4a7c15) >> (64 - bits));
}

const struct op_unwind_rule *rule_cache_find(struct rule_cache *cache, const struct image *image,
					     uint64_t offset)
{
	struct key key = { image->code_key, offset };
	struct recent *recent = &cache->recent[slot_of(key, RECENT_BITS)];

	if (recent->key.file != key.file || recent->key.offset != offset)
		*recent = (struct recent){ key, find_in_blocks(cache, image, offset) };
	return recent->rule;
}

bool rule_cache_read_code(struct rule_cache *cache, const struct image *image, uint64_t offset,
			  void *bytes, size_t size)
{
	for (size_t done = 0, part; done < size; done += part) {
		size_t within = (offset + done) % LINE_SIZE;
		struct key key = { image->code_key, offset + done - within };
		struct line *line = &cache->lines[slot_of(key, LINE_BITS)];

		if (line->key.file != key.file || line->key.offset != key.offset) {
			*line = (struct line){ 0 };
			if (pread(image->code_fd, line->bytes, LINE_SIZE, (off_t)key.offset) <= 0)
				return false;
			line->key = key;
		}
		part = OP_MIN(size - done, LINE_SIZE - within);
		memcpy((char *)bytes + done, line->bytes + within, part);
	}
	return true;
}
