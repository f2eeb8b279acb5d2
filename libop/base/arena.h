/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Many small allocations that are freed together and never move. All zeros is an empty arena. */
#ifndef OP_BASE_ARENA_H
#define OP_BASE_ARENA_H

#include "libop/base/error.h"

struct op_arena {
	struct op_arena_block *newest;
	size_t used;
	size_t size;
};

void op_arena_deinit(struct op_arena *arena);

/* Each returns NULL when memory runs out. Memory is zeroed and aligned to eight bytes. */
void *op_arena_allocate(struct op_arena *arena, size_t size);
void *op_arena_copy(struct op_arena *arena, const void *bytes, size_t size);
/* Adds the terminating zero. */
char *op_arena_copy_text(struct op_arena *arena, const char *text, size_t length);
char *op_arena_strdup(struct op_arena *arena, const char *text);

/* op_arena_strdup() with an error in place of NULL. A NULL text is kept as an empty one. */
OP_MUST_CHECK struct op_error *op_arena_keep(struct op_arena *arena, const char *text,
					     const char **kept);

#endif
