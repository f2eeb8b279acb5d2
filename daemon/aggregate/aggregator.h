/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Counts samples and losses in memory, in a slice for each second. Samples need not come in order:
 * a few slices are open at once, and each is handed on when all of its second has come.
 */
#ifndef OP_DAEMON_AGGREGATE_AGGREGATOR_H
#define OP_DAEMON_AGGREGATE_AGGREGATOR_H

#include "daemon/aggregate/slice.h"

/* Borrows its texts. */
struct aggregator_options {
	uint32_t separation;
	/* --image: paths with commas between them, or NULL for all. */
	const char *image_filter;
	const char *vmlinux;
};

/* Where slices go. */
struct slice_sink {
	/* Takes over the slice, even on failure. */
	struct op_error *(*submit)(void *state, struct slice *slice);
	/* If not, slices stay open and the last one grows longer. */
	bool (*has_room)(void *state);
	/* Gets each image that is new to a slice, to read its file before that changes. */
	struct op_error *(*offer_image)(void *state, struct image *image);
	void *state;
};

#define MOST_OPEN_SLICES 4

/* Its user sets the first two, and zeroes the rest. */
struct aggregator {
	struct aggregator_options options;
	struct slice_sink sink;

	/* The wall clock less the monotonic one, which says where the seconds end. */
	int64_t wall_offset_ns;
	/* All that came before this time has been handed on. */
	int64_t closed_ns;
	int64_t latest_ns;
	/* The slices that end by then are divided into steps. */
	int64_t fine_until_ns;
	/* In the order of their times. */
	struct slice *open[MOST_OPEN_SLICES];
	size_t open_count;
};

void aggregator_deinit(struct aggregator *aggregator);

/* With no slice open: what comes from now on counts as no earlier than that time. */
void aggregator_begin(struct aggregator *aggregator, int64_t time_ns, int64_t wall_offset_ns);

OP_MUST_CHECK struct op_error *aggregator_add(struct aggregator *aggregator,
					      const struct sample *sample);

OP_MUST_CHECK struct op_error *aggregator_add_loss(struct aggregator *aggregator, int64_t time_ns,
						   struct op_loss loss);

/* Says what the run cannot see, once, to the user now and in every report. */
OP_MUST_CHECK struct op_error *aggregator_add_note(struct aggregator *aggregator, const char *line);

/* Gives one address of generated code another name. An empty one withdraws it. */
OP_MUST_CHECK struct op_error *aggregator_rename(struct aggregator *aggregator,
						 struct location location);

/* When the step of the time line ends in which that time lies: a second, or a tenth of one. */
int64_t aggregator_end_of_step(const struct aggregator *aggregator, int64_t time_ns);

/* All samples up to that time have come, so the slices that end by then are handed on. */
OP_MUST_CHECK struct op_error *aggregator_advance(struct aggregator *aggregator, int64_t time_ns);

/* Hands on all slices now. There is always a last one, which gets the number `flush`. */
OP_MUST_CHECK struct op_error *aggregator_flush(struct aggregator *aggregator, uint64_t flush);

#endif
