// SPDX-License-Identifier: GPL-2.0-or-later
#include "daemon/commit/image_use.h"

#include <string.h>

#include "libop/base/text.h"

#define BYTES_PER_SAMPLE (UINT64_C(8) << 10)
/* A user's file of up to this size is copied at its first sample, before it can be overwritten. */
#define SMALL_FILE (UINT64_C(1) << 20)
/* A system that keeps replacing its programs must not make the table grow without end. */
#define MOST_IMAGES 4096

void image_uses_init(struct image_uses *uses)
{
	*uses = (struct image_uses){ .table = OP_TABLE_INIT_KEYED(struct image_use, key) };
}

void image_uses_deinit(struct image_uses *uses)
{
	op_table_deinit(&uses->table);
	free(uses->program);
}

struct image_use *image_uses_find(struct image_uses *uses, const struct named_image *named)
{
	const char *identity = named->loaded.identity;
	uint64_t key = op_hash_bytes(identity, strlen(identity)) + named->image->size;

	if (uses->table.count == MOST_IMAGES && !op_table_find(&uses->table, &key))
		op_table_deinit(&uses->table);
	return op_table_insert(&uses->table, &key, NULL);
}

struct op_error *image_uses_count(struct image_uses *uses, const struct slice *slice)
{
	OP_AUTO_FREE uint64_t *by_stack =
		calloc(OP_STACK_ROOTS + slice->stacks.count, sizeof(*by_stack));
	OP_AUTO_FREE uint64_t *by_image = calloc(slice->images.count + 1, sizeof(*by_image));
	uint64_t total = 0;

	if (!by_stack || !by_image)
		return op_error_no_memory();
	op_table_for_each(struct op_count, count, &slice->counts) {
		by_stack[count->stack] += count->samples;
		total += count->samples;
	}
	/* A parent has the lower number, so each stack has its callees' samples by its turn. */
	for (size_t i = slice->stacks.count; i-- > 0;) {
		const struct slice_stack *stack = op_table_at(&slice->stacks, i);
		const struct slice_stack *caller =
			stack->parent < OP_STACK_ROOTS ?
				NULL :
				op_table_at(&slice->stacks, stack->parent - OP_STACK_ROOTS);

		by_stack[stack->parent] += by_stack[OP_STACK_ROOTS + i];
		if (!caller || caller->image != stack->image)
			by_image[stack->image] += by_stack[OP_STACK_ROOTS + i];
	}
	uses->total_samples += total;
	for (size_t i = 0; i < slice->images.count; i++) {
		const struct named_image *named = named_image_of(slice->images.items[i]);

		if (!named->loaded.segment_count)
			continue;

		struct image_use *use = image_uses_find(uses, named);

		if (!use)
			return op_error_no_memory();
		/* A stack that leaves an image and comes back has counted twice. */
		use->samples += OP_MIN(by_image[i], total);
	}
	return NULL;
}

bool image_is_system_file(const struct image *image)
{
	static const char *const folders[] = { "/usr/",	   "/lib/", "/lib32/", "/lib64/",
					       "/libx32/", "/bin/", "/sbin/" };

	/* Containers commonly build in /usr/src/app. */
	if (op_text_after(image->path, "/usr/local/") || op_text_after(image->path, "/usr/src/"))
		return false;
	for (size_t i = 0; i < OP_COUNT_OF(folders); i++)
		if (op_text_after(image->path, folders[i]))
			return true;
	return false;
}

bool image_uses_earn_copy(const struct image_uses *uses, const struct image_use *use,
			  const struct image *image)
{
	const char *program = uses->program;

	if (image->size / BYTES_PER_SAMPLE < use->samples ||
	    (program && strcmp(program, image->path) == 0))
		return true;
	if (image_is_system_file(image))
		return false;
	/* What a command spends 1% of its samples in is its user's work, even behind a script. */
	return image->size <= SMALL_FILE ||
	       (uses->has_target && use->samples > uses->total_samples / 100);
}

void image_uses_unsettle(struct image_uses *uses)
{
	op_table_for_each(struct image_use, use, &uses->table)
		use->copy = COPY_UNDECIDED;
}
