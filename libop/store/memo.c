// SPDX-License-Identifier: GPL-2.0-or-later
#include "libop/store/memo.h"

/* However many keys are in use, those that come round within this many ticks are kept. */
#define SHORTEST_GENERATION 8

struct op_memo op_memo_create(size_t key_size, size_t usual_count)
{
	struct op_table empty = { .entry_size = key_size + sizeof(uint32_t), .key_size = key_size };

	return (struct op_memo){ empty, empty, usual_count, 0 };
}

void op_memo_deinit(struct op_memo *memo)
{
	op_table_deinit(&memo->recent);
	op_table_deinit(&memo->older);
	memo->age = 0;
}

static uint32_t *number_of(const struct op_memo *memo, void *entry)
{
	return (uint32_t *)entry + memo->recent.key_size / sizeof(uint32_t);
}

uint32_t *op_memo_find(struct op_memo *memo, const void *key, bool *is_new)
{
	void *entry = op_table_insert(&memo->recent, key, is_new);
	void *former = entry && *is_new ? op_table_find(&memo->older, key) : NULL;

	if (former) {
		*number_of(memo, entry) = *number_of(memo, former);
		*is_new = false;
	}
	return entry ? number_of(memo, entry) : NULL;
}

const uint32_t *op_memo_recall(struct op_memo *memo, const void *key)
{
	void *entry = op_table_find(&memo->recent, key);

	if (entry)
		return number_of(memo, entry);
	return op_table_find(&memo->older, key) ? op_memo_find(memo, key, &(bool){ false }) : NULL;
}

void op_memo_warm(const struct op_memo *memo, const void *keys, size_t count)
{
	op_table_warm(&memo->recent, keys, memo->recent.key_size, count);
	op_table_warm(&memo->older, keys, memo->older.key_size, count);
}

void op_memo_tick(struct op_memo *memo)
{
	struct op_table emptied = memo->older;

	if (++memo->age < SHORTEST_GENERATION || memo->recent.count < memo->usual_count)
		return;
	op_table_deinit(&emptied);
	memo->older = memo->recent;
	memo->recent = emptied;
	memo->age = 0;
}
