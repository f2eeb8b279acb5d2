// SPDX-License-Identifier: GPL-2.0-or-later
/* Collects garbage: the images, contexts, frames, stacks and names that no count needs. */
#include "libop/store/internal.h"

/* Roughly the bytes on disk of one entry of each kind. */
enum weight {
	IMAGE_WEIGHT = 150,
	CONTEXT_WEIGHT = 10,
	FRAME_WEIGHT = 4,
	STACK_WEIGHT = 3,
	NAME_WEIGHT = 15,
};

/* For each old number: first whether it is needed, and then its new number or OP_NONE. */
struct numbers {
	uint32_t *images, *contexts, *frames, *stacks, *names;
	size_t context_count, stack_count;
	uint64_t all_weight, unused_weight;
};

static struct op_error *missing(void)
{
	return op_sql_damaged("a count refers to something that is missing");
}

static struct op_error *mark(const struct op_profile *profile, const struct op_table *counts,
			     struct numbers *needed)
{
	op_table_for_each(struct op_count, count, counts) {
		if (count->context >= profile->contexts.count ||
		    count->stack >= profile->stacks.count)
			return missing();
		needed->contexts[count->context] = needed->stacks[count->stack] = true;
	}
	for (size_t i = profile->stacks.count; i-- > 0;) {
		if (i < OP_STACK_ROOTS)
			needed->stacks[i] = true;
		else if (needed->stacks[i])
			needed->stacks[profile->stacks.items[i].parent] =
				needed->frames[profile->stacks.items[i].frame] = true;
	}
	for (size_t i = 0; i < profile->frames.count; i++) {
		needed->images[profile->frames.items[i].image] |= needed->frames[i];
		if (profile->frame_names.items[i] != OP_NONE)
			needed->names[profile->frame_names.items[i]] |= needed->frames[i];
	}
	for (size_t i = 0; i < profile->contexts.count; i++)
		needed->images[profile->contexts.items[i].application] |= needed->contexts[i];
	return NULL;
}

/* In the old order, so that a parent still comes before its stack. */
static void count_off(struct numbers *numbers, uint32_t *marks, size_t count, enum weight weight)
{
	uint32_t next = 0;

	for (size_t i = 0; i < count; i++)
		marks[i] = marks[i] ? next++ : OP_NONE;
	numbers->all_weight += (uint64_t)count * weight;
	numbers->unused_weight += (uint64_t)(count - next) * weight;
}

static struct op_error *choose_numbers(sqlite3 *database, struct op_profile *profile,
				       struct numbers *numbers)
{
	struct op_arena *arena = &profile->arena;
	OP_SCOPED(op_table_deinit) struct op_table counts = OP_COUNTS_INIT;

	*numbers = (struct numbers){
		op_arena_allocate(arena, profile->images.count * sizeof(uint32_t)),
		op_arena_allocate(arena, profile->contexts.count * sizeof(uint32_t)),
		op_arena_allocate(arena, profile->frames.count * sizeof(uint32_t)),
		op_arena_allocate(arena, profile->stacks.count * sizeof(uint32_t)),
		op_arena_allocate(arena, profile->names.count * sizeof(uint32_t)),
		.context_count = profile->contexts.count,
		.stack_count = profile->stacks.count
	};
	if (!numbers->images || !numbers->contexts || !numbers->frames || !numbers->stacks ||
	    !numbers->names)
		return op_error_no_memory();
	OP_TRY(op_totals_sum(database, &counts));
	OP_TRY(mark(profile, &counts, numbers));
	count_off(numbers, numbers->images, profile->images.count, IMAGE_WEIGHT);
	count_off(numbers, numbers->contexts, profile->contexts.count, CONTEXT_WEIGHT);
	count_off(numbers, numbers->frames, profile->frames.count, FRAME_WEIGHT);
	count_off(numbers, numbers->stacks, profile->stacks.count, STACK_WEIGHT);
	count_off(numbers, numbers->names, profile->names.count, NAME_WEIGHT);
	return NULL;
}

#define CLOSE_GAPS(vector, new_numbers)                                         \
	do {                                                                    \
		size_t kept_ = 0;                                               \
		for (size_t i_ = 0; i_ < (vector)->count; i_++)                 \
			if ((new_numbers)[i_] != OP_NONE)                       \
				(vector)->items[kept_++] = (vector)->items[i_]; \
		(vector)->count = kept_;                                        \
	} while (0)

static struct op_error *rewrite_intern_tables(sqlite3 *database, const struct numbers *numbers,
					      struct op_profile *profile)
{
	struct op_buffer logs[OP_LOG_COUNT] = { 0 };

	CLOSE_GAPS(&profile->images, numbers->images);
	CLOSE_GAPS(&profile->contexts, numbers->contexts);
	CLOSE_GAPS(&profile->frames, numbers->frames);
	CLOSE_GAPS(&profile->stacks, numbers->stacks);
	CLOSE_GAPS(&profile->names, numbers->names);
	op_vector_for_each(context, &profile->contexts) {
		context->application = numbers->images[context->application];
		op_logs_encode_context(&logs[OP_LOG_CONTEXTS], context);
	}
	op_vector_for_each(frame, &profile->frames) {
		frame->image = numbers->images[frame->image];
		op_logs_encode_frame(&logs[OP_LOG_FRAMES], frame);
	}
	for (uint32_t id = OP_STACK_ROOTS; id < profile->stacks.count; id++) {
		struct op_stack *stack = &profile->stacks.items[id];

		*stack = (struct op_stack){ numbers->stacks[stack->parent],
					    numbers->frames[stack->frame] };
		op_logs_encode_stack(&logs[OP_LOG_STACKS], id, stack);
	}
	op_vector_for_each(name, &profile->names) {
		name->image = numbers->images[name->image];
		op_logs_encode_name(&logs[OP_LOG_NAMES], name);
	}

	struct op_error *error = op_sql_script(database, "DELETE FROM images; DELETE FROM logs");

	for (enum op_log kind = 0; kind < OP_LOG_COUNT; kind++) {
		if (!error)
			error = op_logs_append(database, kind, &logs[kind]);
		op_buffer_deinit(&logs[kind]);
	}
	return error ? error : op_rows_write_images(database, profile, 0);
}

static struct op_error *renumber_counts(void *state, struct op_table *counts)
{
	const struct numbers *numbers = state;

	op_table_for_each(struct op_count, count, counts) {
		if (count->context >= numbers->context_count ||
		    count->stack >= numbers->stack_count)
			return missing();
		count->context = numbers->contexts[count->context];
		count->stack = numbers->stacks[count->stack];
		if (count->context == OP_NONE || count->stack == OP_NONE)
			return missing();
	}
	return NULL;
}

struct op_error *op_gc_run(sqlite3 *database, bool force, struct op_profile **kept)
{
	OP_AUTO(op_profile_destroy) struct op_profile *profile = calloc(1, sizeof(*profile));
	struct numbers numbers = { 0 };

	if (!profile)
		return op_error_no_memory();
	OP_TRY(op_rows_load(database, profile));
	OP_TRY(op_logs_load(database, profile));
	OP_TRY(op_profile_link_names(profile));
	OP_TRY(choose_numbers(database, profile, &numbers));
	if (numbers.unused_weight <= (force ? 0 : numbers.all_weight / 4))
		return NULL;
	OP_TRY(rewrite_intern_tables(database, &numbers, profile));
	OP_TRY(op_timeline_rewrite(database, renumber_counts, &numbers));
	*kept = op_steal(profile);
	return NULL;
}
