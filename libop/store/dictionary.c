// SPDX-License-Identifier: GPL-2.0-or-later
#include "libop/store/dictionary.h"

#include <string.h>

#include "libop/store/internal.h"

struct image_key {
	uint64_t kind, tgid, generation, embedded_offset, path_hash;
	/* Without an identity, size and time are all that tells versions apart. */
	uint64_t identity_hash, size, mtime_ns;
};

struct context_key {
	uint32_t application, tgid, tid, cpu, has_task;
	struct op_task task;
	uint64_t name_hash, cgroup_hash;
};

struct function_key {
	uint32_t image, line;
	uint64_t name_hash, file_hash;
};

/* The offset is in halves so that the key has no padding. */
struct known_frame {
	uint32_t image, offset_low, offset_high;
	/* The first branch that ends in the frame, or 0, and that stack's parent. */
	uint32_t stack, parent;
};

struct branch {
	struct op_stack stack;
	uint32_t number;
};

struct known_name {
	uint64_t image, offset, size;
	uint64_t text_hash;
	/* Where it was put in `added`. */
	size_t index;
};

struct op_error *op_dictionary_init(struct op_dictionary *dictionary, struct op_profile *added)
{
	*dictionary = (struct op_dictionary){ added,
					      OP_TABLE_INIT_SET(struct image_key),
					      OP_TABLE_INIT_SET(struct context_key),
					      OP_TABLE_INIT_SET(struct function_key),
					      OP_TABLE_INIT(struct known_frame, stack),
					      OP_TABLE_INIT(struct branch, number),
					      OP_TABLE_INIT(struct known_name, text_hash),
					      0 };
	return op_profile_add_roots(added);
}

void op_dictionary_deinit(struct op_dictionary *dictionary)
{
	op_table_deinit(&dictionary->images);
	op_table_deinit(&dictionary->contexts);
	op_table_deinit(&dictionary->functions);
	op_table_deinit(&dictionary->frames);
	op_table_deinit(&dictionary->branches);
	op_table_deinit(&dictionary->names);
}

int64_t op_dictionary_memory(const struct op_dictionary *dictionary)
{
	size_t others = dictionary->contexts.count - dictionary->task_contexts;

	return 8 * (int64_t)dictionary->added->stacks.count +
	       24 * (int64_t)dictionary->branches.count + 32 * (int64_t)dictionary->frames.count +
	       64 * (int64_t)(dictionary->names.count + dictionary->functions.count) +
	       256 * (int64_t)dictionary->task_contexts +
	       2048 * (int64_t)(others + dictionary->images.count);
}

static uint64_t hash_text(const char *text)
{
	return op_hash_bytes(text ? text : "", text ? strlen(text) : 0);
}

/* A key whose entry could not be added must give its number back. */
static struct op_error *undo_after(struct op_table *table, struct op_error *error)
{
	if (error)
		op_table_remove(table, op_table_at(table, table->count - 1));
	return error;
}

struct op_error *op_dictionary_image(struct op_dictionary *dictionary,
				     const struct op_stored_image *image, uint32_t *number)
{
	bool has_identity = image->identity && *image->identity, is_new = false;
	struct image_key key = { image->kind,
				 image->tgid,
				 image->generation,
				 image->embedded_offset,
				 hash_text(image->path),
				 hash_text(image->identity),
				 has_identity ? 0 : image->size,
				 has_identity ? 0 : (uint64_t)image->mtime_ns };

	OP_TRY(op_table_number(&dictionary->images, &key, number, &is_new));
	return is_new ? undo_after(&dictionary->images,
				   op_rows_keep_image(dictionary->added, *image)) :
			NULL;
}

static struct op_error *add_context(struct op_profile *added, struct op_context context)
{
	OP_TRY(op_profile_keep_text(added, &context.thread_name));
	OP_TRY(op_profile_keep_text(added, &context.cgroup));
	return op_vector_push(&added->contexts, context);
}

struct op_error *op_dictionary_context(struct op_dictionary *dictionary, struct op_context context,
				       uint32_t *number)
{
	struct context_key key = { context.application,
				   context.tgid,
				   context.tid,
				   context.cpu,
				   context.has_task,
				   op_context_task(&context),
				   hash_text(context.thread_name),
				   hash_text(context.cgroup) };
	bool is_new = false;

	OP_TRY(op_table_number(&dictionary->contexts, &key, number, &is_new));
	if (!is_new)
		return NULL;
	OP_TRY(undo_after(&dictionary->contexts, add_context(dictionary->added, context)));
	dictionary->task_contexts += key.task.tgid != key.tgid;
	return NULL;
}

static struct op_error *add_function(struct op_profile *added, struct op_function function)
{
	OP_TRY(op_profile_keep_text(added, &function.name));
	OP_TRY(op_profile_keep_text(added, &function.file));
	return op_vector_push(&added->functions, function);
}

struct op_error *op_dictionary_function(struct op_dictionary *dictionary,
					struct op_function function, uint32_t *number)
{
	struct function_key key = { function.image, function.line, hash_text(function.name),
				    hash_text(function.file) };
	bool is_new = false;

	OP_TRY(op_table_number(&dictionary->functions, &key, number, &is_new));
	return is_new ? undo_after(&dictionary->functions,
				   add_function(dictionary->added, function)) :
			NULL;
}

struct op_error *op_dictionary_frame(struct op_dictionary *dictionary, struct op_frame frame,
				     uint32_t *number)
{
	const uint32_t key[] = { frame.image, (uint32_t)frame.offset,
				 (uint32_t)(frame.offset >> 32) };
	bool is_new = false;

	OP_TRY(op_table_number(&dictionary->frames, key, number, &is_new));
	return is_new ? undo_after(&dictionary->frames,
				   op_vector_push(&dictionary->added->frames, frame)) :
			NULL;
}

/*
 * The new part of a stack is added frame by frame, so most stacks come straight after their
 * parents. Those are found there, and take no room in the hash table. Nor does a frame's first
 * branch, which is its only one in a flat profile.
 */
struct op_error *op_dictionary_stack(struct op_dictionary *dictionary, struct op_stack stack,
				     uint32_t *number)
{
	struct op_profile *added = dictionary->added;
	struct known_frame *frame = op_table_at(&dictionary->frames, stack.frame);
	uint32_t count = (uint32_t)added->stacks.count;
	bool is_new = false;

	*number = stack.parent + 1;
	if (*number < count && added->stacks.items[*number].parent == stack.parent &&
	    added->stacks.items[*number].frame == stack.frame)
		return NULL;
	if (count == OP_NONE - 1)
		return op_error_create(
			OP_ERROR_INVALID,
			"it has too many stacks to take at once; narrow it with time:");
	OP_TRY(op_vector_reserve(&added->stacks, added->stacks.count + 1));
	if (*number < count && (!frame->stack || frame->parent == stack.parent)) {
		frame->parent = stack.parent;
		*number = frame->stack = frame->stack ? frame->stack : count;
	} else if (*number < count) {
		struct branch *branch = op_table_insert(&dictionary->branches, &stack, &is_new);

		if (!branch)
			return op_error_no_memory();
		if (is_new)
			branch->number = count;
		*number = branch->number;
	}
	if (*number == count)
		added->stacks.items[added->stacks.count++] = stack;
	return NULL;
}

struct op_error *op_dictionary_name(struct op_dictionary *dictionary, struct op_name name)
{
	struct op_profile *added = dictionary->added;
	uint64_t text_hash = hash_text(name.text) | 1;
	struct known_name *known = op_table_insert(
		&dictionary->names, (uint64_t[]){ name.image, name.offset, name.size }, NULL);

	if (!known)
		return op_error_no_memory();
	if (known->text_hash == text_hash)
		return NULL;
	OP_TRY(op_profile_keep_text(added, &name.text));
	if (known->index >= added->names.count ||
	    op_names_compare(&added->names.items[known->index], &name)) {
		known->index = added->names.count;
		OP_TRY(op_vector_push(&added->names, name));
	}
	added->names.items[known->index] = name;
	known->text_hash = text_hash;
	return NULL;
}
