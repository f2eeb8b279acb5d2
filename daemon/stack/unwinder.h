/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Finds a sample's callers. Those in the kernel are in the kernel's own call chain. Those in user
 * space come from unwinding the copy of the stack, through the code that the process had mapped.
 */
#ifndef OP_DAEMON_STACK_UNWINDER_H
#define OP_DAEMON_STACK_UNWINDER_H

#include "daemon/process/images.h"
#include "daemon/process/sample.h"
#include "daemon/stack/unwind_cache.h"
#include "libop/unwind/walk.h"

struct unwinder {
	struct unwind_cache cache;
	struct images *images;
	uint32_t most_callers;
	/* False on a machine whose tables we cannot follow, where only the chain is used. */
	bool has_rules;

	/* For the sample at hand. The next frame is likely to be in the latest frame's mapping. */
	const struct address_space *space;
	struct image *kernel;
	const struct mapping *latest;
	uint64_t addresses[MAX_STACK_DEPTH];
	struct record_frame frames[MAX_STACK_DEPTH];
	OP_VECTOR(uint64_t) mended_chain;
	/* By CPU, since a CPU's next sample is mostly of the same thread. */
	uint64_t hints[32][OP_UNWIND_HINTS];
};

void unwinder_init(struct unwinder *unwinder, struct images *images, struct record_sink sink,
		   const struct op_run *run);
void unwinder_deinit(struct unwinder *unwinder);

/*
 * Sets the frames and the root of a sample with SAMPLE_NEEDS_UNWINDING, until the next call. It
 * adds no callers if the chain and the stack are of a later moment and another function, as a
 * precise sample's can be. It can return job_pending().
 */
OP_MUST_CHECK struct op_error *unwinder_unwind(struct unwinder *unwinder,
					       const struct address_space *space,
					       struct record_sample *sample);

/* Of the process at hand. Fails for code that is in no file. */
bool unwinder_read_code(void *unwinder, uint64_t address, void *bytes, size_t size);

/*
 * On POWER, each part of the chain starts with the interrupted PC, the link register, and the word
 * in which the function would save that register. The kernel does not know which of the last two
 * are callers. The register is stale once the function has made a call, and the word is stale in a
 * leaf that has a frame. This copies the chain to `mended` without those, and returns its length.
 */
size_t power_chain_mend(struct unwinder *unwinder, const uint64_t *chain, size_t length,
			uint64_t *mended);

/*
 * released_stack.c: in an exit or an exec, the kernel wakes the thread that waits in vfork() or
 * pthread_join(), which may then reuse the stack while its owner is still being sampled. This
 * leaves such a sample only the registers of its user side. It can return job_pending().
 */
OP_MUST_CHECK struct op_error *drop_released_stack(struct unwinder *unwinder,
						   const struct task *task,
						   struct record_sample *sample);

/* locate.c: turns the addresses of a sample's frames into offsets in images. */

/* Fills in `located->frames`, which has room for all. It can return job_pending(). */
OP_MUST_CHECK struct op_error *
locate_frames(struct images *images, const struct record_sample *sample, struct sample *located);

#endif
