/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Each frame's place follows from the frame before, so a walk waits for memory step by step, and
 * that is most of its time. A rehearsal walks many stacks abreast, and only to fetch into the cache
 * what their real walks will read. It can be wrong without harm.
 */
#ifndef OP_DAEMON_UNWIND_REHEARSAL_H
#define OP_DAEMON_UNWIND_REHEARSAL_H

#include "daemon/unwind/unwinder.h"

#define REHEARSAL_WIDTH 32

struct rehearsed_walk {
	struct unwinder unwinder;
	const struct op_unwind_machine *machine;
	const char *stack;
	size_t stack_size;
	uint64_t stack_start;
	/* The frame: its address, in the process and in its file, and what leads to its caller. */
	uint64_t address, offset, sp, fp, link;
	const struct op_brief_table *table;
	struct op_brief brief;
};

/* Starts with a count of 0. */
struct rehearsal {
	size_t count;
	struct rehearsed_walk walks[REHEARSAL_WIDTH];
};

/* There must be room. */
void rehearsal_add(struct rehearsal *rehearsal, struct unwinder unwinder,
		   const struct op_unwind_snapshot *snapshot);

/* Leaves it empty. */
void rehearsal_run(struct rehearsal *rehearsal, size_t most_frames);

#endif
