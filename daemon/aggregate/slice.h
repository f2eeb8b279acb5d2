/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * The counts of at most one second. A slice numbers its own images, contexts and stacks, so the
 * sampling thread works in small tables and shares nothing with the store.
 */
#ifndef OP_DAEMON_AGGREGATE_SLICE_H
#define OP_DAEMON_AGGREGATE_SLICE_H

#include "daemon/process/sample.h"
#include "libop/base/string_pool.h"
#include "libop/base/vector.h"

/* The stack numbered OP_STACK_ROOTS + its index. */
struct slice_stack {
	/* Of all its frames. So a sample's stacks can be looked up before any has been found. */
	uint32_t hash;
	uint32_t parent;
	uint32_t image;
	/* In halves, which need no padding. */
	uint32_t offset_low, offset_high;
};

static inline uint64_t slice_stack_offset(const struct slice_stack *stack)
{
	return (uint64_t)stack->offset_high << 32 | stack->offset_low;
}

struct slice_context {
	uint32_t application;
	uint32_t thread_name;
	uint32_t cgroup;
	uint32_t tgid;
	uint32_t tid;
	uint32_t cpu;
};

/* What one address of generated code is called from now on. */
struct slice_name {
	uint64_t offset;
	uint32_t image;
	uint32_t text;
};

struct slice {
	/* Since the run's start. */
	int64_t start_ns;
	int64_t end_ns;
	OP_VECTOR(struct image *) images;
	struct op_string_pool texts;
	struct op_table contexts;
	struct op_table stacks;
	/* Of struct op_count. Here and in the losses, an event is its place in the source's list.
	 */
	struct op_table counts;
	OP_VECTOR(struct op_loss) losses;
	OP_VECTOR(struct slice_name) names;
	/* Lines for the run's notes. */
	struct op_string_pool notes;
};

OP_MUST_CHECK struct op_error *slice_create(int64_t start_ns, struct slice **slice);
void slice_destroy(struct slice *slice);

bool slice_is_empty(const struct slice *slice);

#endif
