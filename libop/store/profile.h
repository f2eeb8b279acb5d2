/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * A session, or the part of it that was asked for. Every number in it has been checked to be in
 * range, and the database is closed again, so a report never holds up the recorder.
 */
#ifndef OP_STORE_PROFILE_H
#define OP_STORE_PROFILE_H

#include "libop/base/arena.h"
#include "libop/base/buffer.h"
#include "libop/base/string_pool.h"
#include "libop/store/model.h"

/* A stretch of the time line, in nanoseconds since 1970. */
struct op_period {
	uint32_t run;
	int64_t start_ns;
	int64_t end_ns;
	/* Its counts start where those of the period before end. */
	size_t counts_end;
	/* As the plan set it for the period's first slice. */
	bool joins_previous;
};

struct op_run_event {
	uint32_t run;
	uint32_t event;
};

struct op_profile {
	const char *uuid;
	/* A recorder is at work on the last run. Any other unfinished run was cut short. */
	bool recording;
	/* Some samples have come from the sums by function: see OP_DETAIL_FUNCTIONS. */
	bool is_summed;
	OP_VECTOR(struct op_run) runs;
	OP_VECTOR(struct op_stored_event) events;
	/* Each event that a run recorded, with or without samples. Only a store has these. */
	OP_VECTOR(struct op_run_event) run_events;
	OP_VECTOR(struct op_stored_image) images;
	OP_VECTOR(struct op_context) contexts;
	OP_VECTOR(struct op_function) functions;
	OP_VECTOR(struct op_frame) frames;
	OP_VECTOR(struct op_stack) stacks;
	/* By image, then offset. Each of `functions` has a name too. */
	OP_VECTOR(struct op_name) names;
	/* For each frame, its index in `names`, or OP_NONE. */
	OP_VECTOR(uint32_t) frame_names;
	/* Filled in only by a plan that assigns periods. */
	OP_VECTOR(struct op_period) periods;
	/* Period by period. An (event, context, stack) can be there twice. */
	op_count_list counts;
	/* One for each distinct (event, cause). */
	OP_VECTOR(struct op_loss) losses;
	/* One for each limit that has cost samples. */
	OP_VECTOR(struct op_dropped) dropped;
	/* These own the texts and segments. */
	struct op_buffer name_log;
	struct op_arena arena;
};

struct op_slice_span {
	/* The range of commits that the slice holds. */
	int64_t first_sequence;
	int64_t last_sequence;
	uint32_t run;
	int64_t start_ns;
	int64_t end_ns;
	/* Set by the plan. Neighbours with one number are summed. OP_NONE skips the slice. */
	uint32_t period;
	/* Set by the plan. For statistics, the slice's period and the one before count as one. */
	bool joins_previous;
};

/* Sets each slice's `period`. `profile` has no counts yet. */
typedef struct op_error *op_period_assigner(void *state, const struct op_profile *profile,
					    struct op_slice_span *slices, size_t count);

/* Sets the times outside of which the plan takes no slice. `profile` has no counts yet. */
typedef void op_period_bounder(void *state, const struct op_profile *profile, int64_t *start_ns,
			       int64_t *end_ns);

enum op_detail {
	OP_DETAIL_STACKS,
	/* A sample may lose its callers, and move to another sampled address of its function. */
	OP_DETAIL_FUNCTIONS,
	/* Stacks, and contexts that have their tasks. It reads every slice, since sums have none.
	 */
	OP_DETAIL_TASKS,
};

struct op_load_plan {
	enum op_detail detail;
	/* NULL takes the whole session, without periods. */
	op_period_assigner *assign;
	/* NULL has `assign` look at every slice. */
	op_period_bounder *bound;
	void *state;
};

/*
 * `folder` is SESSION_DIR/samples/NAME. It may be recording, left by a crash, or read-only. The
 * error is OP_ERROR_NOT_FOUND when no session is there. Only the segments that the plan needs are
 * read, so the cost does not follow the session's length.
 */
OP_MUST_CHECK struct op_error *op_profile_load_part(const char *folder,
						    const struct op_load_plan *plan,
						    struct op_profile **profile);

/*
 * Loads only the runs and events, and checks what was written last for damage. Messages call the
 * folder `label`. `has_slices` may be NULL.
 */
OP_MUST_CHECK struct op_error *op_profile_load_runs(const char *folder, const char *label,
						    struct op_profile **profile, bool *has_slices);

/* Adds the identity of each of the session's images. */
OP_MUST_CHECK struct op_error *op_store_list_identities(const char *folder,
							struct op_string_pool *identities);

/* Puts `names` in order and fills in `frame_names`, as is needed after names were added. */
OP_MUST_CHECK struct op_error *op_profile_link_names(struct op_profile *profile);

/* Adds to a loss from `first` on that has the same event and cause, or appends a copy. */
OP_MUST_CHECK struct op_error *op_profile_add_loss(struct op_profile *profile, size_t first,
						   struct op_loss loss);

void op_profile_destroy(struct op_profile *profile);
OP_DEFINE_AUTO(struct op_profile, op_profile_destroy)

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

/*
 * A session's slices by sequence number, for copying them elsewhere. It is all zeros before it is
 * read, and needs op_backlog_deinit() even after a failure.
 */
struct op_backlog {
	struct op_profile *profile;
	OP_VECTOR(struct op_backlog_slice) slices;
};

void op_backlog_deinit(struct op_backlog *backlog);

/* The first `most` slices that reach past `after`, without content. The profile has the runs. */
OP_MUST_CHECK struct op_error *op_backlog_list(const char *folder, int64_t after, int64_t most,
					       struct op_backlog *backlog);

/*
 * Loads the slices past `after` that start by `through`, with all that their counts refer to. The
 * profile also has a frame for each address of generated code that has been renamed since.
 */
OP_MUST_CHECK struct op_error *op_backlog_load(const char *folder, int64_t after, int64_t through,
					       struct op_backlog *backlog);

/*
 * These make a session from another. `folder` is SESSION_DIR/samples/NAME. Its database is replaced
 * atomically. A run that is being recorded is finished in the copy, and one that was cut short
 * stays so.
 */

/* All of the session `uuid`, with its time line, as of one commit. It may be recording. */
OP_MUST_CHECK struct op_error *op_store_snapshot(const char *source, const char *uuid,
						 const char *folder);

/*
 * A profile's totals, with only the images and names that they need. `kept` has a flag for each
 * count, or is NULL for all.
 */
OP_MUST_CHECK struct op_error *op_store_save(const struct op_profile *profile, const bool *kept,
					     const char *folder);

#endif
