// SPDX-License-Identifier: GPL-2.0-or-later
/* Each stage reads what the one before has begun to fetch. Few branches depend on the stack. */
#include "daemon/unwind/abreast.h"

#include <string.h>

#include "libop/base/cursor.h"

const struct abreast_walk *abreast_add(struct abreast *abreast, const struct address_space *space,
				       const struct op_unwind_snapshot *snapshot)
{
	const struct op_unwind_machine *machine = snapshot->machine;

	if (snapshot->stack_size < sizeof(uint64_t) || OP_HOST_BIG_ENDIAN)
		return NULL;

	struct abreast_walk *walk = &abreast->walks[abreast->count++];

	walk->space = space;
	walk->space_version = space->version;
	walk->stack = snapshot->stack;
	walk->stack_start = walk->sp = snapshot->registers[machine->sp];
	walk->last_word = snapshot->stack_size - sizeof(uint64_t);
	walk->address_bits = machine->address_bits;
	walk->word = machine->word;
	walk->pc = snapshot->pc;
	walk->address = snapshot->pc & machine->address_bits;
	walk->fp = snapshot->registers[machine->fp];
	walk->link = machine->link == OP_NO_REGISTER ? 0 : snapshot->registers[machine->link];
	walk->result = (struct op_unwind_head_start){ .addresses = walk->addresses };
	return walk;
}

static inline bool approach_table(struct abreast_walk *walk, struct rule_cache *rules,
				  uint64_t briefs_serial)
{
	const struct mapping *mapping = address_space_find(walk->space, walk->address);

	if (!mapping)
		return false;
	walk->offset = walk->address - mapping->start + mapping->offset;
	walk->table = brief_cache_peek(briefs_serial, mapping->image, walk->offset);
	if (!walk->table)
		walk->table = rule_cache_briefs(rules, mapping->image, walk->offset);
	if (!walk->table)
		return false;
	__builtin_prefetch(&walk->table->firsts[op_brief_bucket(walk->offset)]);
	return true;
}

static inline void approach_rows(const struct abreast_walk *walk)
{
	const uint16_t *first = &walk->table->firsts[op_brief_bucket(walk->offset)];

	__builtin_prefetch(&walk->table->rows[first[0] - 1]);
	__builtin_prefetch(&walk->table->rows[first[1] - 1]);
}

/* Takes the frame on if it has a brief. False unless its caller can be read. */
static inline bool approach_caller(struct abreast_walk *walk, size_t level)
{
	struct op_brief brief = op_brief_find(walk->table, walk->offset);

	if (!brief.reach)
		return false;
	walk->addresses[level] = walk->address;
	walk->result = (struct op_unwind_head_start){ walk->addresses, level, walk->pc, walk->sp,
						      walk->fp };
	walk->cfa = op_brief_cfa(brief, walk->word, walk->sp, walk->fp);

	uint64_t pc_at = op_brief_link_place(brief, walk->word, walk->cfa) - walk->stack_start;
	uint64_t fp_at = op_brief_fp_place(brief, walk->word, walk->cfa) - walk->stack_start;

	walk->callers_pc = &walk->link;
	walk->callers_fp = &walk->fp;
	if (!brief.link_slot)
		return !level && !brief.fp_gap && walk->cfa >= walk->sp;
	/* In an epilogue, tables go on naming the slots that have been popped. */
	if (!level && (int64_t)fp_at < 0) {
		brief.fp_gap = 0;
		fp_at = pc_at;
	}
	if ((walk->cfa <= walk->sp) | (pc_at > walk->last_word) | (fp_at > walk->last_word))
		return false;

	const void *homes[] = { &walk->fp, walk->stack + fp_at };

	walk->callers_pc = walk->stack + pc_at;
	walk->callers_fp = homes[brief.fp_gap != 0];
	__builtin_prefetch(walk->callers_pc);
	__builtin_prefetch(walk->callers_fp);
	return true;
}

static inline uint64_t load(const struct abreast_walk *walk, const void *place)
{
	uint64_t value;

	memcpy(&value, place, sizeof(value));
	return walk->word == sizeof(value) ? value : (uint32_t)value;
}

static inline void enter_caller(struct abreast_walk *walk)
{
	walk->pc = load(walk, walk->callers_pc);
	walk->fp = load(walk, walk->callers_fp);
	walk->sp = walk->cfa;
	walk->address = (walk->pc & walk->address_bits) - 1;
}

void abreast_run(struct abreast *abreast, struct rule_cache *rules, size_t most_frames)
{
	struct abreast_walk *going[ABREAST_WIDTH];
	uint64_t serial = rule_cache_briefs_serial(rules);
	size_t count = 0;

	for (size_t i = 0; i < abreast->count; i++)
		if (approach_table(&abreast->walks[i], rules, serial))
			going[count++] = &abreast->walks[i];
	abreast->count = 0;
	for (size_t level = 0; count && level < OP_MIN(most_frames, ABREAST_DEPTH); level++) {
		size_t kept = 0;

		for (size_t i = 0; i < count; i++)
			approach_rows(going[i]);
		for (size_t i = 0; i < count; i++)
			if (approach_caller(going[i], level))
				going[kept++] = going[i];
		count = 0;
		for (size_t i = 0; i < kept; i++) {
			enter_caller(going[i]);
			if (approach_table(going[i], rules, serial))
				going[count++] = going[i];
		}
	}
}
