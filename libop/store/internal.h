/* SPDX-License-Identifier: GPL-2.0-or-later */
/* What the files of the store share. Each part names the file that defines it. */
#ifndef OP_STORE_INTERNAL_H
#define OP_STORE_INTERNAL_H

#include "libop/base/string_pool.h"
#include "libop/store/counts.h"
#include "libop/store/database.h"
#include "libop/store/profile.h"
#include "libop/store/writer.h"

/* profile.c: leaves an empty profile. */
void op_profile_deinit(struct op_profile *profile);

/* name_links.c: the order of `names`. Of two ranges with one start, the longer is first. */
int op_names_compare(const void *left, const void *right);

/* rows.c */

/* Each appends a copy, texts included, to the profile. A NULL text becomes an empty one. */
OP_MUST_CHECK struct op_error *op_rows_keep_run(struct op_profile *profile, struct op_run run);
OP_MUST_CHECK struct op_error *op_rows_keep_event(struct op_profile *profile,
						  struct op_stored_event event);
OP_MUST_CHECK struct op_error *op_rows_keep_image(struct op_profile *profile,
						  struct op_stored_image image);

/* Writes the profile's runs and events from the given numbers on. */
OP_MUST_CHECK struct op_error *op_rows_write(sqlite3 *database, const struct op_profile *profile,
					     size_t first_run, size_t first_event);

/* Writes all the profile's images, numbered from `first_id`. */
OP_MUST_CHECK struct op_error *
op_rows_write_images(sqlite3 *database, const struct op_profile *profile, size_t first_id);

OP_MUST_CHECK struct op_error *op_rows_load(sqlite3 *database, struct op_profile *profile);

/* logs.c */

enum op_log {
	OP_LOG_CONTEXTS,
	OP_LOG_FRAMES,
	OP_LOG_STACKS,
	OP_LOG_NAMES,
	OP_LOG_COUNT,
};

void op_logs_encode_context(struct op_buffer *log, const struct op_context *context);
void op_logs_encode_frame(struct op_buffer *log, const struct op_frame *frame);
void op_logs_encode_stack(struct op_buffer *log, uint32_t id, const struct op_stack *stack);
void op_logs_encode_name(struct op_buffer *log, const struct op_name *name);

OP_MUST_CHECK struct op_error *op_logs_append(sqlite3 *database, enum op_log kind,
					      const struct op_buffer *records);

/* Joins the small blobs at the end of each log, where there are at least `least` of them. */
OP_MUST_CHECK struct op_error *op_logs_compact(sqlite3 *database, int64_t least);

/* The profile's images must have been loaded. */
OP_MUST_CHECK struct op_error *op_logs_load(sqlite3 *database, struct op_profile *profile);

/* timeline.c */

/* Adds the whole session to `counts`: the totals, and the slices after them. */
OP_MUST_CHECK struct op_error *op_totals_sum(sqlite3 *database, struct op_table *counts);

/* Reads the whole session into an empty list. A key may be in the list more than once. */
OP_MUST_CHECK struct op_error *op_totals_list(sqlite3 *database, op_count_list *counts);

/* Adds the slices that start at the sequence numbers `first` to `last` to `counts`. */
OP_MUST_CHECK struct op_error *op_timeline_sum(sqlite3 *database, int64_t first, int64_t last,
					       struct op_table *counts);

/* Writes the counts and losses of `pending` as the next slice. */
OP_MUST_CHECK struct op_error *op_timeline_append(sqlite3 *database, struct op_period period,
						  struct op_profile *pending);

/*
 * Brings the totals up to date, if `always` or when they have fallen behind by their own size, and
 * merges the slices that are old at `now_ns`.
 */
OP_MUST_CHECK struct op_error *op_timeline_compact(sqlite3 *database, int64_t now_ns, bool always);

/*
 * Merges some slices before their time, to save room. The last minutes stay in seconds, and the
 * last hour in minutes, while they take no more than `recent_bytes` each.
 */
OP_MUST_CHECK struct op_error *op_timeline_squeeze(sqlite3 *database, int64_t now_ns,
						   int64_t recent_bytes, bool *merged);

/* Takes the slices up to `sequence` out of the session, and fills in and records `dropped`. */
OP_MUST_CHECK struct op_error *op_timeline_drop(sqlite3 *database, int64_t sequence,
						struct op_dropped *dropped);

typedef struct op_error *op_count_changer(void *state, struct op_table *counts);

/* Changes the counts of each slice, and the totals. */
OP_MUST_CHECK struct op_error *op_timeline_rewrite(sqlite3 *database, op_count_changer *change,
						   void *state);

/* gc.c */

/*
 * Call it inside a transaction. A collection rewrites the whole session, so it runs only if a
 * quarter is garbage, or with `force` if anything is. `*kept` then gets what is left, renumbered.
 */
OP_MUST_CHECK struct op_error *op_gc_run(sqlite3 *database, bool force, struct op_profile **kept);

/* writer.c and intern.c */

/*
 * Maps keys to ids in bounded memory. There are two generations of entries. A look-up moves its key
 * into the recent one, and the older one is evicted from time to time.
 */
struct op_id_cache {
	struct op_table recent, older;
	unsigned int age;
};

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
	struct op_profile rows;
	size_t written_runs, written_events;
	/* An event's position here is its number. */
	struct op_string_pool event_keys;

	struct op_id_cache known[OP_INTERN_COUNT];
	uint32_t next_ids[OP_INTERN_COUNT];

	/* What the next commit writes. Of the profile, only images, counts and losses. */
	struct op_profile pending;
	struct op_buffer logs[OP_LOG_COUNT];
	OP_VECTOR(uint32_t) run_events;
	int64_t slice_start_ns;
	unsigned int commits;
};

/* Empties the intern tables, and then fills them from the profile, unless that is NULL. */
void op_intern_reset(struct op_store *store, const struct op_profile *profile);

/* Call it after each commit. It may evict the older generation of a table. */
void op_intern_age(struct op_store *store);

static inline struct op_run *op_store_current_run(const struct op_store *store)
{
	return &store->rows.runs.items[store->rows.runs.count - 1];
}

#endif
