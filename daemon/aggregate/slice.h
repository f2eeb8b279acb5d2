/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * The counts of about one second. A slice numbers its own images, contexts and callers, so the
 * sampling thread works in small tables and shares nothing with the store.
 */
#ifndef OP_DAEMON_AGGREGATE_SLICE_H
#define OP_DAEMON_AGGREGATE_SLICE_H

#include "daemon/process/sample.h"
#include "daemon/system/procfs.h"
#include "libop/base/clock.h"
#include "libop/base/string_pool.h"
#include "libop/store/model.h"

/* In a run's first minutes, a slice keeps the tenths of its second apart. */
#define STEPS_PER_SECOND 10
#define STEP_NS (OP_NS_PER_SECOND / STEPS_PER_SECOND)

/* The stack `parent` with one more frame. */
struct slice_stack {
	uint64_t offset;
	uint32_t image;
	uint32_t parent;
};

struct slice_context {
	uint32_t application;
	uint32_t cgroup;
	struct op_task task;
	/* The low half of the task's `birth_ns`. */
	uint32_t birth;
	/* OP_SEPARATE_THREAD and OP_SEPARATE_CPU, for the ids that reports show as columns. */
	uint32_t separation;
	char thread_name[THREAD_NAME_SIZE];
};

/* What one address of generated code is called from now on. */
struct slice_name {
	uint64_t offset;
	uint32_t image;
	uint32_t text;
	/* Earlier samples at that address had another name, or none. */
	bool is_rename;
};

struct slice_loss {
	struct op_loss loss;
	uint32_t step;
};

/* The sampled address seldom comes twice in a second, so it is in the count and gets no number. */
struct slice_count {
	struct slice_stack stack;
	/* Here and in a loss, an event is its place in the source's list. */
	uint32_t event;
	uint32_t context;
	uint64_t samples;
	uint64_t weight;
};

struct slice {
	/* On CLOCK_MONOTONIC. */
	int64_t start_ns;
	int64_t end_ns;
	/* 1 or STEPS_PER_SECOND, and when the second begins that they divide. */
	uint32_t steps;
	int64_t second_ns;
	/* Unless 0, the flush that this slice is the last of. */
	uint64_t flush;

	/* It holds these. While it is open, the table finds their places. */
	OP_VECTOR(struct image *) images;
	struct op_table image_numbers;
	struct op_string_pool texts;
	struct op_table contexts;
	/* Of struct slice_stack. As a parent, each has the number OP_STACK_ROOTS plus its index. */
	struct op_table callers;
	/* Of struct slice_count, for each step. */
	struct op_table counts[STEPS_PER_SECOND];
	OP_VECTOR(struct slice_loss) losses;
	struct op_table names;
	/* Lines for the run's notes. */
	struct op_string_pool notes;
	/* How many of the counted samples stand for work of which no sample could be taken. */
	uint64_t unsampled;
};

/* Declares `count`, a pointer to each count of each step in turn. */
#define slice_for_each_count(count, slice)                        \
	for (uint32_t step_ = 0; step_ < (slice)->steps; step_++) \
		op_table_for_each(struct slice_count, count, &(slice)->counts[step_])

/*
 * 0 for an ordinary note. Each other kind tells reports that the samples have gaps or lack their
 * files, so no number of ordinary notes may push it out.
 */
unsigned int slice_note_kind(const char *line);
#define NOTE_KINDS 6

/* NULL for a root. */
static inline const struct slice_stack *slice_parent(const struct slice *slice,
						     const struct slice_stack *stack)
{
	return stack->parent < OP_STACK_ROOTS ?
		       NULL :
		       op_table_at(&slice->callers, stack->parent - OP_STACK_ROOTS);
}

void slice_destroy(struct slice *slice);
bool slice_is_empty(const struct slice *slice);

/* When a step begins. The first and the last take in whatever the slice has beyond its second. */
int64_t slice_step_start(const struct slice *slice, uint32_t step);

#endif
