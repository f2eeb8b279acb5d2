/* SPDX-License-Identifier: LGPL-2.1-or-later */
/*
 * A hash table of fixed-size entries, each of which starts with its key. Keys compare as bytes, so
 * they must have no padding. Entries lie in one array in the order of insertion, which makes an
 * entry's index a dense id. Inserting moves the entries; removing moves the last one into the gap.
 */
#ifndef OP_BASE_TABLE_H
#define OP_BASE_TABLE_H

#include <stdbool.h>
#include <stdint.h>

#include "libop/base/error.h"

/* Multiplying by it spreads any numbers over the high bits. */
#define OP_GOLDEN_RATIO UINT64_C(0x9e3779b97f4a7c15)

struct op_table {
	size_t entry_size;
	size_t key_size;
	char *entries;
	size_t count;
	size_t capacity;
	/*
	 * Open addressing. A slot is 0, or has an entry's index plus one below the top bits of its
	 * hash.
	 */
	uint32_t *slots;
	size_t slot_count;
};

/* An empty table of `type`, whose key is all that precedes `first_value`, or all of it. */
#define OP_TABLE_INIT(type, first_value) \
	((struct op_table){ .entry_size = sizeof(type), .key_size = offsetof(type, first_value) })
#define OP_TABLE_INIT_SET(type) \
	((struct op_table){ .entry_size = sizeof(type), .key_size = sizeof(type) })
/* An empty table whose key is the first member alone, because padding follows it. */
#define OP_TABLE_INIT_KEYED(type, key) \
	((struct op_table){ .entry_size = sizeof(type), .key_size = sizeof(((type *)0)->key) })

/* Leaves an empty table of the same type. */
void op_table_deinit(struct op_table *table);

void *op_table_find(const struct op_table *table, const void *key);

/* Finds the entry or adds it, zeroed past its key. NULL means no memory. `added` may be NULL. */
OP_MUST_CHECK void *op_table_insert(struct op_table *table, const void *key, bool *added);

/* Saves rehashing until there are more entries than that. False means no memory. */
bool op_table_reserve(struct op_table *table, size_t count);

void op_table_remove(struct op_table *table, void *entry);

static inline void *op_table_at(const struct op_table *table, size_t index)
{
	return table->entries + index * table->entry_size;
}

static inline uint32_t op_table_index(const struct op_table *table, const void *entry)
{
	return (uint32_t)((size_t)((const char *)entry - table->entries) / table->entry_size);
}

/* As op_table_insert(), but gives the entry's index. */
OP_MUST_CHECK static inline struct op_error *
op_table_number(struct op_table *table, const void *key, uint32_t *index, bool *added)
{
	const void *entry = op_table_insert(table, key, added);

	if (!entry)
		return op_error_no_memory();
	*index = op_table_index(table, entry);
	return NULL;
}

/* Declares `entry`, a pointer to each entry in turn. */
// NOLINTBEGIN(bugprone-macro-parentheses): a type cannot stand in parentheses.
#define op_table_for_each(type, entry, table)                   \
	for (type * (entry) = (type *)(void *)(table)->entries; \
	     (entry) && (entry) < (type *)(void *)(table)->entries + (table)->count; (entry)++)
// NOLINTEND(bugprone-macro-parentheses)

uint64_t op_hash_bytes(const void *bytes, size_t size);

#endif
