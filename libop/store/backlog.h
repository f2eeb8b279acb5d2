/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * A session's slices by sequence number, for copying them elsewhere. Each call is one short
 * transaction, so a slow consumer never holds up the recorder.
 */
#ifndef OP_STORE_BACKLOG_H
#define OP_STORE_BACKLOG_H

#include "libop/store/profile.h"

struct op_backlog_slice {
	int64_t first_sequence;
	int64_t last_sequence;
	uint32_t run;
	int64_t start_ns;
	int64_t end_ns;
	uint64_t samples;
	/* In the profile, its counts and losses run from the previous slice's ends to these. */
	size_t counts_end;
	size_t losses_end;
};

/* All zeros before it is read, and needs op_backlog_deinit() even after a failure. */
struct op_backlog {
	struct op_profile *profile;
	OP_VECTOR(struct op_backlog_slice) slices;
};

void op_backlog_deinit(struct op_backlog *backlog);

/* The slices that reach past `after`, without content. The profile has runs, events and images. */
OP_MUST_CHECK struct op_error *op_backlog_list(const char *folder, int64_t after,
					       struct op_backlog *backlog);

/* Loads the slices past `after` that start by `through`, with their counts and dictionaries. */
OP_MUST_CHECK struct op_error *op_backlog_load(const char *folder, int64_t after, int64_t through,
					       struct op_backlog *backlog);

#endif
