/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Adds runs to a session. Images, contexts, frames and stacks are interned: describing one gives
 * the same number each time, also in a later run, unless it has been evicted from the id cache and
 * so gets a second number. Nothing reaches the disk before a commit, and a commit that fails keeps
 * its data for the next one. The caller makes sure that a session has one writer.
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
/* `is_new`, which may be NULL, tells the caller to look for the frame's name. */
OP_MUST_CHECK struct op_error *op_store_frame(struct op_store *store, struct op_frame frame,
					      uint32_t *id, bool *is_new);
OP_MUST_CHECK struct op_error *op_store_stack(struct op_store *store, struct op_stack stack,
					      uint32_t *id);
/* Replaces any name of exactly that range. An empty text withdraws it. */
OP_MUST_CHECK struct op_error *op_store_name(struct op_store *store, const struct op_name *name);

OP_MUST_CHECK struct op_error *op_store_count(struct op_store *store, const struct op_count *count);
OP_MUST_CHECK struct op_error *op_store_loss(struct op_store *store, const struct op_loss *loss);

/* One transaction, whose slice lies between these two times since the run's start. */
OP_MUST_CHECK struct op_error *op_store_commit(struct op_store *store, int64_t start_ns,
					       int64_t end_ns);

/* What waits for a commit. */
struct op_unwritten {
	size_t bytes;
	uint64_t samples;
};

struct op_unwritten op_store_unwritten(const struct op_store *store);

/*
 * Commits what is left, marks the run finished at that time since its start, and compacts. After
 * an error the run goes on.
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
	/* All ids but those of events have changed, so the caller must intern everything again. */
	bool renumbered;
};

/*
 * Call it straight after a commit that went through. It is cheap when there is nothing to do.
 * `trim` tells what was done, also after an error.
 */
OP_MUST_CHECK struct op_error *op_store_trim(struct op_store *store, struct op_store_limits limits,
					     struct op_trim *trim);

void op_dropped_add(struct op_dropped *sum, const struct op_dropped *later);

/* Appends one sentence that tells the user what was dropped. */
void op_dropped_describe(const struct op_dropped *dropped, struct op_buffer *text);

#endif
