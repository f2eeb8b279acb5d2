// SPDX-License-Identifier: GPL-2.0-or-later
#include "pp/load/inlined.h"

#include <assert.h>

#include "libop/base/text.h"
#include "pp/load/locate.h"
#include "pp/load/position.h"

/* One image's places, by offset. */
struct places {
	struct pp_place **first;
	size_t count;
};

struct expansion {
	struct pp_model *model;
	/* An inlined function is known by its image, its name and where it was declared. */
	struct op_string_pool keys;
	OP_VECTOR(struct pp_symbol *) symbols;
	/* By id: the place of the function that was inlined at a place, or NULL. */
	OP_VECTOR(struct pp_place *) inner;
};

static void expansion_deinit(struct expansion *expansion)
{
	op_string_pool_deinit(&expansion->keys);
	op_vector_deinit(&expansion->symbols);
	op_vector_deinit(&expansion->inner);
}

/* For each place, its chain from the real function inwards. */
static struct op_error *find_chains(struct op_image *image, const void *request,
				    struct op_buffer *answer)
{
	const struct places *places = request;
	OP_SCOPED(pp_position_writer_deinit)
	struct pp_position_writer writer = pp_position_writer_to(answer);
	struct op_source_frame frames[OP_MAX_INLINE_DEPTH];

	for (size_t i = 0; i < places->count; i++) {
		size_t depth = op_image_find_frames(image, places->first[i]->offset, frames);

		op_buffer_append_varint(answer, depth);
		while (depth--) {
			op_buffer_append_string(answer, frames[depth].function);
			OP_TRY(pp_position_write_line(&writer, &frames[depth].declaration));
			OP_TRY(pp_position_write_line(&writer, &frames[depth].position));
			op_buffer_append_varint(answer, frames[depth].position.discriminator);
		}
	}
	return NULL;
}

static struct op_error *intern_function(struct expansion *expansion, const struct pp_place *outer,
					const char *name, struct pp_position declaration,
					struct pp_symbol **symbol)
{
	struct pp_model *model = expansion->model;
	struct pp_image *image = model->images.items[outer->symbol->image->id];
	OP_AUTO_FREE char *key = op_text_format("%u %u %s %s", image->id, declaration.line, name,
						declaration.file ? declaration.file->path : "");
	uint32_t id;

	OP_TRY(key ? op_string_pool_add(&expansion->keys, key, &id) : op_error_no_memory());
	if (id == expansion->symbols.count) {
		struct pp_symbol fresh = {
			.raw_name =
				op_arena_strdup(&model->arena, *name ? name : PP_UNKNOWN_SYMBOL),
			.inlined = true,
			.offset = outer->offset,
			.address = outer->address,
			.position = declaration,
			.declaration = declaration,
		};

		OP_TRY(fresh.raw_name ? pp_model_add_symbol(model, image, fresh, symbol) :
					op_error_no_memory());
		OP_TRY(op_vector_push(&expansion->symbols, *symbol));
	}
	*symbol = expansion->symbols.items[id];
	return NULL;
}

static struct op_error *take_chain(struct expansion *expansion, struct pp_position_reader *reader,
				   struct pp_place *place)
{
	uint64_t depth = op_cursor_varint(reader->cursor);

	for (uint64_t level = 0; level < depth && level < OP_MAX_INLINE_DEPTH; level++) {
		const char *name = op_cursor_string(reader->cursor);
		struct pp_position declaration;

		OP_TRY(pp_position_read(reader, &declaration));
		if (level) {
			struct pp_place inner = *place;
			uint32_t outer = place->id;

			OP_TRY(intern_function(expansion, place, name, declaration, &inner.symbol));
			OP_TRY(pp_model_add_place(expansion->model, inner, &place));
			OP_TRY(op_vector_push(&expansion->inner, NULL));
			expansion->inner.items[outer] = place;
		} else if (!place->symbol->unknown) {
			place->symbol->declaration = declaration;
		}
		OP_TRY(pp_position_read(reader, &place->position));
		place->discriminator = (uint32_t)op_cursor_varint(reader->cursor);
	}
	return NULL;
}

static struct op_error *read_chains(struct expansion *expansion, const struct places *places)
{
	const struct pp_image *image = places->first[0]->symbol->image;
	OP_SCOPED(pp_answer_deinit) struct pp_answer answer = { 0 };
	OP_SCOPED(pp_position_reader_deinit)
	struct pp_position_reader reader = { .cursor = &answer.cursor,
					     .image = image,
					     .arena = &expansion->model->arena };

	if (!pp_image_has_file(image->stored) ||
	    !pp_ask_image(expansion->model, image, find_chains, places, &answer))
		return NULL;
	for (size_t i = 0; i < places->count; i++)
		OP_TRY(take_chain(expansion, &reader, places->first[i]));
	return NULL;
}

static int compare_places(const void *left, const void *right)
{
	const struct pp_place *a = *(struct pp_place *const *)left;
	const struct pp_place *b = *(struct pp_place *const *)right;

	if (a->symbol->image != b->symbol->image)
		return OP_COMPARE(a->symbol->image->id, b->symbol->image->id);
	return OP_COMPARE(a->offset, b->offset);
}

static struct op_error *read_images(struct expansion *expansion)
{
	OP_SCOPED(op_vector_deinit) OP_VECTOR(struct pp_place *) sorted = { 0 };

	op_vector_for_each(place, &expansion->model->places) {
		OP_TRY(op_vector_push(&sorted, *place));
		OP_TRY(op_vector_push(&expansion->inner, NULL));
	}
	op_vector_sort(&sorted, compare_places);
	for (size_t start = 0, end = 0; start < sorted.count; start = end) {
		while (end < sorted.count &&
		       sorted.items[end]->symbol->image == sorted.items[start]->symbol->image)
			end++;
		OP_TRY(read_chains(expansion,
				   &(struct places){ &sorted.items[start], end - start }));
	}
	return NULL;
}

/* Each frame keeps its address as the innermost of its chain, so that samples need no change. */
static struct op_error *insert_frames(struct expansion *expansion)
{
	struct pp_model *model = expansion->model;
	size_t count = model->stacks.count;
	OP_AUTO_FREE struct pp_stack **frames = op_steal(model->stacks.items);

	assert(!count || expansion->inner.items);
	model->stacks.count = model->stacks.capacity = 0;
	for (size_t i = 0; i < count; i++) {
		struct pp_stack *frame = frames[i];

		for (; expansion->inner.items[frame->place->id];
		     frame->place = expansion->inner.items[frame->place->id])
			OP_TRY(pp_model_add_stack(model, *frame, &frame->caller));
		frame->id = (uint32_t)model->stacks.count;
		OP_TRY(op_vector_push(&model->stacks, frame));
	}
	return NULL;
}

struct op_error *pp_inlined_expand(struct pp_model *model)
{
	OP_SCOPED(expansion_deinit) struct expansion expansion = { .model = model };

	OP_TRY(read_images(&expansion));
	return insert_frames(&expansion);
}
