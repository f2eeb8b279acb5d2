// SPDX-License-Identifier: GPL-2.0-or-later
#include "daemon/unwind/rehearsal.h"

#include <string.h>

void rehearsal_add(struct rehearsal *rehearsal, struct unwinder unwinder,
		   const struct op_unwind_snapshot *snapshot)
{
	const struct op_unwind_machine *machine = snapshot->machine;

	rehearsal->walks[rehearsal->count++] = (struct rehearsed_walk){
		.unwinder = unwinder,
		.machine = machine,
		.stack = snapshot->stack,
		.stack_size = snapshot->stack_size,
		.stack_start = snapshot->registers[machine->sp],
		.address = snapshot->pc,
		.sp = snapshot->registers[machine->sp],
		.fp = snapshot->registers[machine->fp],
		.link = machine->link == OP_NO_REGISTER ? 0 : snapshot->registers[machine->link],
	};
}

/* Or NULL. */
static inline const char *in_copy(const struct rehearsed_walk *walk, uint64_t address)
{
	uint64_t offset = address - walk->stack_start;

	return offset < walk->stack_size && walk->stack_size - offset >= sizeof(uint64_t) ?
		       walk->stack + offset :
		       NULL;
}

static inline bool load(const struct rehearsed_walk *walk, uint64_t address, uint64_t *value)
{
	const char *bytes = in_copy(walk, address);

	if (!bytes)
		return false;
	memcpy(value, bytes, sizeof(*value));
	/* All the machines are little-endian. */
	if (walk->machine->word < sizeof(*value))
		*value = (uint32_t)*value;
	return true;
}

/* Each of the three stages reads what the one before has begun to fetch. */
static inline bool approach_table(struct rehearsed_walk *walk)
{
	walk->table = unwinder_briefs_at(&walk->unwinder, walk->address, &walk->offset);
	if (walk->table)
		__builtin_prefetch(&walk->table->firsts[op_brief_bucket(walk->offset)]);
	return walk->table;
}

static inline void approach_row(const struct rehearsed_walk *walk)
{
	const uint16_t *first = &walk->table->firsts[op_brief_bucket(walk->offset)];

	__builtin_prefetch(&walk->table->rows[first[0] - 1]);
	__builtin_prefetch(&walk->table->rows[first[1] - 1]);
}

static inline void approach_slots(struct rehearsed_walk *walk)
{
	size_t word = walk->machine->word;

	walk->brief = op_brief_find(walk->table, walk->offset);

	uint64_t cfa = op_brief_cfa(walk->brief, word, walk->sp, walk->fp);

	__builtin_prefetch(in_copy(walk, op_brief_link_place(walk->brief, word, cfa)));
	__builtin_prefetch(in_copy(walk, op_brief_fp_place(walk->brief, word, cfa)));
}

static inline bool leave_frame(struct rehearsed_walk *walk)
{
	struct op_brief brief = walk->brief;
	size_t word = walk->machine->word;
	uint64_t cfa = op_brief_cfa(brief, word, walk->sp, walk->fp), caller = walk->link;

	if (!brief.reach ||
	    (brief.link_slot && !load(walk, op_brief_link_place(brief, word, cfa), &caller)))
		return false;
	if (brief.fp_gap)
		load(walk, op_brief_fp_place(brief, word, cfa), &walk->fp);
	walk->address = (caller & walk->machine->address_bits) - 1;
	walk->sp = cfa;
	walk->link = 0;
	return true;
}

void rehearsal_run(struct rehearsal *rehearsal, size_t most_frames)
{
	struct rehearsed_walk *going[REHEARSAL_WIDTH];
	size_t count = 0;

	for (size_t i = 0; i < rehearsal->count; i++)
		if (approach_table(&rehearsal->walks[i]))
			going[count++] = &rehearsal->walks[i];
	/* One walk alone would gain nothing. */
	while (count > 1 && most_frames--) {
		size_t kept = 0;

		for (size_t i = 0; i < count; i++)
			approach_row(going[i]);
		for (size_t i = 0; i < count; i++)
			approach_slots(going[i]);
		for (size_t i = 0; i < count; i++)
			if (leave_frame(going[i]) && approach_table(going[i]))
				going[kept++] = going[i];
		count = kept;
	}
	rehearsal->count = 0;
}
