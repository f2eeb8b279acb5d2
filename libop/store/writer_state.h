/* SPDX-License-Identifier: GPL-2.0-or-later */
/* What the parts of the writer share. Private to the store. */
#ifndef OP_STORE_WRITER_STATE_H
#define OP_STORE_WRITER_STATE_H

#include "libop/base/string_pool.h"
#include "libop/store/id_cache.h"
#include "libop/store/logs.h"
#include "libop/store/writer.h"

enum op_intern_table {
	OP_INTERN_IMAGE,
	OP_INTERN_CONTEXT,
	OP_INTERN_FRAME,
	OP_INTERN_STACK,
	/* Names have no ids. Their cache holds a hash of the text, to notice a change. */
	OP_INTERN_NAME,
	OP_INTERN_COUNT,
};

struct op_store {
	sqlite3 *database;
	/* From op_recording_lock(). */
	int lock;
	/* For messages. */
	char *folder;
	/* Holds only runs and events. The last run is the one being written. */
	struct op_profile *rows;
	size_t written_runs, written_events;
	/* An event's position here is its number. */
	struct op_string_pool event_keys;
	struct op_string_pool causes;

	struct op_id_cache known[OP_INTERN_COUNT];
	uint32_t next_ids[OP_INTERN_COUNT];

	/* What the next commit writes. Of the profile, only the images are used. */
	struct op_profile *new_images;
	struct op_buffer logs[OP_LOG_COUNT];
	op_count_list counts;
	OP_VECTOR(struct op_loss) losses;
	OP_VECTOR(uint32_t) run_events;
	int64_t slice_start_ns;
	unsigned int commits;
};

/* Empties the intern tables, and then fills them from the profile, unless that is NULL. */
void op_intern_reset(struct op_store *store, const struct op_profile *profile);

static inline struct op_run *op_store_current_run(const struct op_store *store)
{
	return &store->rows->runs.items[store->rows->runs.count - 1];
}

#endif
