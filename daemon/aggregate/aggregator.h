/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Counts samples and losses in memory, and hands each second's slice to the committer. */
#ifndef OP_DAEMON_AGGREGATE_AGGREGATOR_H
#define OP_DAEMON_AGGREGATE_AGGREGATOR_H

#include "daemon/aggregate/slice.h"
#include "daemon/commit/committer.h"
#include "daemon/process/sample.h"
#include "daemon/recorder/settings.h"
#include "daemon/runtime/jits.h"

#define TRAILS 64
#define TRAIL_LENGTH 128

struct tally {
	const struct settings *settings;
	const struct session_dir *directory;
	struct committer *committer;
	/*
	 * The samples are not of processes that run here and now. A slow store then holds the
	 * source up, instead of making slices longer.
	 */
	bool replays;
	/* NULL in a replay. */
	struct jits *jits;

	struct slice *slice;
	uint64_t serial;
	int64_t wall_start_ns;
	int64_t monotonic_start_ns;
	/* These two count from the run's start. */
	int64_t latest_ns;
	int64_t slice_limit_ns;

	/* By CPU and level from the root: the place in the slice's stacks that was last used. */
	uint32_t trails[TRAILS][TRAIL_LENGTH];
	/* Those that are not in the slice yet. They go there in batches. */
	struct op_count counts[OP_TABLE_BATCH];
	size_t waiting_counts;
	/* In turn, the stacks of those whose own is OP_NONE: single frames, yet to be numbered. */
	struct slice_stack leaves[OP_TABLE_BATCH];
	size_t waiting_leaves;

	/* Over all runs. */
	uint64_t counted;
	/* Those of the counted that stand for work of which no sample could be taken. */
	uint64_t unsampled;
	uint64_t lost;
};

void tally_deinit(struct tally *tally);

OP_MUST_CHECK struct op_error *tally_begin_run(struct tally *tally, const struct op_run *run);

OP_MUST_CHECK struct op_error *tally_sample(struct tally *tally, const struct sample *sample);

/* `event` may be OP_NONE. `cause` is a constant. */
OP_MUST_CHECK struct op_error *tally_loss(struct tally *tally, uint32_t event, const char *cause,
					  uint64_t samples);

/* Names one address of generated code, in place of any earlier name. An empty one withdraws it. */
OP_MUST_CHECK struct op_error *tally_name(struct tally *tally, struct location location,
					  const char *text);

/* Says what the run cannot see, once, to the user now and in every report. */
OP_MUST_CHECK struct op_error *tally_note(struct tally *tally, const char *line);

/* Gives the samples that the open slice has for a stand-in to the image that it stood for. */
void tally_replace_image(struct tally *tally, struct image *stand_in, struct image *image);

/* Time has passed, on CLOCK_MONOTONIC: closes the slice if its second is over. */
OP_MUST_CHECK struct op_error *tally_advance(struct tally *tally, int64_t time_ns);

/* When, on CLOCK_MONOTONIC, the open slice's second is over. */
static inline int64_t tally_end_of_second(const struct tally *tally)
{
	return tally->monotonic_start_ns + tally->slice_limit_ns;
}

/* Closes the slice now. */
OP_MUST_CHECK struct op_error *tally_cut(struct tally *tally);

#endif
