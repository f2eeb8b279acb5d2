// SPDX-License-Identifier: GPL-2.0-or-later
/*
 * Closes a segment. Its dictionary, which came commit by commit, is packed as a whole, and its
 * slices are summed twice: by stack for the totals, and by function for flat reports.
 */
#include "libop/store/internal.h"
#include "libop/store/records.h"

/* A sum that has grown to this many counts is set aside as a piece, which bounds its memory. */
#define LARGEST_PIECE (1 << 17)

struct sum {
	const char *kind;
	struct op_table counts;
	/* The pieces that have been set aside, and how many counts they have. */
	OP_VECTOR(struct op_buffer) pieces;
	size_t size;
};

struct summary {
	struct op_profile content;
	/* Sums have no tasks: one context stands for all that differ only in theirs. */
	uint32_t *alike;
	/* How many counts have been read. */
	size_t size;
	struct sum totals, functions;

	/* The frames and stacks of the sums by function. */
	struct op_profile flat;
	struct op_dictionary flat_numbers;
	/* By stack: its root. By name: its first stack to be met, whose frame stands for all. */
	uint8_t *roots;
	uint32_t *first_stacks;
};

static void sum_deinit(struct sum *sum)
{
	op_table_deinit(&sum->counts);
	op_vector_for_each(piece, &sum->pieces)
		op_buffer_deinit(piece);
	op_vector_deinit(&sum->pieces);
}

static void summary_deinit(struct summary *summary)
{
	op_profile_deinit(&summary->content);
	sum_deinit(&summary->totals);
	sum_deinit(&summary->functions);
	op_profile_deinit(&summary->flat);
	op_dictionary_deinit(&summary->flat_numbers);
	free(summary->alike);
	free(summary->roots);
	free(summary->first_stacks);
}

static struct op_error *set_aside(struct sum *sum)
{
	OP_SCOPED(op_vector_deinit) op_count_list counts = op_counts_take_list(&sum->counts);

	sum->size += counts.count;
	OP_TRY(op_vector_push(&sum->pieces, (struct op_buffer){ 0 }));
	op_counts_encode(&counts, &sum->pieces.items[sum->pieces.count - 1]);
	return NULL;
}

/* Generated code keeps its addresses, since each of them can be renamed later. */
static uint32_t first_stack_like(struct summary *summary, uint32_t stack)
{
	const struct op_profile *content = &summary->content;
	uint32_t name = content->frame_names.items[content->stacks.items[stack].frame];

	if (name == OP_NONE ||
	    content->images.items[content->names.items[name].image].kind == OP_IMAGE_ANONYMOUS)
		return stack;
	if (!summary->first_stacks[name])
		summary->first_stacks[name] = stack;
	return summary->first_stacks[name];
}

/* Replaces `*stack` with its number among the sums by function. */
static struct op_error *flatten(struct summary *summary, uint32_t *stack)
{
	const struct op_profile *content = &summary->content;
	uint32_t frame = content->stacks.items[first_stack_like(summary, *stack)].frame;

	OP_TRY(op_dictionary_frame(&summary->flat_numbers, content->frames.items[frame], &frame));
	return op_dictionary_stack(&summary->flat_numbers,
				   (struct op_stack){ summary->roots[*stack], frame }, stack);
}

/* Functions are numbered in the order of their names, which a report then reads without jumping. */
static struct op_error *set_totals_aside(struct summary *summary)
{
	op_table_for_each(struct op_count, count, &summary->totals.counts)
		if (!op_count_is_arc(count))
			first_stack_like(summary, count->stack);
	for (size_t name = 0; name < summary->content.names.count; name++)
		if (summary->first_stacks[name])
			OP_TRY(flatten(summary, &(uint32_t){ summary->first_stacks[name] }));
	op_table_for_each(struct op_count, count, &summary->totals.counts) {
		struct op_count flat = *count;

		if (op_count_is_arc(count))
			continue;
		if (summary->functions.counts.count == LARGEST_PIECE)
			OP_TRY(set_aside(&summary->functions));
		OP_TRY(flatten(summary, &flat.stack));
		OP_TRY(op_counts_add(&summary->functions.counts, &flat));
	}
	return set_aside(&summary->totals);
}

static struct op_error *take_counts(void *state, struct op_sql_row *row)
{
	OP_SCOPED(op_vector_deinit) op_count_list counts = { 0 };
	struct summary *summary = state;

	OP_TRY(op_counts_append_packed(&counts, row));
	OP_TRY(op_profile_check_counts(&summary->content, &counts));
	summary->size += counts.count;
	op_vector_for_each(count, &counts) {
		if (summary->totals.counts.count == LARGEST_PIECE)
			OP_TRY(set_totals_aside(summary));
		count->context = summary->alike[count->context];
		OP_TRY(op_counts_add(&summary->totals.counts, count));
	}
	return NULL;
}

static struct op_error *prepare(struct summary *summary)
{
	const struct op_profile *content = &summary->content;

	summary->roots = malloc(content->stacks.count);
	summary->first_stacks = calloc(content->names.count + 1, sizeof(uint32_t));
	if (!summary->roots || !summary->first_stacks)
		return op_error_no_memory();
	for (size_t i = 0; i < content->stacks.count; i++)
		summary->roots[i] = i < OP_STACK_ROOTS ?
					    (uint8_t)i :
					    summary->roots[content->stacks.items[i].parent];
	OP_TRY(op_tasks_find_alike(content, &summary->alike));
	return op_dictionary_init(&summary->flat_numbers, &summary->flat);
}

static struct op_error *write_sum(sqlite3 *database, struct op_store_segment *segment,
				  const struct sum *sum)
{
	op_vector_for_each(piece, &sum->pieces)
		OP_TRY(op_segment_add_piece(database, segment, sum->kind, piece));
	return NULL;
}

/* A sum is stored only if it is at most half as long as what a report would read instead. */
static struct op_error *write_sums(sqlite3 *database, struct op_store_segment *segment,
				   struct summary *summary, bool had_totals)
{
	OP_AUTO_BUFFER struct op_buffer entries = { 0 };

	OP_TRY(set_totals_aside(summary));
	OP_TRY(set_aside(&summary->functions));
	OP_TRY(op_segment_remove_pieces(database, segment->id, OP_PIECE_TOTALS));
	OP_TRY(op_segment_remove_pieces(database, segment->id, OP_PIECE_SUMS));
	if (had_totals || summary->totals.size <= summary->size / 2) {
		summary->size = summary->totals.size;
		OP_TRY(write_sum(database, segment, &summary->totals));
	}
	if (summary->functions.size + summary->flat.stacks.count >
	    (summary->size + summary->content.stacks.count) / 2)
		return NULL;
	op_records_encode_stacks(&summary->flat, 0, &entries);
	OP_TRY(op_segment_add_piece(database, segment, OP_PIECE_SUMS, &entries));
	return write_sum(database, segment, &summary->functions);
}

static struct op_error *pack_dictionary(sqlite3 *database, struct op_store_segment *segment,
					const struct op_profile *content)
{
	OP_TRY(op_segment_remove_pieces(database, segment->id, OP_PIECE_NAMES));
	OP_TRY(op_segment_remove_pieces(database, segment->id, OP_PIECE_STACKS));
	OP_TRY(op_segment_add_names(database, segment, OP_PIECE_NAMES, content));
	return op_segment_add_stacks(database, segment, content, 0);
}

struct op_error *op_segment_close(sqlite3 *database, struct op_store_segment segment,
				  int64_t totalled)
{
	OP_SCOPED(summary_deinit)
	struct summary summary = { .totals = { OP_PIECE_TOTALS, .counts = OP_COUNTS_INIT },
				   .functions = { OP_PIECE_SUMS, .counts = OP_COUNTS_INIT } };

	OP_TRY(op_segment_load(database, &segment, OP_PIECE_STACKS, &summary.content));
	OP_TRY(pack_dictionary(database, &segment, &summary.content));
	OP_TRY(prepare(&summary));
	OP_TRY(op_segment_read(database, segment.id, OP_PIECE_TOTALS, take_counts, &summary));

	bool had_totals = summary.size;

	OP_TRY(op_timeline_read(database, had_totals ? totalled + 1 : segment.first_sequence,
				segment.last_sequence, take_counts, &summary));
	OP_TRY(write_sums(database, &segment, &summary, had_totals));
	return op_segment_update(database, &segment);
}
