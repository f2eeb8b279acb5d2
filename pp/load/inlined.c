// SPDX-License-Identifier: GPL-2.0-or-later
/* Inlined calls as frames of their own. */
#include "pp/load/steps.h"

#include <assert.h>

#include "pp/load/image_reader.h"

struct expansion {
	struct pp_model *model;
	bool programs_only;
	/* An inlined function is known by its image, its name and where it was declared. */
	struct op_string_pool keys;
	OP_VECTOR(struct pp_symbol *) symbols;
	/* By id: the place of the function that was inlined at a place, or NULL. */
	OP_VECTOR(struct pp_place *) inner;
};

/* One image's places, by offset. */
struct batch {
	struct pp_source_files files;
	struct expansion *expansion;
	struct pp_place **places;
	size_t count;
};

static void expansion_deinit(struct expansion *expansion)
{
	op_string_pool_deinit(&expansion->keys);
	op_vector_deinit(&expansion->symbols);
	op_vector_deinit(&expansion->inner);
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

static struct op_error *take_chain(void *state, size_t index, const struct op_remote_frame *frames,
				   size_t depth)
{
	struct batch *batch = state;
	struct expansion *expansion = batch->expansion;
	struct pp_place *place = batch->places[index];

	for (size_t level = 0; level < depth; level++) {
		const struct op_remote_frame *frame = &frames[level];
		struct pp_position declaration;

		OP_TRY(pp_source_files_position(&batch->files, frame->declaration, &declaration));
		if (level) {
			struct pp_place inner = *place;
			uint32_t outer = place->id;

			OP_TRY(intern_function(expansion, place, frame->function, declaration,
					       &inner.symbol));
			OP_TRY(pp_model_add_place(expansion->model, inner, &place));
			OP_TRY(op_vector_push(&expansion->inner, NULL));
			expansion->inner.items[outer] = place;
		} else if (!place->symbol->unknown) {
			place->symbol->declaration = declaration;
		}
		OP_TRY(pp_source_files_position(&batch->files, frame->position, &place->position));
		place->discriminator = frame->discriminator;
	}
	return NULL;
}

static struct op_error *load_chains(struct op_remote_image *image, void *state)
{
	OP_SCOPED(op_vector_deinit) OP_VECTOR(struct op_frame_query) queries = { 0 };
	struct batch *batch = state;

	batch->files.remote = image;
	for (size_t i = 0; i < batch->count; i++)
		OP_TRY(op_vector_push(&queries, (struct op_frame_query){ batch->places[i]->offset,
									 OP_FRAMES_ALL }));
	return op_remote_image_find_frames(image, queries.items, queries.count, take_chain, batch);
}

static bool is_wanted(const struct expansion *expansion, const struct pp_image *image)
{
	if (expansion->programs_only)
		return image->is_program && image->stored->kind == OP_IMAGE_FILE;
	return pp_image_has_file(image->stored);
}

static struct op_error *read_image(struct expansion *expansion, struct pp_place **places,
				   size_t count)
{
	const struct pp_image *image = places[0]->symbol->image;
	struct batch batch = {
		{ .model = expansion->model, .image = image }, expansion, places, count
	};
	struct op_error *error = is_wanted(expansion, image) ? pp_ask_image(expansion->model, image,
									    load_chains, &batch) :
							       NULL;

	op_vector_deinit(&batch.files.all);
	return error;
}

static int compare_places(const void *left, const void *right)
{
	const struct pp_place *a = *(struct pp_place *const *)left;
	const struct pp_place *b = *(struct pp_place *const *)right;

	return OP_ORDER_BY(OP_COMPARE(a->symbol->image->id, b->symbol->image->id),
			   OP_COMPARE(a->offset, b->offset));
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
		OP_TRY(read_image(expansion, &sorted.items[start], end - start));
	}
	return NULL;
}

/* Appends a frame for the place, and one for each function that was inlined there. */
static struct op_error *add_chain(struct expansion *expansion, uint32_t place, uint32_t *frame)
{
	struct pp_model *model = expansion->model;

	assert(expansion->inner.items);
	for (const struct pp_place *next = model->places.items[place]; next;
	     next = expansion->inner.items[next->id]) {
		OP_TRY(op_vector_push(&model->frames, (struct op_stack){ *frame, next->id }));
		*frame = (uint32_t)model->frames.count - 1;
	}
	return NULL;
}

/* Numbers the frames anew. Each old frame's `parent` is overwritten with its own new number. */
static struct op_error *insert_frames(struct expansion *expansion)
{
	struct pp_model *model = expansion->model;
	size_t count = model->frames.count;
	OP_AUTO_FREE struct op_stack *old = op_steal(model->frames.items);

	model->frames.count = model->frames.capacity = 0;
	for (uint32_t i = 0; i < OP_STACK_ROOTS; i++) {
		OP_TRY(op_vector_push(&model->frames, old[i]));
		old[i].parent = i;
	}
	for (size_t i = OP_STACK_ROOTS; i < count; i++) {
		old[i].parent = old[old[i].parent].parent;
		if (old[i].frame != OP_NONE)
			OP_TRY(add_chain(expansion, old[i].frame, &old[i].parent));
	}
	op_vector_for_each(sample, &model->samples) {
		sample->frame = old[sample->frame].parent;
		sample->place = pp_frame_place(model, sample->frame);
	}
	return NULL;
}

static struct op_error *expand(struct pp_model *model, bool programs_only)
{
	OP_SCOPED(expansion_deinit)
	struct expansion expansion = { .model = model, .programs_only = programs_only };

	OP_TRY(read_images(&expansion));
	return insert_frames(&expansion);
}

struct op_error *pp_inlined_expand(struct pp_model *model)
{
	return expand(model, false);
}

struct op_error *pp_inlined_expand_programs(struct pp_model *model)
{
	return expand(model, true);
}

struct op_error *pp_inlined_fold(struct pp_model *model)
{
	struct op_stack *frames = model->frames.items;
	/* By a place's id. Many frames share a place, so it changes only after all are folded. */
	OP_AUTO_FREE struct pp_symbol **real =
		calloc(model->places.count, sizeof(struct pp_symbol *));

	if (!real)
		return op_error_no_memory();
	for (uint32_t frame = OP_STACK_ROOTS; frame < model->frames.count; frame++) {
		const struct pp_place *place = pp_frame_place(model, frame);
		uint32_t outer = frames[frame].parent;

		real[place->id] =
			place->symbol->inlined ? real[frames[outer].frame] : place->symbol;
		if (place->symbol->inlined)
			frames[frame].parent = frames[outer].parent;
	}
	op_vector_for_each(place, &model->places) {
		if (real[(*place)->id])
			(*place)->symbol = real[(*place)->id];
	}
	return NULL;
}
