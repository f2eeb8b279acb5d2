// SPDX-License-Identifier: LGPL-2.1-or-later
#include "libop/base/table.h"

#include <string.h>

#include "libop/base/vector.h"

static uint64_t mix(uint64_t hash, uint64_t word)
{
	hash = (hash ^ word) * OP_GOLDEN_RATIO;
	return hash ^ (hash >> 32);
}

inline uint64_t op_hash_bytes(const void *bytes, size_t size)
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

void op_table_deinit(struct op_table *table)
{
	free(table->entries);
	free(table->slots);
	*table = (struct op_table){ .entry_size = table->entry_size, .key_size = table->key_size };
}

/* The bits of a slot that number its entry. The others save reading entries that cannot match. */
static uint32_t mask_of(const struct op_table *table)
{
	return (uint32_t)table->slot_count - 1;
}

static void *entry_in(const struct op_table *table, uint32_t slot)
{
	return op_table_at(table, (table->slots[slot] & mask_of(table)) - 1);
}

struct position {
	uint32_t slot;
	uint32_t tag;
};

static inline struct position home_of(const struct op_table *table, const void *key,
				      size_t key_size)
{
	uint32_t hash = (uint32_t)op_hash_bytes(key, key_size);

	return (struct position){ hash & mask_of(table), hash & ~mask_of(table) };
}

static inline __attribute__((always_inline)) struct position
probe_sized(const struct op_table *table, const void *key, size_t key_size)
{
	struct position at = home_of(table, key, key_size);
	uint32_t mask = mask_of(table);

	while (table->slots[at.slot] && ((table->slots[at.slot] & ~mask) != at.tag ||
					 memcmp(entry_in(table, at.slot), key, key_size) != 0))
		at.slot = (at.slot + 1) & mask;
	return at;
}

/*
 * The slot that holds the key, or the empty one where it belongs. The usual sizes of keys are
 * spelled out so that hashing and comparing take a few instructions and no call.
 */
static struct position probe(const struct op_table *table, const void *key)
{
	switch (table->key_size) {
	case 4:
		return probe_sized(table, key, 4);
	case 8:
		return probe_sized(table, key, 8);
	case 12:
		return probe_sized(table, key, 12);
	case 16:
		return probe_sized(table, key, 16);
	case 24:
		return probe_sized(table, key, 24);
	default:
		return probe_sized(table, key, table->key_size);
	}
}

void *op_table_find(const struct op_table *table, const void *key)
{
	if (!table->count)
		return NULL;

	uint32_t slot = probe(table, key).slot;

	return table->slots[slot] ? entry_in(table, slot) : NULL;
}

bool op_table_reserve(struct op_table *table, size_t count)
{
	size_t slot_count = 16;

	if (count <= table->slot_count / 2)
		return true;
	if (count > UINT32_MAX / 8)
		return false;
	while (slot_count / 2 < count)
		slot_count *= 2;

	/* calloc() would cost two page faults a page: one to read a slot, and one to fill it. */
	uint32_t *slots = malloc(slot_count * sizeof(*slots));

	if (!slots)
		return false;
	explicit_bzero(slots, slot_count * sizeof(*slots));
	free(table->slots);
	table->slots = slots;
	table->slot_count = slot_count;
	for (uint32_t i = 0; i < table->count; i++) {
		struct position at = home_of(table, op_table_at(table, i), table->key_size);

		while (slots[at.slot])
			at.slot = (at.slot + 1) & mask_of(table);
		slots[at.slot] = at.tag | (i + 1);
	}
	return true;
}

void *op_table_insert(struct op_table *table, const void *key, bool *added)
{
	if (table->count >= table->slot_count / 2 && !op_table_reserve(table, table->count + 1))
		return NULL;

	struct position at = probe(table, key);

	if (added)
		*added = !table->slots[at.slot];
	if (table->slots[at.slot])
		return entry_in(table, at.slot);
	if (table->count == table->capacity &&
	    !op_succeeds(op_vector_grow(&table->entries, &table->capacity, table->count + 1,
					table->entry_size)))
		return NULL;

	char *entry = op_table_at(table, table->count++);

	memcpy(entry, key, table->key_size);
	memset(entry + table->key_size, 0, table->entry_size - table->key_size);
	table->slots[at.slot] = at.tag | (uint32_t)table->count;
	return entry;
}

/* Pulls later members of the probe sequence back, so that no tombstone is needed. */
static void vacate(struct op_table *table, uint32_t gap)
{
	uint32_t mask = mask_of(table);

	for (uint32_t slot = (gap + 1) & mask; table->slots[slot]; slot = (slot + 1) & mask) {
		uint32_t home = home_of(table, entry_in(table, slot), table->key_size).slot;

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

	vacate(table, probe(table, entry).slot);
	if (entry != last) {
		struct position at = probe(table, last);

		table->slots[at.slot] = at.tag | (op_table_index(table, entry) + 1);
		memcpy(entry, last, table->entry_size);
	}
	table->count--;
}
