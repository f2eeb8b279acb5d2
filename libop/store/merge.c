// SPDX-License-Identifier: GPL-2.0-or-later
/*
 * Moves slices to another dictionary. A merge moves those of some segments into the segment before
 * them, whose own slices stay as they are. A rebuild gives a segment that has lost slices a new
 * dictionary, without what only those needed.
 */
#include "libop/store/internal.h"

struct target {
	sqlite3 *database;
	struct op_store_segment segment;
	/* The last sequence number that it had before. */
	int64_t totalled;
	struct op_profile added;
	struct op_dictionary dictionary;
	size_t written_stacks;
};

static void target_deinit(struct target *target)
{
	op_dictionary_deinit(&target->dictionary);
	op_profile_deinit(&target->added);
}

static void forget_written(struct target *target)
{
	op_profile_forget_entries(&target->added);
	target->written_stacks = target->added.stacks.count;
}

static struct op_error *resume(struct target *target)
{
	OP_SCOPED(op_profile_deinit) struct op_profile content = { 0 };
	OP_SCOPED(op_copier_deinit) struct op_copier copier = { 0 };

	OP_TRY(op_segment_load(target->database, &target->segment, OP_PIECE_STACKS, &content));
	OP_TRY(op_copier_init(&copier, &content, &target->dictionary));
	OP_TRY(op_copier_everything(&copier));
	forget_written(target);
	return NULL;
}

static struct op_error *renumber(void *state, const struct op_buffer *blob,
				 struct op_buffer *changed)
{
	OP_SCOPED(op_vector_deinit) op_count_list counts = { 0 };
	struct op_copier *copier = state;

	OP_TRY(op_counts_decode(blob, &counts));
	OP_TRY(op_profile_check_counts(copier->from, &counts));
	op_vector_for_each(count, &counts)
		OP_TRY(op_copier_count(copier, count));
	op_counts_encode(&counts, changed);
	return NULL;
}

/* Leaves `source` with its row alone. */
static struct op_error *take_over(struct target *target, const struct op_store_segment *source)
{
	sqlite3 *database = target->database;
	OP_SCOPED(op_profile_deinit) struct op_profile content = { 0 };
	OP_SCOPED(op_profile_deinit) struct op_profile renames = { 0 };
	OP_SCOPED(op_copier_deinit) struct op_copier copier = { 0 };

	OP_TRY(op_segment_load(database, source, OP_PIECE_STACKS, &content));
	OP_TRY(op_segment_load_renames(database, source->id, &target->dictionary, &renames));
	OP_TRY(op_segment_empty(database, source->id));
	OP_TRY(op_copier_init(&copier, &content, &target->dictionary));
	OP_TRY(op_sql_change_blobs(
		database,
		"UPDATE slices SET data = changed(data) WHERE first_sequence BETWEEN ? AND ?",
		OP_SQL_WITH(OP_SQL_INT(source->first_sequence), OP_SQL_INT(source->last_sequence)),
		renumber, &copier));
	target->segment.last_sequence = source->last_sequence;
	OP_TRY(op_segment_add_names(database, &target->segment, OP_PIECE_RENAMES, &renames));
	OP_TRY(op_segment_add_entries(database, &target->segment, &target->dictionary,
				      target->written_stacks));
	forget_written(target);
	return NULL;
}

/* The dictionary goes first, since closing loads it again. */
static struct op_error *finish(struct target *target)
{
	target_deinit(target);
	return op_segment_close(target->database, target->segment, target->totalled);
}

struct op_error *op_segment_rebuild(sqlite3 *database, const struct op_store_segment *segment)
{
	OP_SCOPED(target_deinit) struct target target = { database, .segment = *segment };

	target.segment.pieces = 0;
	OP_TRY(op_dictionary_init(&target.dictionary, &target.added));
	OP_TRY(take_over(&target, segment));
	return finish(&target);
}

static bool fit(const struct op_store_segment *a, const struct op_store_segment *b, int64_t bytes)
{
	return a->memory + b->memory <= OP_SEGMENT_MEMORY && a->bytes + b->bytes <= bytes;
}

static struct op_error *merge(sqlite3 *database, const struct op_store_segment *first,
			      const struct op_store_segment *end, int64_t bytes)
{
	OP_SCOPED(target_deinit)
	struct target target = { database, *first, .totalled = first->last_sequence };

	OP_TRY(op_dictionary_init(&target.dictionary, &target.added));
	OP_TRY(resume(&target));
	for (const struct op_store_segment *source = first + 1;
	     source < end && fit(&target.segment, source, bytes); source++) {
		int64_t bytes_before = target.segment.bytes;

		OP_TRY(take_over(&target, source));
		OP_TRY(op_segment_remove(database, source->id));
		target.segment.bytes = bytes_before + source->bytes;
	}
	return finish(&target);
}

struct op_error *op_segments_merge(sqlite3 *database, struct op_merging merging, bool *merged)
{
	OP_SCOPED(op_vector_deinit) op_segment_list all = { 0 };

	*merged = false;
	OP_TRY(op_segments_list(database, 0, &all));
	if (all.count && all.items[all.count - 1].id == merging.open_segment)
		all.count--;
	if (all.count < merging.spared + merging.least)
		return NULL;
	for (size_t i = all.count - merging.spared - merging.least; i > 0; i--) {
		*merged = fit(&all.items[i - 1], &all.items[i], merging.bytes);
		if (*merged)
			return merge(database, &all.items[i - 1],
				     all.items + all.count - merging.spared, merging.bytes);
	}
	return NULL;
}
