// SPDX-License-Identifier: GPL-2.0-or-later
#include "daemon/stack/rule_cache.h"

#include <string.h>

#include "daemon/stack/code_cache.h"
#include "daemon/system/broker.h"
#include "libop/base/text.h"
#include "libop/base/vector.h"
#include "libop/symbolizer/client.h"

#define PATIENCE_SECONDS 10
#define RECENT_BITS 13
#define BLOCK_SIZE 1024
#define MOST_EXPECTED 2048
/* These come to about 16 MB and 8 MB. */
#define MOST_PLACES (1 << 19)
#define MOST_RULES (1 << 14)
/* For about 300 MB of code. */
#define MOST_BRIEF_BYTES ((size_t)24 << 20)

/* A place is an image's `code_key` plus an offset. Keys are hashes, and so lie far apart. */
struct known {
	uint64_t place;
	const struct op_unwind_rule *rule;
};

/* The part of a stretch that lies in one block of code. */
struct piece {
	const struct op_unwind_rule *rule;
	uint16_t first;
	uint16_t last;
	/* One more than the index of the block's next piece, or 0. */
	uint32_t next;
};

struct block {
	/* An image's `code_key` plus the block's number. */
	uint64_t key;
	struct piece newest;
};

struct expected {
	uint64_t file;
	uint64_t offset;
};

struct distinct_rule {
	struct op_unwind_rule content;
	/* A table's entries move. */
	const struct op_unwind_rule *fixed;
};

struct rule_cache {
	struct tally *tally;
	struct op_symbolizer reader;
	struct brief_cache briefs;
	/* A rule holds for a stretch, or else for one place. */
	struct op_table blocks;
	OP_VECTOR(struct piece) pieces;
	struct op_table places;
	struct op_table rules;
	struct op_arena fixed_rules;
	/* The keys of the files that have no rules to give. */
	struct op_table failed;
	struct op_table expected;
	uint64_t asked[MOST_EXPECTED + 1];
	struct known recent[1 << RECENT_BITS];
	struct code_cache code;
};

static const struct op_symbolizer_launcher launcher = { broker_start_symbolizer,
							broker_end_symbolizer };

static const struct op_unwind_rule dead_end = { .kind = OP_RULE_CUT };

struct op_error *rule_cache_create(struct tally *tally, struct rule_cache **result)
{
	struct rule_cache *cache = calloc(1, sizeof(*cache));

	if (!cache)
		return op_error_no_memory();
	cache->tally = tally;
	cache->reader.launcher = &launcher;
	cache->reader.timeout_seconds = PATIENCE_SECONDS;
	brief_cache_init(&cache->briefs);
	cache->blocks = OP_TABLE_INIT_KEYED(struct block, key);
	cache->places = OP_TABLE_INIT_KEYED(struct known, place);
	cache->rules = OP_TABLE_INIT_KEYED(struct distinct_rule, content);
	cache->failed = OP_TABLE_INIT_SET(uint64_t);
	cache->expected = OP_TABLE_INIT_SET(struct expected);
	*result = cache;
	return NULL;
}

static void forget_rules(struct rule_cache *cache)
{
	op_table_deinit(&cache->blocks);
	op_vector_deinit(&cache->pieces);
	op_table_deinit(&cache->places);
	op_table_deinit(&cache->rules);
	op_arena_deinit(&cache->fixed_rules);
}

void rule_cache_destroy(struct rule_cache *cache)
{
	if (!cache)
		return;
	op_symbolizer_deinit(&cache->reader);
	brief_cache_deinit(&cache->briefs);
	forget_rules(cache);
	op_table_deinit(&cache->failed);
	op_table_deinit(&cache->expected);
	free(cache);
}

void rule_cache_trim(struct rule_cache *cache)
{
	if (cache->briefs.bytes > MOST_BRIEF_BYTES)
		brief_cache_deinit(&cache->briefs);
	if (cache->blocks.count + cache->pieces.count + cache->places.count < MOST_PLACES &&
	    cache->rules.count < MOST_RULES)
		return;
	forget_rules(cache);
	memset(cache->recent, 0, sizeof(cache->recent));
}

static size_t slot_of(uint64_t place, unsigned int bits)
{
	return (size_t)(place * OP_GOLDEN_RATIO >> (64 - bits));
}

/* A piece that holds both offsets, which lie in one block. */
static inline const struct piece *find_piece(const struct rule_cache *cache, uint64_t file,
					     uint64_t first, uint64_t last)
{
	const struct block *block =
		op_table_find(&cache->blocks, &(uint64_t){ file + first / BLOCK_SIZE });

	for (const struct piece *piece = block ? &block->newest : NULL; piece;
	     piece = piece->next ? &cache->pieces.items[piece->next - 1] : NULL)
		if (first % BLOCK_SIZE >= piece->first && last % BLOCK_SIZE <= piece->last)
			return piece;
	return NULL;
}

static const struct op_unwind_rule *search(const struct rule_cache *cache, uint64_t file,
					   uint64_t offset)
{
	const struct piece *piece = find_piece(cache, file, offset, offset);

	if (piece)
		return piece->rule;

	const struct known *known = op_table_find(&cache->places, &(uint64_t){ file + offset });

	if (known)
		return known->rule;
	return op_table_find(&cache->failed, &file) ? &dead_end : NULL;
}

const struct op_unwind_rule *rule_cache_find(struct rule_cache *cache, const struct image *image,
					     uint64_t offset)
{
	uint64_t place = image->code_key + offset;
	struct known *recent = &cache->recent[slot_of(place, RECENT_BITS)];

	if (recent->place == place)
		return recent->rule;

	const struct op_unwind_rule *rule = search(cache, image->code_key, offset);

	if (rule)
		*recent = (struct known){ place, rule };
	return rule;
}

void rule_cache_expect(struct rule_cache *cache, const struct image *image, uint64_t offset)
{
	if (rule_cache_has_briefs(cache, image) || rule_cache_find(cache, image, offset))
		return;
	/* What is left over is for images that turned out not to need it. */
	if (cache->expected.count == MOST_EXPECTED ||
	    !op_table_insert(&cache->expected, &(struct expected){ image->code_key, offset }, NULL))
		op_table_deinit(&cache->expected);
}

struct fetch {
	struct rule_cache *cache;
	uint64_t file;
};

static struct op_error *add_pieces(struct rule_cache *cache, uint64_t file,
				   struct op_unwind_stretch stretch,
				   const struct op_unwind_rule *rule)
{
	uint64_t end = stretch.start + stretch.size;

	for (uint64_t at = stretch.start, stop; at < end; at = stop) {
		struct block *block = op_table_insert(&cache->blocks,
						      &(uint64_t){ file + at / BLOCK_SIZE }, NULL);

		if (!block)
			return op_error_no_memory();
		if (block->newest.rule)
			OP_TRY(op_vector_push(&cache->pieces, block->newest));
		stop = OP_MIN(end, at - at % BLOCK_SIZE + BLOCK_SIZE);
		block->newest =
			(struct piece){ rule, at % BLOCK_SIZE, (stop - 1) % BLOCK_SIZE,
					block->newest.rule ? (uint32_t)cache->pieces.count : 0 };
	}
	return NULL;
}

static struct op_error *add_rule(void *state, struct op_unwind_stretch stretch,
				 const struct op_unwind_rule *rule)
{
	const struct fetch *fetch = state;
	struct rule_cache *cache = fetch->cache;
	struct distinct_rule *distinct = op_table_insert(&cache->rules, rule, NULL);
	uint64_t place = fetch->file + stretch.start;

	if (distinct && !distinct->fixed)
		distinct->fixed = op_arena_copy(&cache->fixed_rules, rule, sizeof(*rule));
	if (!distinct || !distinct->fixed)
		return op_error_no_memory();
	if (stretch.size > 1)
		return add_pieces(cache, fetch->file, stretch, distinct->fixed);

	struct known *known = op_table_insert(&cache->places, &place, NULL);

	if (!known)
		return op_error_no_memory();
	known->rule = distinct->fixed;
	return NULL;
}

static void give_up_on(struct rule_cache *cache, const struct image *image, struct op_error *cause)
{
	OP_AUTO(op_error_destroy)
	struct op_error *error = op_error_prefix(cause, "stacks are truncated at %s", image->path);
	OP_AUTO_BUFFER struct op_buffer line = { 0 };

	/* A path can hold a newline, and notes are lines. */
	op_text_append_escaped(&line, error->message);
	if (op_table_insert(&cache->failed, &image->code_key, NULL))
		op_error_destroy(tally_note(cache->tally, op_buffer_text(&line)));
}

const struct op_compact_table *rule_cache_briefs(struct rule_cache *cache, struct image *image,
						 uint64_t offset)
{
	const struct op_compact_table *table = brief_cache_peek(&cache->briefs, image, offset);

	if (table || image->code_fd < 0 || op_table_find(&cache->failed, &image->code_key))
		return table;

	struct op_error *error =
		brief_cache_find(&cache->briefs, &cache->reader, image, offset, &table);

	if (error)
		give_up_on(cache, image, error);
	return table;
}

bool rule_cache_has_briefs(const struct rule_cache *cache, const struct image *image)
{
	return brief_cache_has_any(&cache->briefs, image);
}

const struct op_unwind_rule *rule_cache_fetch(struct rule_cache *cache, const struct image *image,
					      uint64_t offset)
{
	struct fetch fetch = { cache, image->code_key };
	struct op_unwind_stretch stretch;
	struct op_unwind_rule rule;
	struct op_error *error = op_symbolizer_rule(
		&cache->reader,
		&(struct op_code_file){ image->code_fd, image->code_key, image->path }, offset,
		&stretch, &rule);

	if (!error)
		error = add_rule(&fetch, stretch, &rule);
	if (!error)
		return rule_cache_find(cache, image, offset);
	give_up_on(cache, image, error);
	return &dead_end;
}

bool rule_cache_read_code(struct rule_cache *cache, const struct image *image, uint64_t offset,
			  void *bytes, size_t size)
{
	return code_cache_read(&cache->code, image, offset, bytes, size);
}

bool rule_cache_share_row(struct rule_cache *cache, const struct image *image, uint64_t first,
			  uint64_t last)
{
	if (first / BLOCK_SIZE != last / BLOCK_SIZE)
		return false;
	if (!rule_cache_find(cache, image, first))
		rule_cache_fetch(cache, image, first);
	return find_piece(cache, image->code_key, first, last);
}
