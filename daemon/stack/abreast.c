// SPDX-License-Identifier: GPL-2.0-or-later
/* A walk waits in a queue while what it needs next is fetched, and others have their turn. */
#include "daemon/stack/abreast.h"

#include <string.h>

#include "libop/base/cursor.h"

struct queue {
	size_t count;
	struct abreast_walk *walks[ABREAST_WIDTH];
};

struct course {
	struct abreast *abreast;
	struct rule_cache *rules;
	size_t most_frames;
	struct queue for_recent, for_bucket, for_rows, for_caller;
};

static inline void enqueue(struct queue *queue, struct abreast_walk *walk)
{
	queue->walks[queue->count++] = walk;
}

const struct abreast_walk *abreast_add(struct abreast *abreast, const struct address_space *space,
				       const struct op_unwind_snapshot *snapshot)
{
	const struct op_arch *machine = snapshot->machine;

	if (snapshot->stack_size < sizeof(uint64_t) || OP_HOST_BIG_ENDIAN)
		return NULL;

	struct abreast_walk *walk = &abreast->walks[abreast->count++];

	walk->result = (struct op_unwind_head_start){ .addresses = walk->addresses,
						      .sp = snapshot->registers[machine->sp],
						      .fp = snapshot->registers[machine->fp] };
	walk->address = snapshot->pc & machine->address_bits;
	walk->link = machine->link == OP_NO_REGISTER ? 0 : snapshot->registers[machine->link];
	walk->space = space;
	walk->space_version = space->version;
	walk->salt = space->version * OP_GOLDEN_RATIO;
	walk->stack = snapshot->stack;
	walk->stack_start = walk->result.sp;
	walk->last_word = snapshot->stack_size - sizeof(uint64_t);
	walk->address_bits = machine->address_bits;
	walk->word_bits = machine->word == sizeof(uint64_t) ? UINT64_MAX : UINT32_MAX;
	walk->word = machine->word;
	return walk;
}

static inline struct abreast_recent *recent_for(const struct course *course,
						const struct abreast_walk *walk)
{
	return &course->abreast->recent[(walk->address + walk->salt) * OP_GOLDEN_RATIO >>
					(64 - ABREAST_RECENT_BITS)];
}

static void approach_bucket(struct course *course, struct abreast_walk *walk)
{
	const struct mapping *mapping = address_space_find(walk->space, walk->address);

	if (!mapping)
		return;
	walk->offset = walk->address - mapping->start + mapping->offset;
	walk->table = rule_cache_briefs(course->rules, mapping->image, walk->offset);
	if (!walk->table)
		return;
	__builtin_prefetch(&walk->table->firsts[op_compact_bucket(walk->offset)]);
	enqueue(&course->for_bucket, walk);
}

static void approach_rows(struct course *course, struct abreast_walk *walk)
{
	const uint16_t *first = &walk->table->firsts[op_compact_bucket(walk->offset)];

	__builtin_prefetch(&walk->table->rows[first[0] - 1]);
	__builtin_prefetch(&walk->table->rows[(first[0] + first[1]) / 2 - 1]);
	__builtin_prefetch(&walk->table->rows[first[1] - 1]);
	enqueue(&course->for_rows, walk);
}

/* Leaves the frame, if its caller can be read. */
static inline __attribute__((always_inline)) void
approach_caller(struct course *course, struct abreast_walk *walk, struct op_compact_row brief)
{
	struct op_unwind_head_start *at = &walk->result;
	uint64_t cfa = op_compact_cfa(brief, walk->word, at->sp, at->fp);
	uint64_t pc_at = op_compact_link_place(brief, walk->word, cfa) - walk->stack_start;
	uint64_t fp_at = op_compact_fp_place(brief, walk->word, cfa) - walk->stack_start;

	if (!brief.reach || at->depth >= course->most_frames)
		return;
	/* In an epilogue, tables go on naming the slots that have been popped. */
	if (!at->depth && (int64_t)fp_at < 0) {
		brief.fp_gap = 0;
		fp_at = pc_at;
	}
	if (brief.link_slot) {
		if (cfa <= at->sp || pc_at > walk->last_word || fp_at > walk->last_word)
			return;

		/* Without a branch, which could not be predicted. */
		const void *homes[] = { &at->fp, walk->stack + fp_at };

		walk->callers_pc = walk->stack + pc_at;
		walk->callers_fp = homes[brief.fp_gap != 0];
		__builtin_prefetch(walk->callers_pc);
		__builtin_prefetch(walk->callers_fp);
	} else {
		if (at->depth || brief.fp_gap || cfa < at->sp)
			return;
		walk->callers_pc = &walk->link;
		walk->callers_fp = &at->fp;
	}
	walk->addresses[at->depth++] = walk->address;
	at->sp = cfa;
	enqueue(&course->for_caller, walk);
}

static inline uint64_t load(const struct abreast_walk *walk, const void *place)
{
	uint64_t value;

	memcpy(&value, place, sizeof(value));
	return value & walk->word_bits;
}

static inline void enter_caller(struct course *course, struct abreast_walk *walk)
{
	walk->result.pc = load(walk, walk->callers_pc);
	walk->result.fp = load(walk, walk->callers_fp);
	walk->address = (walk->result.pc & walk->address_bits) - 1;
	__builtin_prefetch(recent_for(course, walk));
	enqueue(&course->for_recent, walk);
}

static inline void read_row(struct course *course, struct abreast_walk *walk)
{
	struct op_compact_row brief = op_compact_find(walk->table, walk->offset);

	/* The sampled address itself seldom comes again. */
	if (walk->result.depth)
		*recent_for(course, walk) =
			(struct abreast_recent){ walk->address + walk->salt, brief };
	approach_caller(course, walk, brief);
}

static inline void read_recent(struct course *course, struct abreast_walk *walk)
{
	const struct abreast_recent *recent = recent_for(course, walk);

	if (recent->key == walk->address + walk->salt)
		approach_caller(course, walk, recent->brief);
	else
		approach_bucket(course, walk);
}

/* Each goes on to another queue, or has ended. */
static inline __attribute__((always_inline)) void serve(struct course *course, struct queue *queue,
							void (*step)(struct course *,
								     struct abreast_walk *))
{
	for (size_t i = 0, count = queue->count; i < count; i++)
		step(course, queue->walks[i]);
	queue->count = 0;
}

void abreast_run(struct abreast *abreast, struct rule_cache *rules, size_t most_frames)
{
	struct course course = { abreast, rules,
				 .most_frames = OP_MIN(most_frames, ABREAST_DEPTH) };

	for (size_t i = 0; i < abreast->count; i++)
		approach_bucket(&course, &abreast->walks[i]);
	abreast->count = 0;
	while (course.for_recent.count || course.for_bucket.count || course.for_rows.count) {
		serve(&course, &course.for_rows, read_row);
		serve(&course, &course.for_bucket, approach_rows);
		serve(&course, &course.for_recent, read_recent);
		serve(&course, &course.for_caller, enter_caller);
	}
}
