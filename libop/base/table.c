// SPDX-License-Identifier: LGPL-2.1-or-later
#include "libop/base/table.h"

#include <string.h>

#include "libop/base/memory.h"
#include "libop/base/vector.h"

static inline uint64_t mix(uint64_t hash, uint64_t word)
{
	hash = (hash ^ word) * OP_GOLDEN_RATIO;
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
	*table = (struct op_table){ .entry_size = table->entry_size,
				    .key_size = table->key_size,
				    .keys_bring_hash = table->keys_bring_hash };
}

/* The bits of a slot that number its entry. The others save reading entries that cannot match. */
static inline uint32_t mask_of(const struct op_table *table)
{
	return (uint32_t)table->slot_count - 1;
}

static inline void *entry_in(const struct op_table *table, uint32_t slot)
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
	uint32_t hash;

	if (table->keys_bring_hash)
		memcpy(&hash, key, sizeof(hash));
	else
		hash = (uint32_t)hash_bytes(key, key_size);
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

/* With a constant size, hashing, comparing and copying take a few instructions and no call. */
#define WITH_KEY_SIZE(function, table, ...)                           \
	((table)->key_size == 8	 ? function(table, __VA_ARGS__, 8) :  \
	 (table)->key_size == 20 ? function(table, __VA_ARGS__, 20) : \
	 (table)->key_size == 16 ? function(table, __VA_ARGS__, 16) : \
	 (table)->key_size == 12 ? function(table, __VA_ARGS__, 12) : \
	 (table)->key_size == 4	 ? function(table, __VA_ARGS__, 4) :  \
				   function(table, __VA_ARGS__, (table)->key_size))

/* The slot that holds the key, or the empty one where it belongs. */
static struct position probe(const struct op_table *table, const void *key)
{
	return WITH_KEY_SIZE(probe_sized, table, key);
}

static inline __attribute__((always_inline)) void
approach_sized(const struct op_table *table, const char *keys, size_t stride, size_t count,
	       struct position *homes, size_t key_size)
{
	for (size_t i = 0; i < count; i++) {
		homes[i] = home_of(table, keys + i * stride, key_size);
		__builtin_prefetch(&table->slots[homes[i].slot]);
	}
}

/* Starts to fetch the keys' slots. */
static void approach(const struct op_table *table, const void *keys, size_t stride, size_t count,
		     struct position *homes)
{
	WITH_KEY_SIZE(approach_sized, table, keys, stride, count, homes);
}

void op_table_warm(const struct op_table *table, const void *keys, size_t stride, size_t count)
{
	struct position homes[OP_TABLE_BATCH];
	uint32_t mask = mask_of(table);

	count = table->count ? OP_MIN(count, OP_TABLE_BATCH) : 0;
	approach(table, keys, stride, count, homes);
	for (size_t i = 0; i < count; i++) {
		uint32_t slot = homes[i].slot;

		while (table->slots[slot] && (table->slots[slot] & ~mask) != homes[i].tag)
			slot = (slot + 1) & mask;
		if (table->slots[slot])
			__builtin_prefetch(entry_in(table, slot));
	}
}

void *op_table_find(const struct op_table *table, const void *key)
{
	if (!table->count)
		return NULL;

	uint32_t slot = probe(table, key).slot;

	return table->slots[slot] ? entry_in(table, slot) : NULL;
}

static bool make_slots_for(struct op_table *table, size_t count)
{
	size_t slot_count = 16;

	if (count > UINT32_MAX / 8)
		return false;
	while (slot_count < 2 * count)
		slot_count *= 2;

	uint32_t *slots = op_memory_zeroed(slot_count * sizeof(*slots));

	if (!slots)
		return false;
	free(table->slots);
	table->slots = slots;
	table->slot_count = slot_count;
	for (size_t first = 0; first < table->count; first += OP_TABLE_BATCH) {
		size_t length = OP_MIN(table->count - first, OP_TABLE_BATCH);
		struct position homes[OP_TABLE_BATCH];

		approach(table, op_table_at(table, first), table->entry_size, length, homes);
		for (size_t i = 0; i < length; i++) {
			uint32_t slot = homes[i].slot;

			while (slots[slot])
				slot = (slot + 1) & mask_of(table);
			slots[slot] = homes[i].tag | (uint32_t)(first + i + 1);
		}
	}
	return true;
}

void op_table_expect(struct op_table *table, size_t count)
{
	if (count > table->slot_count / 2)
		make_slots_for(table, count);
	if (count > table->count)
		op_vector_prepare(&table->entries, table->count, &table->capacity,
				  count - table->count, table->entry_size);
}

static inline __attribute__((always_inline)) void *
insert_sized(struct op_table *table, const void *key, bool *added, size_t key_size)
{
	struct position at = probe_sized(table, key, key_size);

	if (added)
		*added = !table->slots[at.slot];
	if (table->slots[at.slot])
		return entry_in(table, at.slot);
	if (table->count == table->capacity &&
	    !op_succeeds(op_vector_grow(&table->entries, &table->capacity, table->count + 1,
					table->entry_size)))
		return NULL;

	char *entry = op_table_at(table, table->count++);

	memcpy(entry, key, key_size);
	if (table->entry_size == key_size + sizeof(uint32_t))
		memset(entry + key_size, 0, sizeof(uint32_t));
	else if (table->entry_size > key_size)
		memset(entry + key_size, 0, table->entry_size - key_size);
	table->slots[at.slot] = at.tag | (uint32_t)table->count;
	return entry;
}

void *op_table_insert(struct op_table *table, const void *key, bool *added)
{
	if (table->count >= table->slot_count / 2 && !make_slots_for(table, table->count + 1))
		return NULL;
	return WITH_KEY_SIZE(insert_sized, table, key, added);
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
