// SPDX-License-Identifier: GPL-2.0-or-later
#include "daemon/stack/unwind_cache.h"

#include "daemon/system/broker.h"

#define SYMBOLIZER_TIMEOUT_SECONDS 10
/* Rules are indexed, and code is read, in blocks of this size. */
#define BLOCK_SIZE 512
/* The compact rows of about 300 MB of code, and as many rules as a large ARM program needs. */
#define MOST_BYTES ((size_t)40 << 20)
/* 4 GB. A mapping can claim any offset. */
#define MOST_CHUNKS (1 << 14)
#define MOST_FAILED 4096

enum content {
	CONTENT_ROWS,
	CONTENT_RULES,
	CONTENT_CODE,
	CONTENT_KERNEL,
};

struct entry_key {
	uint64_t cookie;
	/* The number of a chunk or of a block, and below that an enum content. */
	uint64_t place;
};

struct entry {
	struct entry_key key;
	bool is_fetching;
	union {
		/* Both are NULL where there is nothing to be had. */
		struct op_compact_table *rows;
		const char *code;
		/* The index plus one of the block's newest piece, or 0. */
		uint32_t newest;
	};
};

/* A rule, in the list of one of the blocks that its stretch of code reaches into. */
struct rule_piece {
	struct op_unwind_stretch stretch;
	const struct op_unwind_rule *rule;
	uint32_t older;
};

/* Most functions share a few rules. The copy is needed since a table's entries move. */
struct distinct_rule {
	struct op_unwind_rule rule;
	const struct op_unwind_rule *copy;
};

static const struct op_unwind_rule dead_end = { .kind = OP_RULE_CUT };

void unwind_cache_init(struct unwind_cache *cache, struct jobs *jobs, struct record_sink sink)
{
	*cache = (struct unwind_cache){
		.jobs = jobs,
		.sink = sink,
		.symbolizer = { &broker_symbolizer_launcher, SYMBOLIZER_TIMEOUT_SECONDS },
		.entries = OP_TABLE_INIT_KEYED(struct entry, key),
		.distinct_rules = OP_TABLE_INIT_KEYED(struct distinct_rule, rule),
		.failed = OP_TABLE_INIT_SET(uint64_t),
	};
}

static void empty(struct unwind_cache *cache)
{
	op_table_for_each(struct entry, entry, &cache->entries)
		if ((entry->key.place & 3) == CONTENT_ROWS)
			free(entry->rows);
	op_table_deinit(&cache->entries);
	op_vector_deinit(&cache->pieces);
	op_table_deinit(&cache->distinct_rules);
	op_arena_deinit(&cache->arena);
	cache->bytes = 0;
}

void unwind_cache_deinit(struct unwind_cache *cache)
{
	empty(cache);
	op_symbolizer_deinit(&cache->symbolizer);
	op_table_deinit(&cache->failed);
	op_error_destroy(cache->error);
	kernel_map_destroy(cache->kernel);
}

void unwind_cache_trim(struct unwind_cache *cache)
{
	if (cache->bytes + cache->entries.count * sizeof(struct entry) > MOST_BYTES)
		empty(cache);
	if (cache->failed.count > MOST_FAILED)
		op_table_deinit(&cache->failed);
}

static struct entry_key key_of(const struct image *image, enum content content, uint64_t offset)
{
	uint64_t number = offset / (content == CONTENT_ROWS ? OP_COMPACT_CHUNK : BLOCK_SIZE);

	return (struct entry_key){ image->cookie, number << 2 | content };
}

struct fetch_job {
	struct job job;
	struct unwind_cache *cache;
	struct image *image;
	enum content content;
	uint64_t offset;

	struct op_compact_table *rows;
	struct op_unwind_stretch stretch;
	struct op_unwind_rule rule;
	bool has_code;
	char code[BLOCK_SIZE];
	struct kernel_map *kernel;
};

static void fetch_run(struct job *job)
{
	struct fetch_job *fetch = (struct fetch_job *)job;
	struct op_symbolizer *symbolizer = &fetch->cache->symbolizer;
	const struct image *image = fetch->image;
	const struct op_code_file file = { image->code_fd, image->cookie, image->path };

	if (fetch->content == CONTENT_ROWS)
		fetch->job.error = op_symbolizer_compact_rows(
			symbolizer, &file, fetch->offset / OP_COMPACT_CHUNK, &fetch->rows);
	else if (fetch->content == CONTENT_RULES)
		fetch->job.error = op_symbolizer_rule(symbolizer, &file, fetch->offset,
						      &fetch->stretch, &fetch->rule);
	else if (fetch->content == CONTENT_CODE)
		fetch->has_code = pread(file.fd, fetch->code, BLOCK_SIZE,
					(off_t)(fetch->offset - fetch->offset % BLOCK_SIZE)) > 0;
	/* The commit thread loads the same symbols, and tells the user if it cannot. */
	else if (file.fd >= 0 || !image->cookie)
		op_error_destroy(kernel_map_load(file.fd, &fetch->kernel));
}

static struct op_error *add_rule(struct unwind_cache *cache, const struct fetch_job *fetch)
{
	struct distinct_rule *distinct =
		op_table_insert(&cache->distinct_rules, &fetch->rule, NULL);
	struct op_unwind_stretch stretch = fetch->stretch;

	if (distinct && !distinct->copy) {
		distinct->copy = op_arena_copy(&cache->arena, &fetch->rule, sizeof(fetch->rule));
		cache->bytes += 2 * sizeof(*distinct);
	}
	if (!distinct || !distinct->copy)
		return op_error_no_memory();
	for (uint64_t at = stretch.start - stretch.start % BLOCK_SIZE;
	     at < stretch.start + stretch.size; at += BLOCK_SIZE) {
		struct entry_key key = key_of(fetch->image, CONTENT_RULES, at);
		struct entry *block = op_table_insert(&cache->entries, &key, NULL);

		if (!block)
			return op_error_no_memory();
		OP_TRY(op_vector_push(&cache->pieces, (struct rule_piece){ stretch, distinct->copy,
									   block->newest }));
		block->newest = (uint32_t)cache->pieces.count;
		cache->bytes += sizeof(struct rule_piece);
	}
	return NULL;
}

static struct op_error *give_up_on(struct unwind_cache *cache, const struct fetch_job *fetch)
{
	bool is_new;

	if (!op_table_insert(&cache->failed, &fetch->image->cookie, &is_new))
		return op_error_no_memory();
	return is_new ? record_put_note(cache->sink, "stacks are truncated at %s: %s",
					fetch->image->path, fetch->job.error->message) :
			NULL;
}

static struct op_error *fetch_finish(struct job *job)
{
	struct fetch_job *fetch = (struct fetch_job *)job;
	struct unwind_cache *cache = fetch->cache;
	struct entry_key key = key_of(fetch->image, fetch->content, fetch->offset);

	if (fetch->content == CONTENT_KERNEL) {
		cache->kernel_state = KERNEL_LOADED;
		cache->kernel = op_steal(fetch->kernel);
		return NULL;
	}

	/* The cache may have been trimmed meanwhile. */
	struct entry *entry = op_table_insert(&cache->entries, &key, NULL);

	if (!entry)
		return op_error_no_memory();
	entry->is_fetching = false;
	if (fetch->job.error)
		return give_up_on(cache, fetch);
	if (fetch->content == CONTENT_RULES)
		return add_rule(cache, fetch);
	if (fetch->rows && !entry->rows) {
		cache->bytes += op_compact_table_size(fetch->rows);
		entry->rows = op_steal(fetch->rows);
	} else if (fetch->has_code) {
		cache->bytes += BLOCK_SIZE;
		entry->code = op_arena_copy(&cache->arena, fetch->code, BLOCK_SIZE);
	}
	return NULL;
}

static void fetch_deinit(struct job *job)
{
	struct fetch_job *fetch = (struct fetch_job *)job;

	image_release(fetch->image);
	free(fetch->rows);
	kernel_map_destroy(fetch->kernel);
}

/* Once a walk waits, the rest of it may be wrong, and so nothing more is fetched for it. */
static void fetch(struct unwind_cache *cache, struct image *image, enum content content,
		  uint64_t offset)
{
	static const struct job_ops ops = { sizeof(struct fetch_job), fetch_run, fetch_finish,
					    fetch_deinit };
	bool needs_symbolizer = content == CONTENT_ROWS || content == CONTENT_RULES;
	struct entry_key key = key_of(image, content, offset);

	if (cache->is_waiting ||
	    (needs_symbolizer && op_table_find(&cache->failed, &image->cookie)))
		return;
	cache->is_waiting = true;

	struct entry *entry = op_table_insert(&cache->entries, &key, NULL);

	if (!entry) {
		cache->error = op_error_no_memory();
	} else if (!entry->is_fetching) {
		struct fetch_job job = { .cache = cache,
					 .image = image_hold(image),
					 .content = content,
					 .offset = offset };

		entry->is_fetching = true;
		cache->error = jobs_submit(
			cache->jobs, needs_symbolizer ? JOBS_SYMBOLIZER : JOBS_HOST, &ops, &job);
	}
}

/* NULL while the entry is being fetched. */
static const struct entry *find(struct unwind_cache *cache, struct image *image,
				enum content content, uint64_t offset)
{
	struct entry_key key = key_of(image, content, offset);
	const struct entry *entry = op_table_find(&cache->entries, &key);

	if (entry && !entry->is_fetching)
		return entry;
	fetch(cache, image, content, offset);
	return NULL;
}

struct op_compact_row unwind_cache_row(struct unwind_cache *cache, struct image *image,
				       uint64_t offset)
{
	const struct entry *entry = offset / OP_COMPACT_CHUNK < MOST_CHUNKS ?
					    find(cache, image, CONTENT_ROWS, offset) :
					    NULL;

	if (!entry || !entry->rows)
		return (struct op_compact_row){ 0 };
	return op_compact_find(entry->rows, offset);
}

static const struct rule_piece *find_piece(struct unwind_cache *cache, struct image *image,
					   uint64_t offset)
{
	struct entry_key key = key_of(image, CONTENT_RULES, offset);
	const struct entry *block = op_table_find(&cache->entries, &key);

	for (uint32_t link = block ? block->newest : 0; link;
	     link = cache->pieces.items[link - 1].older) {
		const struct rule_piece *piece = &cache->pieces.items[link - 1];

		if (offset - piece->stretch.start < piece->stretch.size)
			return piece;
	}
	fetch(cache, image, CONTENT_RULES, offset);
	return NULL;
}

const struct op_unwind_rule *unwind_cache_rule(struct unwind_cache *cache, struct image *image,
					       uint64_t offset)
{
	const struct rule_piece *piece = find_piece(cache, image, offset);

	return piece ? piece->rule : &dead_end;
}

bool unwind_cache_share_row(struct unwind_cache *cache, struct image *image, uint64_t first,
			    uint64_t last)
{
	const struct rule_piece *piece = find_piece(cache, image, first);

	return piece && last - piece->stretch.start < piece->stretch.size;
}

bool unwind_cache_read_code(struct unwind_cache *cache, struct image *image, uint64_t offset,
			    void *bytes, size_t size)
{
	for (size_t done = 0, part; done < size; done += part) {
		const struct entry *block = find(cache, image, CONTENT_CODE, offset + done);
		size_t within = (size_t)((offset + done) % BLOCK_SIZE);

		if (!block || !block->code)
			return false;
		part = OP_MIN(size - done, BLOCK_SIZE - within);
		memcpy((char *)bytes + done, block->code + within, part);
	}
	return true;
}

struct kernel_map *unwind_cache_kernel(struct unwind_cache *cache, struct image *kernel)
{
	if (cache->kernel_state == KERNEL_UNASKED && !cache->is_waiting) {
		cache->kernel_state = KERNEL_LOADING;
		fetch(cache, kernel, CONTENT_KERNEL, 0);
	}
	cache->is_waiting |= cache->kernel_state == KERNEL_LOADING;
	return cache->kernel;
}

enum kernel_relation unwind_cache_relate(struct unwind_cache *cache, struct image *kernel,
					 uint64_t one, uint64_t other)
{
	struct kernel_map *map = unwind_cache_kernel(cache, kernel);
	struct kernel_place place;

	if (!map || !kernel_map_find(map, one, &place))
		return KERNEL_RELATION_UNKNOWN;
	return other - place.part->start - place.name_offset < place.name_size ?
		       KERNEL_SAME_FUNCTION :
		       KERNEL_OTHER_FUNCTION;
}
