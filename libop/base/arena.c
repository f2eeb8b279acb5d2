// SPDX-License-Identifier: LGPL-2.1-or-later
#include "libop/base/arena.h"

#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "libop/base/macros.h"

#define SMALLEST_BLOCK ((size_t)1024)
#define LARGEST_BLOCK ((size_t)256 * 1024)

struct op_arena_block {
	struct op_arena_block *older;
	_Alignas(8) char bytes[];
};

void op_arena_deinit(struct op_arena *arena)
{
	while (arena->newest) {
		struct op_arena_block *block = arena->newest;

		arena->newest = block->older;
		free(block);
	}
	*arena = (struct op_arena){ 0 };
}

void *op_arena_allocate(struct op_arena *arena, size_t size)
{
	if (size > SIZE_MAX / 4)
		return NULL;
	size = (size + 7) & ~(size_t)7;
	if (!arena->newest || size > arena->size - arena->used) {
		size_t usual = OP_MIN(OP_MAX(arena->size * 2, SMALLEST_BLOCK), LARGEST_BLOCK);
		size_t block_size = OP_MAX(size, usual);
		struct op_arena_block *block = calloc(1, sizeof(*block) + block_size);

		if (!block)
			return NULL;
		block->older = arena->newest;
		*arena = (struct op_arena){ block, 0, block_size };
	}
	arena->used += size;
	return arena->newest->bytes + arena->used - size;
}

void *op_arena_copy(struct op_arena *arena, const void *bytes, size_t size)
{
	void *copy = op_arena_allocate(arena, size);

	return copy && size ? memcpy(copy, bytes, size) : copy;
}

char *op_arena_copy_text(struct op_arena *arena, const char *text, size_t length)
{
	char *copy = op_arena_allocate(arena, length + 1);

	return copy && length ? memcpy(copy, text, length) : copy;
}

char *op_arena_strdup(struct op_arena *arena, const char *text)
{
	return op_arena_copy_text(arena, text, strlen(text));
}

struct op_error *op_arena_keep(struct op_arena *arena, const char *text, const char **kept)
{
	*kept = op_arena_strdup(arena, text ? text : "");
	return *kept ? NULL : op_error_no_memory();
}
