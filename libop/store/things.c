// SPDX-License-Identifier: GPL-2.0-or-later
/* Gives images, contexts, frames and stacks their numbers, and keeps the new ones for the commit.
 */
#include <string.h>

#include "libop/base/memory.h"
#include "libop/store/rows.h"
#include "libop/store/writer_state.h"

struct image_key {
	uint64_t kind, tgid, generation, embedded_offset, path_hash;
	/* Without an identity, size and time are all that tells versions apart. */
	uint64_t identity_hash, size, mtime_ns;
};

struct context_key {
	uint32_t application, tgid, tid, cpu;
	uint64_t name_hash, cgroup_hash;
};

/* In halves, which need no padding. */
struct frame_key {
	uint32_t image, offset_low, offset_high;
};

struct name_key {
	uint64_t image, offset, size;
};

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

static struct op_error *number(struct op_store *store, enum op_thing thing, const void *key,
			       uint32_t *id, bool *is_new)
{
	if (store->next_ids[thing] == OP_NONE)
		return op_error_create(
			OP_ERROR_INVALID,
			"the session has outgrown its format; begin another with 'opcontrol --save=NAME'");

	uint32_t *known = op_memo_find(&store->known[thing], key, is_new);

	if (!known)
		return op_error_no_memory();
	if (*is_new)
		*known = store->next_ids[thing]++;
	*id = *known;
	return NULL;
}

struct op_error *op_store_image(struct op_store *store, const struct op_stored_image *image,
				uint32_t *id)
{
	struct image_key key = key_of_image(image);
	bool is_new;

	if (!store->new_images && !(store->new_images = calloc(1, sizeof(*store->new_images))))
		return op_error_no_memory();
	OP_TRY(number(store, OP_THING_IMAGE, &key, id, &is_new));

	struct op_error *error = is_new ? op_rows_keep_image(store->new_images, *image) : NULL;

	if (error) {
		op_memo_deinit(&store->known[OP_THING_IMAGE]);
		store->next_ids[OP_THING_IMAGE]--;
	}
	return error;
}

struct op_error *op_store_context(struct op_store *store, const struct op_context *context,
				  uint32_t *id)
{
	struct context_key key = key_of_context(context);
	bool is_new;

	OP_TRY(number(store, OP_THING_CONTEXT, &key, id, &is_new));
	if (is_new)
		op_logs_encode_context(&store->logs[OP_LOG_CONTEXTS], context);
	return NULL;
}

struct op_error *op_store_frame(struct op_store *store, struct op_frame frame, uint32_t *id,
				bool *is_new)
{
	struct frame_key key = key_of_frame(frame);
	bool added;

	OP_TRY(number(store, OP_THING_FRAME, &key, id, &added));
	if (added)
		op_logs_encode_frame(&store->logs[OP_LOG_FRAMES], &frame);
	if (is_new)
		*is_new = added;
	return NULL;
}

static bool find_in_step(const struct op_flat_stacks *in_step, struct op_stack stack, uint32_t *id)
{
	if (stack.parent != OP_STACK_FLAT || stack.frame - in_step->first_frame >= in_step->count)
		return false;
	*id = in_step->first_id + (stack.frame - in_step->first_frame);
	return true;
}

static bool add_in_step(struct op_flat_stacks *in_step, struct op_stack stack, uint32_t id)
{
	if (stack.parent != OP_STACK_FLAT || id == OP_NONE)
		return false;
	if (!in_step->count)
		*in_step = (struct op_flat_stacks){ stack.frame, id, 0 };
	if (stack.frame != in_step->first_frame + in_step->count ||
	    id != in_step->first_id + in_step->count)
		return false;
	in_step->count++;
	return true;
}

struct op_error *op_store_stack(struct op_store *store, struct op_stack stack, uint32_t *id)
{
	bool is_new = true;

	if (find_in_step(&store->in_step, stack, id))
		return NULL;
	if (add_in_step(&store->in_step, stack, store->next_ids[OP_THING_STACK]))
		*id = store->next_ids[OP_THING_STACK]++;
	else
		OP_TRY(number(store, OP_THING_STACK, &stack, id, &is_new));
	if (is_new)
		op_logs_encode_stack(&store->logs[OP_LOG_STACKS], *id, &stack);
	return NULL;
}

void op_store_expect_frames(const struct op_store *store, const struct op_frame *frames,
			    size_t count)
{
	struct frame_key keys[OP_TABLE_BATCH];

	for (size_t i = 0; i < count; i++)
		keys[i] = key_of_frame(frames[i]);
	op_memo_warm(&store->known[OP_THING_FRAME], keys, count);
}

static bool recall_stack(struct op_store *store, struct op_stack stack, uint32_t *id)
{
	if (find_in_step(&store->in_step, stack, id))
		return true;

	const uint32_t *known = op_memo_recall(&store->known[OP_THING_STACK], &stack);

	if (known)
		*id = *known;
	return known != NULL;
}

/* Each is 0 where there is none. */
struct kin {
	uint32_t first_child;
	uint32_t next_sibling;
};

/*
 * Sets the ids that are known. A key needs the parent's id, so this goes breadth first, which
 * leaves many keys to look up at once.
 */
static struct op_error *recall_tree(struct op_store *store, const struct op_stack *tree,
				    uint32_t count, uint32_t *ids)
{
	struct op_memo *memo = &store->known[OP_THING_STACK];
	OP_AUTO_FREE struct kin *kin = op_memory_zeroed(count * sizeof(*kin));
	OP_AUTO_FREE uint32_t *queue = calloc(count + 1, sizeof(*queue));
	uint32_t end = 0;

	if (!kin || !queue)
		return op_error_no_memory();
	for (uint32_t i = count; i-- > OP_STACK_ROOTS;) {
		kin[i].next_sibling = kin[tree[i].parent].first_child;
		kin[tree[i].parent].first_child = i;
	}
	for (uint32_t root = 0; root < OP_STACK_ROOTS; root++)
		for (uint32_t i = kin[root].first_child; i; i = kin[i].next_sibling)
			queue[end++] = i;
	for (uint32_t next = 0, length; (length = OP_MIN(end - next, OP_TABLE_BATCH));) {
		struct op_stack keys[OP_TABLE_BATCH];

		for (uint32_t k = 0; k < length; k++)
			keys[k] = (struct op_stack){ ids[tree[queue[next + k]].parent],
						     tree[queue[next + k]].frame };
		op_memo_warm(memo, keys, length);
		for (uint32_t k = 0; k < length; k++, next++) {
			if (!recall_stack(store, keys[k], &ids[queue[next]]))
				continue;
			for (uint32_t i = kin[queue[next]].first_child; i; i = kin[i].next_sibling)
				queue[end++] = i;
		}
	}
	return NULL;
}

struct op_error *op_store_tree(struct op_store *store, const struct op_stack *tree, uint32_t count,
			       uint32_t *ids)
{
	struct op_memo *memo = &store->known[OP_THING_STACK];

	for (uint32_t i = 0; i < count; i++)
		ids[i] = i < OP_STACK_ROOTS ? i : OP_NONE;
	OP_TRY(recall_tree(store, tree, count, ids));
	for (uint32_t next = OP_STACK_ROOTS; next < count;) {
		struct op_stack keys[OP_TABLE_BATCH];
		uint32_t batch[OP_TABLE_BATCH], length = 0;

		/* These are the ids that they get, unless two of them are the same. */
		for (; next < count && length < OP_TABLE_BATCH; next++) {
			if (ids[next] != OP_NONE)
				continue;
			ids[next] = store->next_ids[OP_THING_STACK] + length;
			keys[length] =
				(struct op_stack){ ids[tree[next].parent], tree[next].frame };
			batch[length++] = next;
		}
		op_memo_warm(memo, keys, length);
		for (const uint32_t *i = batch; i < batch + length; i++)
			OP_TRY(op_store_stack(
				store, (struct op_stack){ ids[tree[*i].parent], tree[*i].frame },
				&ids[*i]));
	}
	return NULL;
}

struct op_error *op_store_name(struct op_store *store, const struct op_name *name)
{
	uint32_t text_hash = (uint32_t)hash_text(name->text);
	bool is_new;
	uint32_t *known =
		op_memo_find(&store->known[OP_THING_NAME],
			     &(struct name_key){ name->image, name->offset, name->size }, &is_new);

	if (!known)
		return op_error_no_memory();
	if (is_new || *known != text_hash)
		op_logs_encode_name(&store->logs[OP_LOG_NAMES], name);
	*known = text_hash;
	return NULL;
}

/* What finds no room is only forgotten early. */
static void remember(struct op_store *store, enum op_thing thing, const void *key, size_t value)
{
	uint32_t *known = op_memo_find(&store->known[thing], key, &(bool){ false });

	if (known)
		*known = (uint32_t)value;
}

static void learn(struct op_store *store, const struct op_profile *old)
{
	for (size_t i = 0; i < old->images.count; i++) {
		struct image_key key = key_of_image(&old->images.items[i]);

		remember(store, OP_THING_IMAGE, &key, i);
	}
	for (size_t i = 0; i < old->contexts.count; i++) {
		struct context_key key = key_of_context(&old->contexts.items[i]);

		remember(store, OP_THING_CONTEXT, &key, i);
	}
	for (size_t i = 0; i < old->frames.count; i++) {
		struct frame_key key = key_of_frame(old->frames.items[i]);

		remember(store, OP_THING_FRAME, &key, i);
	}
	for (size_t i = OP_STACK_ROOTS; i < old->stacks.count; i++)
		if (!add_in_step(&store->in_step, old->stacks.items[i], (uint32_t)i))
			remember(store, OP_THING_STACK, &old->stacks.items[i], i);
	op_vector_for_each(name, &old->names)
		remember(store, OP_THING_NAME,
			 &(struct name_key){ name->image, name->offset, name->size },
			 (uint32_t)hash_text(name->text));
}

void op_things_learn(struct op_store *store, const struct op_profile *profile)
{
	static const struct {
		size_t key_size, usual_count;
	} memos[OP_THING_COUNT] = {
		[OP_THING_IMAGE] = { sizeof(struct image_key), 1 << 10 },
		[OP_THING_CONTEXT] = { sizeof(struct context_key), 1 << 12 },
		[OP_THING_FRAME] = { sizeof(struct frame_key), 1 << 17 },
		[OP_THING_STACK] = { sizeof(struct op_stack), 1 << 19 },
		[OP_THING_NAME] = { sizeof(struct name_key), 1 << 15 },
	};

	for (enum op_thing thing = 0; thing < OP_THING_COUNT; thing++) {
		op_memo_deinit(&store->known[thing]);
		store->known[thing] =
			op_memo_create(memos[thing].key_size, memos[thing].usual_count);
		store->next_ids[thing] = thing == OP_THING_STACK ? OP_STACK_ROOTS : 0;
	}
	store->in_step.count = 0;
	if (!profile)
		return;
	store->next_ids[OP_THING_IMAGE] = (uint32_t)profile->images.count;
	store->next_ids[OP_THING_CONTEXT] = (uint32_t)profile->contexts.count;
	store->next_ids[OP_THING_FRAME] = (uint32_t)profile->frames.count;
	store->next_ids[OP_THING_STACK] = (uint32_t)profile->stacks.count;
	learn(store, profile);
}
