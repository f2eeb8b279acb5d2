// SPDX-License-Identifier: GPL-2.0-or-later
/*
 * The intern tables, which number images, contexts, frames and stacks, and queue new ones for the
 * next commit. Each table is a bounded id cache, so an entry that was evicted gets a second number.
 */
#include <string.h>

#include "libop/store/internal.h"

/* However many keys are in use, those that come round within this many commits are kept. */
#define SHORTEST_GENERATION 8

struct image_key {
	uint64_t kind, tgid, generation, embedded_offset, path_hash;
	/* Without an identity, size and time are all that tells versions apart. */
	uint64_t identity_hash, size, mtime_ns;
};

struct context_key {
	uint32_t application, tgid, tid, cpu;
	uint64_t name_hash, cgroup_hash;
};

/* The offset is in halves so that the key has no padding. */
struct frame_key {
	uint32_t image, offset_low, offset_high;
};

struct name_key {
	uint64_t image, offset, size;
};

/* Keys are a multiple of four bytes long. Up to `usual_count` of them are never evicted. */
static const struct {
	size_t key_size, usual_count;
} caches[OP_INTERN_COUNT] = {
	[OP_INTERN_IMAGE] = { sizeof(struct image_key), 1 << 10 },
	[OP_INTERN_CONTEXT] = { sizeof(struct context_key), 1 << 12 },
	[OP_INTERN_FRAME] = { sizeof(struct frame_key), 1 << 17 },
	[OP_INTERN_STACK] = { sizeof(struct op_stack), 1 << 19 },
	[OP_INTERN_NAME] = { sizeof(struct name_key), 1 << 15 },
};

static void empty_cache(struct op_id_cache *cache)
{
	op_table_deinit(&cache->recent);
	op_table_deinit(&cache->older);
	cache->age = 0;
}

static uint32_t *number_of(const struct op_id_cache *cache, void *entry)
{
	return (uint32_t *)entry + cache->recent.key_size / sizeof(uint32_t);
}

/* The key's number, for the caller to set if `*is_new`. NULL means no memory. */
static uint32_t *find_number(struct op_id_cache *cache, const void *key, bool *is_new)
{
	void *entry = op_table_insert(&cache->recent, key, is_new);
	void *former = entry && *is_new ? op_table_find(&cache->older, key) : NULL;

	if (former) {
		*number_of(cache, entry) = *number_of(cache, former);
		*is_new = false;
	}
	return entry ? number_of(cache, entry) : NULL;
}

void op_intern_age(struct op_store *store)
{
	for (enum op_intern_table table = 0; table < OP_INTERN_COUNT; table++) {
		struct op_id_cache *cache = &store->known[table];
		struct op_table evicted = cache->older;

		if (++cache->age < SHORTEST_GENERATION ||
		    cache->recent.count < caches[table].usual_count)
			continue;
		op_table_deinit(&evicted);
		*cache = (struct op_id_cache){ .recent = evicted, .older = cache->recent };
	}
}

static uint64_t hash_text(const char *text)
{
	return op_hash_bytes(text ? text : "", text ? strlen(text) : 0);
}

static struct image_key key_of_image(const struct op_stored_image *image)
{
	bool has_identity = image->identity && *image->identity;

	return (struct image_key){ image->kind,
				   image->tgid,
				   image->generation,
				   image->embedded_offset,
				   hash_text(image->path),
				   hash_text(image->identity),
				   has_identity ? 0 : image->size,
				   has_identity ? 0 : (uint64_t)image->mtime_ns };
}

static struct context_key key_of_context(const struct op_context *context)
{
	return (struct context_key){ context->application,
				     context->tgid,
				     context->tid,
				     context->cpu,
				     hash_text(context->thread_name),
				     hash_text(context->cgroup) };
}

static struct frame_key key_of_frame(struct op_frame frame)
{
	return (struct frame_key){ frame.image, (uint32_t)frame.offset,
				   (uint32_t)(frame.offset >> 32) };
}

static struct op_error *intern(struct op_store *store, enum op_intern_table table, const void *key,
			       uint32_t *id, bool *is_new)
{
	if (store->next_ids[table] == OP_NONE)
		return op_error_create(
			OP_ERROR_INVALID,
			"the session has outgrown its format; begin another with 'opcontrol --save=NAME'");

	uint32_t *known = find_number(&store->known[table], key, is_new);

	if (!known)
		return op_error_no_memory();
	if (*is_new)
		*known = store->next_ids[table]++;
	*id = *known;
	return NULL;
}

struct op_error *op_store_image(struct op_store *store, const struct op_stored_image *image,
				uint32_t *id)
{
	struct image_key key = key_of_image(image);
	bool is_new;

	OP_TRY(intern(store, OP_INTERN_IMAGE, &key, id, &is_new));

	struct op_error *error = is_new ? op_rows_keep_image(&store->pending, *image) : NULL;

	if (error) {
		empty_cache(&store->known[OP_INTERN_IMAGE]);
		store->next_ids[OP_INTERN_IMAGE]--;
	}
	return error;
}

struct op_error *op_store_context(struct op_store *store, const struct op_context *context,
				  uint32_t *id)
{
	struct context_key key = key_of_context(context);
	bool is_new;

	OP_TRY(intern(store, OP_INTERN_CONTEXT, &key, id, &is_new));
	if (is_new)
		op_logs_encode_context(&store->logs[OP_LOG_CONTEXTS], context);
	return NULL;
}

struct op_error *op_store_frame(struct op_store *store, struct op_frame frame, uint32_t *id,
				bool *is_new)
{
	struct frame_key key = key_of_frame(frame);
	bool added;

	OP_TRY(intern(store, OP_INTERN_FRAME, &key, id, &added));
	if (added)
		op_logs_encode_frame(&store->logs[OP_LOG_FRAMES], &frame);
	if (is_new)
		*is_new = added;
	return NULL;
}

struct op_error *op_store_stack(struct op_store *store, struct op_stack stack, uint32_t *id)
{
	bool is_new;

	OP_TRY(intern(store, OP_INTERN_STACK, &stack, id, &is_new));
	if (is_new)
		op_logs_encode_stack(&store->logs[OP_LOG_STACKS], *id, &stack);
	return NULL;
}

struct op_error *op_store_name(struct op_store *store, const struct op_name *name)
{
	uint32_t text_hash = (uint32_t)hash_text(name->text);
	bool is_new;
	uint32_t *known =
		find_number(&store->known[OP_INTERN_NAME],
			    &(struct name_key){ name->image, name->offset, name->size }, &is_new);

	if (!known)
		return op_error_no_memory();
	if (is_new || *known != text_hash)
		op_logs_encode_name(&store->logs[OP_LOG_NAMES], name);
	*known = text_hash;
	return NULL;
}

/* Running out of memory here only evicts the entry early. */
static void remember(struct op_store *store, enum op_intern_table table, const void *key,
		     size_t value)
{
	uint32_t *known = find_number(&store->known[table], key, &(bool){ false });

	if (known)
		*known = (uint32_t)value;
}

static void learn(struct op_store *store, const struct op_profile *old)
{
	for (size_t i = 0; i < old->images.count; i++) {
		struct image_key key = key_of_image(&old->images.items[i]);

		remember(store, OP_INTERN_IMAGE, &key, i);
	}
	for (size_t i = 0; i < old->contexts.count; i++) {
		struct context_key key = key_of_context(&old->contexts.items[i]);

		remember(store, OP_INTERN_CONTEXT, &key, i);
	}
	for (size_t i = 0; i < old->frames.count; i++) {
		struct frame_key key = key_of_frame(old->frames.items[i]);

		remember(store, OP_INTERN_FRAME, &key, i);
	}
	for (size_t i = OP_STACK_ROOTS; i < old->stacks.count; i++)
		remember(store, OP_INTERN_STACK, &old->stacks.items[i], i);
	op_vector_for_each(name, &old->names)
		remember(store, OP_INTERN_NAME,
			 &(struct name_key){ name->image, name->offset, name->size },
			 (uint32_t)hash_text(name->text));
}

void op_intern_reset(struct op_store *store, const struct op_profile *profile)
{
	for (enum op_intern_table table = 0; table < OP_INTERN_COUNT; table++) {
		struct op_table empty = { .entry_size = caches[table].key_size + sizeof(uint32_t),
					  .key_size = caches[table].key_size };

		empty_cache(&store->known[table]);
		store->known[table].recent = store->known[table].older = empty;
		store->next_ids[table] = table == OP_INTERN_STACK ? OP_STACK_ROOTS : 0;
	}
	if (!profile)
		return;
	store->next_ids[OP_INTERN_IMAGE] = (uint32_t)profile->images.count;
	store->next_ids[OP_INTERN_CONTEXT] = (uint32_t)profile->contexts.count;
	store->next_ids[OP_INTERN_FRAME] = (uint32_t)profile->frames.count;
	store->next_ids[OP_INTERN_STACK] = (uint32_t)profile->stacks.count;
	learn(store, profile);
}
