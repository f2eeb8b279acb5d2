// SPDX-License-Identifier: GPL-2.0-or-later
/* The copier of dictionary.h. Its profile's numbers have been checked, and its names linked. */
#include "libop/store/dictionary.h"
#include "libop/store/sql.h"

struct op_error *op_copier_init(struct op_copier *copier, const struct op_profile *from,
				struct op_dictionary *to)
{
	*copier = (struct op_copier){
		from,
		to,
		.images = calloc(from->images.count + 1, sizeof(uint32_t)),
		.contexts = calloc(from->contexts.count + 1, sizeof(uint32_t)),
		.frames = calloc(from->frames.count + 1, sizeof(uint32_t)),
		.stacks = calloc(from->stacks.count + OP_STACK_ROOTS, sizeof(uint32_t)),
		.has_name = calloc(from->names.count + 1, sizeof(bool)),
	};
	if (!copier->images || !copier->contexts || !copier->frames || !copier->stacks ||
	    !copier->has_name)
		return op_error_no_memory();
	for (uint32_t root = 0; root < OP_STACK_ROOTS; root++)
		copier->stacks[root] = root + 1;
	return NULL;
}

void op_copier_deinit(struct op_copier *copier)
{
	free(copier->images);
	free(copier->contexts);
	free(copier->frames);
	free(copier->stacks);
	free(copier->has_name);
	op_vector_deinit(&copier->pending);
	*copier = (struct op_copier){ 0 };
}

struct op_error *op_copier_image(struct op_copier *copier, uint32_t *image)
{
	uint32_t *known = &copier->images[*image];

	if (!*known) {
		OP_TRY(op_dictionary_image(copier->to, &copier->from->images.items[*image], known));
		++*known;
	}
	*image = *known - 1;
	return NULL;
}

static struct op_error *copy_context(struct op_copier *copier, uint32_t *number)
{
	uint32_t *known = &copier->contexts[*number];

	if (!*known) {
		struct op_context context = copier->from->contexts.items[*number];

		OP_TRY(op_copier_image(copier, &context.application));
		OP_TRY(op_dictionary_context(copier->to, context, known));
		++*known;
	}
	*number = *known - 1;
	return NULL;
}

static struct op_error *copy_function(struct op_copier *copier, uint32_t *number)
{
	struct op_function function = copier->from->functions.items[*number];

	OP_TRY(op_copier_image(copier, &function.image));
	return op_dictionary_function(copier->to, function, number);
}

static struct op_error *copy_name(struct op_copier *copier, uint32_t number)
{
	if (number == OP_NONE || copier->has_name[number])
		return NULL;

	struct op_name name = copier->from->names.items[number];

	copier->has_name[number] = true;
	OP_TRY(op_copier_image(copier, &name.image));
	return op_dictionary_name(copier->to, name);
}

static struct op_error *add_frame(struct op_copier *copier, uint32_t number, uint32_t *result)
{
	const struct op_profile *from = copier->from;
	struct op_frame frame = from->frames.items[number];
	uint32_t function = op_runtime_function(frame.offset);

	if (from->images.items[frame.image].kind == OP_IMAGE_RUNTIME) {
		OP_TRY(copy_function(copier, &function));
		frame.offset = op_runtime_offset(function, op_runtime_line(frame.offset));
	} else {
		OP_TRY(copy_name(copier, from->frame_names.items[number]));
	}
	OP_TRY(op_copier_image(copier, &frame.image));
	return op_dictionary_frame(copier->to, frame, result);
}

static struct op_error *copy_frame(struct op_copier *copier, uint32_t *number)
{
	uint32_t *known = &copier->frames[*number];

	if (!*known) {
		OP_TRY(add_frame(copier, *number, known));
		++*known;
	}
	*number = *known - 1;
	return NULL;
}

/* Goes outwards to a stack that has been copied, and copies the frames on the way back. */
static struct op_error *copy_stack(struct op_copier *copier, uint32_t *number)
{
	const struct op_stack *stacks = copier->from->stacks.items;

	for (uint32_t next = *number; !copier->stacks[next]; next = stacks[next].parent)
		OP_TRY(op_vector_push(&copier->pending, next));
	while (copier->pending.count) {
		uint32_t next = copier->pending.items[--copier->pending.count];
		struct op_stack stack = { copier->stacks[stacks[next].parent] - 1,
					  stacks[next].frame };

		OP_TRY(copy_frame(copier, &stack.frame));
		OP_TRY(op_dictionary_stack(copier->to, stack, &copier->stacks[next]));
		copier->stacks[next]++;
	}
	*number = copier->stacks[*number] - 1;
	return NULL;
}

struct op_error *op_copier_count(struct op_copier *copier, struct op_count *count)
{
	OP_TRY(copy_context(copier, &count->context));
	return copy_stack(copier, &count->stack);
}

static struct op_error *copy_in_order(struct op_copier *copier, size_t count,
				      struct op_error *(*copy)(struct op_copier *, uint32_t *))
{
	for (uint32_t old = 0; old < count; old++) {
		uint32_t number = old;

		OP_TRY(copy(copier, &number));
		if (number != old)
			return op_sql_damaged("a segment has an entry twice");
	}
	return NULL;
}

struct op_error *op_copier_everything(struct op_copier *copier)
{
	const struct op_profile *from = copier->from;

	OP_TRY(copy_in_order(copier, from->images.count, op_copier_image));
	OP_TRY(copy_in_order(copier, from->contexts.count, copy_context));
	OP_TRY(copy_in_order(copier, from->functions.count, copy_function));
	OP_TRY(copy_in_order(copier, from->frames.count, copy_frame));
	return copy_in_order(copier, from->stacks.count, copy_stack);
}
