/* SPDX-License-Identifier: GPL-2.0-or-later */
/* What the parts of the writer share. Private to the store. */
#ifndef OP_STORE_WRITER_STATE_H
#define OP_STORE_WRITER_STATE_H

#include "libop/base/string_pool.h"
#include "libop/store/logs.h"
#include "libop/store/memo.h"
#include "libop/store/writer.h"

enum op_thing {
	OP_THING_IMAGE,
	OP_THING_CONTEXT,
	OP_THING_FRAME,
	OP_THING_STACK,
	/* Has no number. Its memo holds a hash of the text. */
	OP_THING_NAME,
	OP_THING_COUNT,
};

struct op_store {
	sqlite3 *database;
	/* From op_recording_lock(). */
	int lock;
	/* For messages. */
	char *folder;
	/* Only its runs and events are used. The last run is the one being written. */
	struct op_profile *rows;
	size_t written_runs, written_events;
	/* An event's position here is its number. */
	struct op_string_pool event_keys;
	struct op_string_pool causes;

	struct op_memo known[OP_THING_COUNT];
	uint32_t next_ids[OP_THING_COUNT];
	/*
	 * Without call graphs each new frame brings one new stack. Those that have kept in step
	 * need no memo, since one number follows from the other.
	 */
	struct op_flat_stacks {
		uint32_t first_frame, first_id, count;
	} in_step;

	/* What the next commit writes. Of the profile, only the images are used. */
	struct op_profile *new_images;
	struct op_buffer logs[OP_LOG_COUNT];
	op_count_list counts;
	OP_VECTOR(struct op_loss) losses;
	OP_VECTOR(uint32_t) run_events;
	int64_t slice_start_ns;
	unsigned int commits;
};

/* Forgets all things, and then knows those of the profile, if there is one, by their numbers. */
void op_things_learn(struct op_store *store, const struct op_profile *profile);

static inline struct op_run *op_store_current_run(const struct op_store *store)
{
	return &store->rows->runs.items[store->rows->runs.count - 1];
}

#endif
