/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Adds runs to a session. Images, contexts, functions, frames and stacks are interned: describing
 * one gives the same number each time, until op_store_trim() or op_store_end_run() begins another
 * segment. Nothing reaches the disk before a commit, and a commit that fails keeps its data for the
 * next one. The caller makes sure that a session has one writer.
 */
#ifndef OP_STORE_WRITER_H
#define OP_STORE_WRITER_H

#include "libop/base/buffer.h"
#include "libop/store/model.h"

struct op_store;

/* `folder` is SESSION_DIR/samples/NAME, which is created if need be. */
OP_MUST_CHECK struct op_error *op_store_open(const char *folder, struct op_store **store);

/* Opens the store in an open folder, which must stay open. `label` is its path, for messages. */
OP_MUST_CHECK struct op_error *op_store_open_at(int folder, const char *label,
						struct op_store **store);

/* Drops what was not committed. */
void op_store_close(struct op_store *store);
OP_DEFINE_AUTO(struct op_store, op_store_close)

/* NULL texts are stored as empty, here and in images. `event_ids` gets one number an event. */
OP_MUST_CHECK struct op_error *op_store_begin_run(struct op_store *store, const struct op_run *run,
						  const struct op_stored_event *events,
						  size_t event_count, uint32_t *event_ids);

/* Adds a line to the run's notes, unless it is there. */
OP_MUST_CHECK struct op_error *op_store_note(struct op_store *store, const char *line);

OP_MUST_CHECK struct op_error *op_store_image(struct op_store *store,
					      const struct op_stored_image *image, uint32_t *id);
OP_MUST_CHECK struct op_error *op_store_context(struct op_store *store,
						const struct op_context *context, uint32_t *id);
OP_MUST_CHECK struct op_error *op_store_function(struct op_store *store,
						 const struct op_function *function, uint32_t *id);
/* `is_new`, which may be NULL, tells the caller to look for the frame's name. */
OP_MUST_CHECK struct op_error *op_store_frame(struct op_store *store, struct op_frame frame,
					      uint32_t *id, bool *is_new);
OP_MUST_CHECK struct op_error *op_store_stack(struct op_store *store, struct op_stack stack,
					      uint32_t *id);

/* Replaces any name of exactly that range in this segment. An empty text withdraws it. */
OP_MUST_CHECK struct op_error *op_store_name(struct op_store *store, const struct op_name *name);

/* For generated code: as op_store_name(), but for the samples of earlier segments too. */
OP_MUST_CHECK struct op_error *op_store_rename(struct op_store *store, const struct op_name *name);

/* Gives the image `id`, whose file can no longer be read, the names that it last had. */
OP_MUST_CHECK struct op_error *
op_store_inherit_names(struct op_store *store, const struct op_stored_image *image, uint32_t id);

OP_MUST_CHECK struct op_error *op_store_count(struct op_store *store, const struct op_count *count);
OP_MUST_CHECK struct op_error *op_store_loss(struct op_store *store, const struct op_loss *loss);

/* The counts and losses since the last slice lie between these two times since the run's start. */
OP_MUST_CHECK struct op_error *op_store_end_slice(struct op_store *store, int64_t start_ns,
						  int64_t end_ns);

/* Ends a slice, and writes all that waits in one transaction. */
OP_MUST_CHECK struct op_error *op_store_commit(struct op_store *store, int64_t start_ns,
					       int64_t end_ns);

/* What waits for a commit. */
struct op_unwritten {
	size_t bytes;
	uint64_t samples;
};

struct op_unwritten op_store_unwritten(const struct op_store *store);

/*
 * Commits what is left, marks the run finished at that time since its start, and closes the
 * segment. After an error the run goes on.
 */
OP_MUST_CHECK struct op_error *op_store_end_run(struct op_store *store, int64_t end_ns);

/* Retention merges and then drops old slices, to keep within these limits. 0 is no limit. */
struct op_store_limits {
	/* For the session's files together, also while they are rewritten. */
	uint64_t bytes;
	uint64_t seconds;
};

struct op_trim {
	/* What the age limit and the size limit dropped. Where nothing, `option` is NULL. */
	struct op_dropped dropped[2];
	/* Another segment has begun, so the caller must intern everything but events again. */
	bool renumbered;
};

/*
 * Closes a segment that is full, merges old ones, and keeps within the limits. Call it straight
 * after a commit that went through. It is cheap when there is nothing to do. `trim` tells what was
 * done, also after an error.
 */
OP_MUST_CHECK struct op_error *op_store_trim(struct op_store *store, struct op_store_limits limits,
					     struct op_trim *trim);

void op_dropped_add(struct op_dropped *sum, const struct op_dropped *later);

/* Appends one sentence that tells the user what was dropped. */
void op_dropped_describe(const struct op_dropped *dropped, struct op_buffer *text);

#endif
