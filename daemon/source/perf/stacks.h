/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The part of a perf_event sample that gives its callers: asking for it, and reading it. */
#ifndef OP_DAEMON_SOURCE_PERF_STACKS_H
#define OP_DAEMON_SOURCE_PERF_STACKS_H

#include <linux/perf_event.h>

#include "daemon/process/processes.h"
#include "daemon/source/perf/ring.h"
#include "daemon/stack/power_chain.h"
#include "daemon/stack/unwinder.h"
#include "libop/base/cursor.h"

struct perf_stacks {
	struct rule_cache *rules;
	/* The most callers that the user wants, and the most frames that the kernel walks. */
	uint32_t most_callers;
	uint32_t chain_limit;
	/* Samples bring the registers and a copy of the stack. */
	bool has_copies;
	/* Of struct perf_counter. */
	const struct op_table *counters;
	/* The sample being taken is this ring's next record, and of this process. */
	struct perf_ring *ring;
	uint32_t tgid;
	struct kernel_functions kernel;
	uint64_t addresses[DEEPEST_CALL_GRAPH + 1];
	/* Only for POWER. */
	struct code_cache code;
	uint64_t mended_chain[UINT16_MAX / sizeof(uint64_t)];
};

/* Also destroys `rules`. */
void perf_stacks_deinit(struct perf_stacks *stacks);

/* The registers to ask for, or 0 on a machine whose stacks we cannot unwind. */
uint64_t perf_stacks_register_mask(void);

/* Makes `attr`, which asks for a call chain already, ask for `size` bytes of stack too. */
void perf_stacks_request_copy(struct perf_event_attr *attr, uint32_t size);

/* In a sample: its size at `offset`, that many bytes, and how many of them the kernel filled. */
struct perf_copy {
	size_t offset;
	size_t room;
	size_t used;
};

/* In the ring's next record. It has no room where there is none, or none within the record. */
struct perf_copy perf_stacks_find_copy(const struct op_table *counters,
				       const struct perf_ring *ring,
				       struct perf_event_header header);

/* False unless the ring's next record is a sample with a user side, and does not wrap around. */
bool perf_stacks_peek(const struct perf_stacks *stacks, const struct perf_ring *ring,
		      struct perf_event_header header, uint32_t *tgid,
		      struct op_unwind_snapshot *snapshot);

/* The kernel's walk of ARM's frame pointers is for a layout that compilers no longer use. */
#ifdef __arm__
#define PERF_CHAIN_CONTINUES_COPY false
#else
#define PERF_CHAIN_CONTINUES_COPY true
#endif

/* Sets all the frames, depth and root, for a thread that was found blocked. */
void perf_stacks_take_blocked(struct perf_stacks *stacks, const struct blocked_stack *blocked,
			      struct unwinder *unwinder, struct raw_frame *frames,
			      struct sample *sample);

/*
 * `fields` is at the call chain. Adds the callers behind `frames[0]`, and sets depth and root. It
 * adds none if the chain and the stack are of a later moment, and of another function.
 */
void perf_stacks_take(struct perf_stacks *stacks, struct op_cursor *fields,
		      struct unwinder *unwinder, struct raw_frame *frames, struct sample *sample);

#endif
