/* SPDX-License-Identifier: GPL-2.0-or-later */
/* A number for each key, in bounded memory: a key that has not been asked for lately is forgotten.
 */
#ifndef OP_STORE_MEMO_H
#define OP_STORE_MEMO_H

#include "libop/base/table.h"

struct op_memo {
	struct op_table recent, older;
	size_t usual_count;
	unsigned int age;
};

/* The key's size is a multiple of four. Up to `usual_count` keys are never forgotten. */
struct op_memo op_memo_create(size_t key_size, size_t usual_count);

/* Leaves it empty. */
void op_memo_deinit(struct op_memo *memo);

/* The key's number, for the caller to set if `*is_new`. NULL means no memory. */
OP_MUST_CHECK uint32_t *op_memo_find(struct op_memo *memo, const void *key, bool *is_new);

/* The same, but NULL for a key that it does not have. */
const uint32_t *op_memo_recall(struct op_memo *memo, const void *key);

/* As op_table_warm(). */
void op_memo_warm(const struct op_memo *memo, const void *keys, size_t count);

/* Call it about once a second. Only here is anything forgotten. */
void op_memo_tick(struct op_memo *memo);

#endif
