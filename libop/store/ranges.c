// SPDX-License-Identifier: GPL-2.0-or-later
/*
 * Loads the counts and losses of ranges of sequence numbers. It goes through the segments that hold
 * them, one at a time, and copies what the counts refer to into one dictionary.
 */
#include "libop/store/internal.h"

struct loading {
	sqlite3 *database;
	struct op_ranges_options options;
	struct op_profile *profile;
	/* From the first that is needed on, and the ids of those that have renames. */
	op_segment_list segments;
	OP_VECTOR(int64_t) renaming;
	size_t renamed;

	/* A single segment is decoded straight into the profile, and keeps its numbers. */
	bool is_direct;
	/* If that segment has tasks that are not wanted: the result of op_tasks_find_alike(). */
	uint32_t *alike;
	struct op_dictionary dictionary;

	/* The segment that was entered last, and its entries. */
	const struct op_store_segment *segment;
	struct op_profile content;
	struct op_copier copier;
};

static void loading_deinit(struct loading *loading)
{
	op_vector_deinit(&loading->segments);
	op_vector_deinit(&loading->renaming);
	free(loading->alike);
	op_dictionary_deinit(&loading->dictionary);
	op_profile_deinit(&loading->content);
	op_copier_deinit(&loading->copier);
}

static struct op_profile *content_of(struct loading *loading)
{
	return loading->is_direct ? loading->profile : &loading->content;
}

static struct op_error *take_renaming(void *state, struct op_sql_row *row)
{
	return op_vector_push(&((struct loading *)state)->renaming, op_sql_int(row));
}

static bool overlap(const struct op_store_segment *segment, int64_t first, int64_t last)
{
	return OP_MAX(segment->first_sequence, first) <= OP_MIN(segment->last_sequence, last);
}

static struct op_error *find_segments(struct loading *loading, const op_range_list *ranges)
{
	size_t needed = 0;

	if (ranges->count)
		OP_TRY(op_segments_list(loading->database, ranges->items->first,
					&loading->segments));
	op_vector_for_each(segment, &loading->segments)
		needed += overlap(segment, ranges->items->first,
				  ranges->items[ranges->count - 1].last);
	OP_TRY(op_sql_query(
		loading->database,
		"SELECT DISTINCT segment FROM pieces WHERE kind = '" OP_PIECE_RENAMES "'"
		" AND segment >= coalesce((SELECT id FROM segments"
		"  WHERE first_sequence <= min(?, last_sequence) ORDER BY id DESC LIMIT 1), 0)"
		" ORDER BY segment",
		OP_SQL_WITH(OP_SQL_INT(loading->options.renamed_since)), take_renaming, loading));
	loading->is_direct =
		needed == 1 && !loading->renaming.count && !loading->options.keeps_ranges_apart;
	return op_dictionary_init(&loading->dictionary, loading->profile);
}

/* A name holds for the samples before it too, so those of segments that are not loaded count. */
static struct op_error *rename_through(struct loading *loading, int64_t segment)
{
	for (; loading->renamed < loading->renaming.count &&
	       loading->renaming.items[loading->renamed] <= segment;
	     loading->renamed++) {
		OP_SCOPED(op_profile_deinit) struct op_profile renames = { 0 };

		OP_TRY(op_segment_load_renames(loading->database,
					       loading->renaming.items[loading->renamed],
					       &loading->dictionary, &renames));
		op_vector_for_each(name, &renames.names)
			OP_TRY(op_dictionary_frame(&loading->dictionary,
						   (struct op_frame){ name->image, name->offset },
						   &(uint32_t){ 0 }));
	}
	return NULL;
}

/* `kind` is that of the pieces with the frames and stacks. */
static struct op_error *enter(struct loading *loading, const struct op_store_segment *segment,
			      const char *kind)
{
	if (loading->segment == segment)
		return NULL;
	loading->segment = segment;
	op_copier_deinit(&loading->copier);
	op_profile_deinit(&loading->content);
	OP_TRY(rename_through(loading, segment->id));
	OP_TRY(op_segment_load(loading->database, segment, kind, content_of(loading)));
	if (loading->options.detail != OP_DETAIL_TASKS) {
		if (loading->is_direct && op_tasks_exist(loading->profile))
			OP_TRY(op_tasks_find_alike(loading->profile, &loading->alike));
		op_tasks_forget(content_of(loading));
	}
	return loading->is_direct ?
		       NULL :
		       op_copier_init(&loading->copier, &loading->content, &loading->dictionary);
}

/* Gives the range's counts in that segment, from the shortest form of them that will do. */
static struct op_error *read_counts(struct loading *loading, const struct op_store_segment *segment,
				    struct op_range range, op_count_list *counts)
{
	OP_SCOPED(op_table_deinit) struct op_table sums = OP_COUNTS_INIT;
	bool is_whole =
		range.first <= segment->first_sequence && segment->last_sequence <= range.last;
	bool has_sums = false;

	if (is_whole && loading->options.detail == OP_DETAIL_FUNCTIONS)
		OP_TRY(op_segment_has(loading->database, segment->id, OP_PIECE_SUMS, &has_sums));
	OP_TRY(enter(loading, segment, has_sums ? OP_PIECE_SUMS : OP_PIECE_STACKS));
	if (has_sums) {
		loading->profile->is_summed = true;
		*counts = content_of(loading)->counts;
		content_of(loading)->counts = (op_count_list){ 0 };
		return NULL;
	}
	if (is_whole && !op_tasks_exist(content_of(loading)))
		OP_TRY(op_segment_read(loading->database, segment->id, OP_PIECE_TOTALS,
				       op_counts_append_packed, counts));
	if (counts->count)
		return NULL;
	OP_TRY(op_timeline_read(loading->database, OP_MAX(range.first, segment->first_sequence),
				OP_MIN(range.last, segment->last_sequence), op_counts_add_packed,
				&sums));
	*counts = op_counts_take_list(&sums);
	return NULL;
}

static struct op_error *append_counts(struct op_profile *profile, op_count_list *counts)
{
	if (!profile->counts.count) {
		op_vector_deinit(&profile->counts);
		profile->counts = *counts;
		*counts = (op_count_list){ 0 };
	}
	op_vector_for_each(count, counts)
		OP_TRY(op_vector_push(&profile->counts, *count));
	return NULL;
}

static struct op_error *load_counts(struct loading *loading, struct op_range range)
{
	OP_SCOPED(op_table_deinit) struct op_table sums = OP_COUNTS_INIT;
	const struct op_store_segment *end = loading->segments.items + loading->segments.count;

	for (const struct op_store_segment *segment = loading->segment ?: loading->segments.items;
	     segment < end && segment->first_sequence <= range.last; segment++) {
		OP_SCOPED(op_vector_deinit) op_count_list counts = { 0 };

		if (!overlap(segment, range.first, range.last))
			continue;
		OP_TRY(read_counts(loading, segment, range, &counts));
		OP_TRY(op_profile_check_counts(content_of(loading), &counts));
		if (loading->alike)
			OP_TRY(op_tasks_fold(loading->alike, &counts));
		if (loading->is_direct)
			return append_counts(loading->profile, &counts);
		op_vector_for_each(count, &counts) {
			OP_TRY(op_copier_count(&loading->copier, count));
			OP_TRY(op_counts_add(&sums, count));
		}
	}

	OP_SCOPED(op_vector_deinit) op_count_list counts = op_counts_take_list(&sums);

	return append_counts(loading->profile, &counts);
}

struct loss_list {
	struct op_profile *profile;
	size_t first;
};

static struct op_error *take_loss(void *state, struct op_sql_row *row)
{
	const struct loss_list *list = state;
	struct op_loss loss = { .event = (uint32_t)op_sql_int(row) };

	loss.cause = op_sql_text(row);
	loss.samples = (uint64_t)op_sql_int(row);
	if (loss.event != OP_NONE && loss.event >= list->profile->events.count)
		return op_sql_damaged("losses");
	return op_profile_add_loss(list->profile, list->first, loss);
}

/* total() cannot overflow, and is exact up to 2^53. */
static struct op_error *load_losses(const struct loading *loading, struct op_range range)
{
	struct op_profile *profile = loading->profile;

	return op_sql_query(loading->database,
			    "SELECT coalesce(event, -1), cause, total(samples) FROM losses"
			    " WHERE sequence BETWEEN ? AND ? GROUP BY event, cause ORDER BY 3 DESC",
			    OP_SQL_WITH(OP_SQL_INT(range.first), OP_SQL_INT(range.last)), take_loss,
			    &(struct loss_list){ profile, loading->options.keeps_ranges_apart ?
								  profile->losses.count :
								  0 });
}

/* So that whatever shows names needs no case for a runtime's frames. */
static struct op_error *name_functions(struct op_profile *profile)
{
	for (uint32_t i = 0; i < profile->functions.count; i++) {
		const struct op_function *function = &profile->functions.items[i];

		OP_TRY(op_vector_push(&profile->names,
				      (struct op_name){ function->image, op_runtime_offset(i, 0),
							op_runtime_offset(1, 0), function->name }));
	}
	return NULL;
}

struct op_error *op_ranges_load(sqlite3 *database, struct op_ranges_options options,
				op_range_list *ranges, struct op_profile *profile)
{
	OP_SCOPED(loading_deinit)
	struct loading loading = { database, options, .profile = profile };

	OP_TRY(find_segments(&loading, ranges));
	op_vector_for_each(range, ranges) {
		OP_TRY(load_counts(&loading, *range));
		OP_TRY(load_losses(&loading, *range));
		range->counts_end = profile->counts.count;
		range->losses_end = profile->losses.count;
	}
	op_vector_for_each(count, &profile->counts)
		if (count->event >= profile->events.count || !profile->runs.count)
			return op_sql_damaged("a count refers to something that is missing");
	OP_TRY(rename_through(&loading, INT64_MAX));
	OP_TRY(name_functions(profile));
	/* A segment's names are linked as it is loaded. */
	return loading.is_direct && loading.segment && !profile->functions.count ?
		       NULL :
		       op_profile_link_names(profile);
}
