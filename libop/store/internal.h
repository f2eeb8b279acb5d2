/* SPDX-License-Identifier: GPL-2.0-or-later */
/* What the files of the store share. Each part names the file that defines it. */
#ifndef OP_STORE_INTERNAL_H
#define OP_STORE_INTERNAL_H

#include "libop/store/counts.h"
#include "libop/store/database.h"
#include "libop/store/dictionary.h"
#include "libop/store/schema.h"
#include "libop/store/tasks.h"
#include "libop/store/writer.h"

/* profile.c */

/* Leaves an empty profile. */
void op_profile_deinit(struct op_profile *profile);

/* For a dictionary's `added`, once it has been written: frees all but the stacks. */
void op_profile_forget_entries(struct op_profile *profile);

/* Replaces `*text` with the profile's own copy. NULL becomes an empty text. */
OP_MUST_CHECK struct op_error *op_profile_keep_text(struct op_profile *profile, const char **text);

OP_MUST_CHECK struct op_error *op_profile_add_roots(struct op_profile *profile);

/* Fails unless the profile has the context and the stack of each count. */
OP_MUST_CHECK struct op_error *op_profile_check_counts(const struct op_profile *profile,
						       const op_count_list *counts);

/* name_links.c: the order of `names`. Of two ranges with one start, the longer is first. */
int op_names_compare(const void *left, const void *right);

/* rows.c */

/* Each appends a copy, texts included, to the profile. */
OP_MUST_CHECK struct op_error *op_rows_keep_run(struct op_profile *profile, struct op_run run);
OP_MUST_CHECK struct op_error *op_rows_keep_event(struct op_profile *profile,
						  struct op_stored_event event);
OP_MUST_CHECK struct op_error *op_rows_keep_image(struct op_profile *profile,
						  struct op_stored_image image);

/* Writes the profile's runs and events from the given numbers on. */
OP_MUST_CHECK struct op_error *op_rows_write(sqlite3 *database, const struct op_profile *profile,
					     size_t first_run, size_t first_event);

/* Writes all the profile's images, numbered from `first_id`. */
OP_MUST_CHECK struct op_error *op_rows_write_images(sqlite3 *database, int64_t segment,
						    const struct op_profile *profile,
						    size_t first_id);

/* All that belongs to no segment: the uuid, runs, events, and what has been dropped. */
OP_MUST_CHECK struct op_error *op_rows_load(sqlite3 *database, struct op_profile *profile);
OP_MUST_CHECK struct op_error *op_rows_load_images(sqlite3 *database, int64_t segment,
						   struct op_profile *profile);

/* segment.c */

/* The kinds of piece. docs/internals/store.md says what each holds. */
#define OP_PIECE_NAMES "names"
#define OP_PIECE_STACKS "stacks"
#define OP_PIECE_RENAMES "renames"
#define OP_PIECE_TOTALS "totals"
#define OP_PIECE_SUMS "sums"

/* These bound a writer's memory, and what a query reads beyond its range. */
#define OP_SEGMENT_MEMORY (32 << 20)
#define OP_SEGMENT_BYTES (32 << 20)

/* Roughly what a slice or a piece takes beside its blob, with its index. */
#define OP_ROW_BYTES 50

/* Adjacent slices, whose counts share a dictionary. */
struct op_store_segment {
	int64_t id;
	/* If it has no slices, the last is one less than the first. */
	int64_t first_sequence, last_sequence;
	int64_t start_ns, end_ns;
	/* Its op_dictionary_memory(), and roughly its size on disk. */
	int64_t memory, bytes;
	int64_t pieces;
};

typedef OP_VECTOR(struct op_store_segment) op_segment_list;

/* In order, from the segment that holds that sequence number on. */
OP_MUST_CHECK struct op_error *op_segments_list(sqlite3 *database, int64_t sequence,
						op_segment_list *segments);

OP_MUST_CHECK struct op_error *op_segment_check(sqlite3 *database,
						const struct op_store_segment *segment);
OP_MUST_CHECK struct op_error *op_segment_has(sqlite3 *database, int64_t segment, const char *kind,
					      bool *has);

/* Visits the blob of each piece of that kind. */
OP_MUST_CHECK struct op_error *op_segment_read(sqlite3 *database, int64_t segment, const char *kind,
					       op_sql_visitor *visit, void *state);

/* Loads images, contexts, names and functions into a profile that has none. */
OP_MUST_CHECK struct op_error *op_segment_load_names(sqlite3 *database, int64_t segment,
						     struct op_profile *profile);

/* Adds the frames and stacks of OP_PIECE_STACKS, or those and the counts of OP_PIECE_SUMS. */
OP_MUST_CHECK struct op_error *op_segment_load(sqlite3 *database,
					       const struct op_store_segment *segment,
					       const char *kind, struct op_profile *profile);

/* Applies the renames to the dictionary. `renames` gets them, with that dictionary's images. */
OP_MUST_CHECK struct op_error *op_segment_load_renames(sqlite3 *database, int64_t segment,
						       struct op_dictionary *dictionary,
						       struct op_profile *renames);

/* These four write what is not empty, and add it to the sizes in `*segment`, but not to its row. */
OP_MUST_CHECK struct op_error *op_segment_add_piece(sqlite3 *database,
						    struct op_store_segment *segment,
						    const char *kind, const struct op_buffer *blob);
OP_MUST_CHECK struct op_error *op_segment_add_names(sqlite3 *database,
						    struct op_store_segment *segment,
						    const char *kind,
						    const struct op_profile *profile);
OP_MUST_CHECK struct op_error *op_segment_add_stacks(sqlite3 *database,
						     struct op_store_segment *segment,
						     const struct op_profile *profile,
						     size_t first_stack);
OP_MUST_CHECK struct op_error *op_segment_add_entries(sqlite3 *database,
						      struct op_store_segment *segment,
						      const struct op_dictionary *dictionary,
						      size_t first_stack);

/* Adds what one commit has written to the segment's row, which it creates if need be. */
OP_MUST_CHECK struct op_error *op_segment_grow(sqlite3 *database,
					       const struct op_store_segment *growth);

/* Sets the row's sequence numbers and memory, and works out the rest from what is stored. */
OP_MUST_CHECK struct op_error *op_segment_update(sqlite3 *database,
						 const struct op_store_segment *segment);

OP_MUST_CHECK struct op_error *op_segment_remove_pieces(sqlite3 *database, int64_t segment,
							const char *kind);

/* Both leave the slices. The first leaves the row too. */
OP_MUST_CHECK struct op_error *op_segment_empty(sqlite3 *database, int64_t segment);
OP_MUST_CHECK struct op_error *op_segment_remove(sqlite3 *database, int64_t segment);

/* summary.c: if the segment has totals already, they are those of its slices up to `totalled`. */
OP_MUST_CHECK struct op_error *op_segment_close(sqlite3 *database, struct op_store_segment segment,
						int64_t totalled);

/* merge.c */

struct op_merging {
	int64_t open_segment;
	/* How many of the newest closed segments stay as they are. */
	size_t spared;
	/* There is no merge unless so many others could be taken in. */
	size_t least;
	/* The largest that a segment may become on disk. */
	int64_t bytes;
};

/*
 * Has a segment that has room take in those after it. It is the newest such one, so that a damaged
 * segment holds up no later merge.
 */
OP_MUST_CHECK struct op_error *op_segments_merge(sqlite3 *database, struct op_merging merging,
						 bool *merged);

OP_MUST_CHECK struct op_error *op_segment_rebuild(sqlite3 *database,
						  const struct op_store_segment *segment);

/* timeline.c */

/* 0 if there is no slice. */
OP_MUST_CHECK struct op_error *op_timeline_last_sequence(sqlite3 *database, int64_t *sequence);

/* Visits the blob of each slice that starts at the sequence numbers `first` to `last`. */
OP_MUST_CHECK struct op_error *op_timeline_read(sqlite3 *database, int64_t first, int64_t last,
						op_sql_visitor *visit, void *state);

/* It borrows its counts and losses. */
struct op_new_slice {
	uint32_t run;
	int64_t start_ns, end_ns;
	op_count_list counts;
	const struct op_loss *losses;
	size_t loss_count;
};

/* Writes it under the segment's next sequence number. Its counts must have been summed. */
OP_MUST_CHECK struct op_error *op_timeline_append(sqlite3 *database, struct op_new_slice slice,
						  struct op_store_segment *segment);

/* Merges the slices that are old at `now_ns`. */
OP_MUST_CHECK struct op_error *op_timeline_compact(sqlite3 *database, int64_t now_ns);

/*
 * Merges some slices before their time, to save room. The last minutes stay as they are, and the
 * last hour stays in minutes, while they take no more than `recent_bytes` each.
 */
OP_MUST_CHECK struct op_error *op_timeline_squeeze(sqlite3 *database, int64_t now_ns,
						   int64_t recent_bytes, bool *merged);

/* Deletes the slices up to `sequence`, and fills in and records `dropped`. */
OP_MUST_CHECK struct op_error *op_timeline_drop(sqlite3 *database, int64_t sequence,
						struct op_dropped *dropped);

/* ranges.c */

struct op_range {
	int64_t first, last;
	/* Set by op_ranges_load(): where the range's counts and losses end in the profile. */
	size_t counts_end, losses_end;
};

typedef OP_VECTOR(struct op_range) op_range_list;

struct op_ranges_options {
	enum op_detail detail;
	/* Renames are loaded from the segment on that holds this sequence number. */
	int64_t renamed_since;
	/* Each range has losses of its own, and the profile has nothing that no count needs. */
	bool keeps_ranges_apart;
};

/* The ranges are in order, and the profile has its runs and events. */
OP_MUST_CHECK struct op_error *op_ranges_load(sqlite3 *database, struct op_ranges_options options,
					      op_range_list *ranges, struct op_profile *profile);

/* writer.c */

/* Where a slice that waits for its commit ends in the pending counts and losses. */
struct op_pending_slice {
	int64_t start_ns, end_ns;
	size_t counts_end, losses_end;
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
	unsigned int commits;

	/* The open segment. Its row is written with the first commit that has something for it. */
	struct {
		int64_t id;
		struct op_dictionary dictionary;
		size_t written_stacks;
		unsigned int commits;
		int64_t start_ns, bytes;
	} segment;

	/* What the next commit writes: the dictionary's new entries, counts and losses. */
	struct op_profile pending;
	/* Only its names are used. */
	struct op_profile renames;
	OP_VECTOR(struct op_pending_slice) slices;
	OP_VECTOR(uint32_t) run_events;
	/* After a failed commit, all that waits is one slice, which starts then. */
	bool has_failed;
	int64_t failed_since_ns;
};

static inline struct op_run *op_store_current_run(const struct op_store *store)
{
	return &store->rows.runs.items[store->rows.runs.count - 1];
}

/*
 * With nothing pending: closes the open segment, and begins another. The second part happens even
 * after an error, since a segment that was never closed can be read all the same.
 */
OP_MUST_CHECK struct op_error *op_store_next_segment(struct op_store *store);

/* A transaction that rewrites or drops. op_store_end() takes over `error`, as op_sql_end() does. */
OP_MUST_CHECK struct op_error *op_store_begin(const struct op_store *store);
OP_MUST_CHECK struct op_error *op_store_end(const struct op_store *store, struct op_error *error);

#endif
