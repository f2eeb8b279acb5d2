// SPDX-License-Identifier: LGPL-2.1-or-later
#include "libop/base/table.h"

#include <string.h>

#include "libop/base/vector.h"

static inline uint64_t mix(uint64_t hash, uint64_t word)
{
	hash = (hash ^ word) * 0x9e3779b97f4a7c15ULL;
	return hash ^ (hash >> 32);
}

static inline uint64_t hash_bytes(const void *bytes, size_t size)
{
	const unsigned char *next = bytes;
	uint64_t hash = size;
	uint64_t word;

	for (; size >= sizeof(word); size -= sizeof(word), next += sizeof(word)) {
		memcpy(&word, next, sizeof(word));
		hash = mix(hash, word);
	}
	for (word = 0; size; size--)
		word = word << 8 | *next++;
	return mix(hash, word);
}

uint64_t op_hash_bytes(const void *bytes, size_t size)
{
	return hash_bytes(bytes, size);
}

void op_table_deinit(struct op_table *table)
{
	free(table->entries);
	free(table->slots);
	*table = (struct op_table){ .entry_size = table->entry_size, .key_size = table->key_size };
}

static size_t home_slot(const struct op_table *table, const void *key)
{
	return (size_t)op_hash_bytes(key, table->key_size) & (table->slot_count - 1);
}

static inline __attribute__((always_inline)) size_t probe_sized(const struct op_table *table,
								const void *key, size_t key_size)
{
	size_t mask = table->slot_count - 1, slot = (size_t)hash_bytes(key, key_size) & mask;

	while (table->slots[slot] &&
	       memcmp(op_table_at(table, table->slots[slot] - 1), key, key_size) != 0)
		slot = (slot + 1) & mask;
	return slot;
}

/* The slot that holds the key, or the empty one where it belongs. */
static size_t probe(const struct op_table *table, const void *key)
{
	/* With a constant size, hashing and comparing take a few instructions and no call. */
	switch (table->key_size) {
	case 4:
		return probe_sized(table, key, 4);
	case 8:
		return probe_sized(table, key, 8);
	case 12:
		return probe_sized(table, key, 12);
	case 16:
		return probe_sized(table, key, 16);
	default:
		return probe_sized(table, key, table->key_size);
	}
}

void *op_table_find(const struct op_table *table, const void *key)
{
	uint32_t number = table->count ? table->slots[probe(table, key)] : 0;

	return number ? op_table_at(table, number - 1) : NULL;
}

static bool double_slots(struct op_table *table)
{
	size_t slot_count = table->slot_count ? table->slot_count * 2 : 16;
	uint32_t *slots = slot_count <= UINT32_MAX / 2 ? calloc(slot_count, sizeof(*slots)) : NULL;

	if (!slots)
		return false;
	free(table->slots);
	table->slots = slots;
	table->slot_count = slot_count;
	for (size_t i = 0; i < table->count; i++) {
		size_t slot = home_slot(table, op_table_at(table, i));

		while (slots[slot])
			slot = (slot + 1) & (slot_count - 1);
		slots[slot] = (uint32_t)i + 1;
	}
	return true;
}

void *op_table_insert(struct op_table *table, const void *key, bool *added)
{
	if (table->count >= table->slot_count / 2 && !double_slots(table))
		return NULL;

	uint32_t *slot = &table->slots[probe(table, key)];

	if (added)
		*added = !*slot;
	if (*slot)
		return op_table_at(table, *slot - 1);
	if (table->count == table->capacity &&
	    !op_succeeds(op_vector_grow(&table->entries, &table->capacity, table->count + 1,
					table->entry_size)))
		return NULL;

	char *entry = op_table_at(table, table->count++);

	memcpy(entry, key, table->key_size);
	memset(entry + table->key_size, 0, table->entry_size - table->key_size);
	*slot = (uint32_t)table->count;
	return entry;
}

/* Pulls later members of the probe sequence back, so that no tombstone is needed. */
static void vacate(struct op_table *table, size_t gap)
{
	size_t mask = table->slot_count - 1;

	for (size_t slot = (gap + 1) & mask; table->slots[slot]; slot = (slot + 1) & mask) {
		size_t home = home_slot(table, op_table_at(table, table->slots[slot] - 1));

		if (((slot - home) & mask) >= ((slot - gap) & mask)) {
			table->slots[gap] = table->slots[slot];
			gap = slot;
		}
	}
	table->slots[gap] = 0;
}

void op_table_remove(struct op_table *table, void *entry)
{
	void *last = op_table_at(table, table->count - 1);

	vacate(table, probe(table, entry));
	if (entry != last) {
		table->slots[probe(table, last)] = op_table_index(table, entry) + 1;
		memcpy(entry, last, table->entry_size);
	}
	table->count--;
}
