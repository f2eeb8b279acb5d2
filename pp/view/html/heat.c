// SPDX-License-Identifier: GPL-2.0-or-later
#include "pp/view/html/heat.h"

/* The samples that have one stack, one column, and the same applications for their frames. */
struct stack {
	uint32_t frame;
	uint32_t column;
	uint32_t program;
	uint32_t separation;
	const struct pp_sample *sample;
	uint64_t weight;
};

/* A place's spots, for the application that the place was last met in. */
struct known_place {
	const struct pp_image *application;
	uint32_t spots[PP_SPOT_LINE + 1];
};

struct inlining {
	uint32_t function;
	uint32_t host;
};

struct builder {
	struct pp_heat_map *map;
	struct op_table stacks;
	struct op_table inlinings;
	struct known_place *places;
};

static void builder_deinit(struct builder *builder)
{
	op_table_deinit(&builder->stacks);
	op_table_deinit(&builder->inlinings);
	free(builder->places);
}

void pp_heat_map_deinit(struct pp_heat_map *map)
{
	op_table_deinit(&map->spots);
	op_vector_deinit(&map->heats);
}

static struct op_error *number_spot(struct pp_heat_map *map, struct pp_spot key, uint32_t *number)
{
	bool added;

	OP_TRY(op_table_number(&map->spots, &key, number, &added));
	if (!added)
		return NULL;
	((struct pp_spot *)op_table_at(&map->spots, *number))->host = *number;
	for (size_t column = 0; column < map->model->columns.count; column++)
		OP_TRY(op_vector_push(&map->heats, (struct pp_heat){ 0 }));
	return NULL;
}

static struct op_error *find_spots(struct builder *builder, const struct pp_sample *sample,
				   uint32_t frame, const uint32_t **spots)
{
	const struct pp_place *place = pp_frame_place(builder->map->model, frame);
	const struct pp_image *application = pp_sample_application(sample, place->symbol->image);
	struct known_place *known = &builder->places[place->id];

	*spots = known->spots;
	if (known->application == application)
		return NULL;
	known->application = application;

	const struct pp_spot keys[] = {
		{ application, place->symbol, .kind = PP_SPOT_FUNCTION },
		{ application, place->symbol, .where = place->offset, .kind = PP_SPOT_ADDRESS },
		{ application, place->symbol, place->position.file, place->position.line,
		  .kind = PP_SPOT_LINE },
	};

	for (size_t i = 0; i < OP_COUNT_OF(keys); i++)
		OP_TRY(number_spot(builder->map, keys[i], &known->spots[keys[i].kind]));
	return NULL;
}

static struct op_error *note_inlining(struct builder *builder, const struct pp_sample *sample,
				      uint32_t frame, uint32_t function)
{
	const uint32_t *spots;

	OP_TRY(find_spots(builder, sample, pp_frame_real(builder->map->model, frame), &spots));

	struct inlining key = { function, spots[PP_SPOT_FUNCTION] };

	return op_table_insert(&builder->inlinings, &key, NULL) ? NULL : op_error_no_memory();
}

/* An inlined call's instructions are its caller's too, so they count as that one's own. */
static struct op_error *add_stack(struct builder *builder, const struct stack *stack)
{
	const struct pp_model *model = builder->map->model;
	uint32_t serial = op_table_index(&builder->stacks, stack) + 1;
	bool own = true;

	for (uint32_t frame = stack->frame; frame; frame = pp_frame_caller(model, frame)) {
		const uint32_t *spots;

		OP_TRY(find_spots(builder, stack->sample, frame, &spots));
		for (size_t kind = 0; kind <= PP_SPOT_LINE; kind++) {
			struct pp_heat *heat =
				&pp_spot_heat(builder->map, spots[kind])[stack->column];

			if (heat->last == serial)
				continue;
			heat->last = serial;
			heat->total += stack->weight;
			heat->own += own ? stack->weight : 0;
		}
		if (pp_frame_place(model, frame)->symbol->inlined)
			OP_TRY(note_inlining(builder, stack->sample, frame,
					     spots[PP_SPOT_FUNCTION]));
		else
			own = false;
	}
	return NULL;
}

static void choose_hosts(const struct pp_heat_map *map, const struct op_table *inlinings)
{
	op_table_for_each(const struct inlining, inlining, inlinings) {
		struct pp_spot *spot = op_table_at(&map->spots, inlining->function);

		if (spot->host == inlining->function ||
		    pp_spot_heat(map, inlining->host)->own > pp_spot_heat(map, spot->host)->own)
			spot->host = inlining->host;
	}
}

struct op_error *pp_heat_map_init(struct pp_heat_map *map, const struct pp_model *model)
{
	OP_SCOPED(builder_deinit)
	struct builder builder = { map, OP_TABLE_INIT(struct stack, sample),
				   OP_TABLE_INIT_SET(struct inlining),
				   calloc(model->places.count, sizeof(struct known_place)) };

	*map = (struct pp_heat_map){ model, .spots = OP_TABLE_INIT(struct pp_spot, host) };
	if (!builder.places)
		return op_error_no_memory();
	op_vector_for_each(sample, &model->samples) {
		uint32_t key[] = { sample->frame, sample->column, sample->program->id,
				   sample->separation };

		if (sample->place->symbol->excluded)
			continue;

		struct stack *stack = op_table_insert(&builder.stacks, key, NULL);

		if (!stack)
			return op_error_no_memory();
		stack->sample = sample;
		stack->weight += sample->amount.weight;
	}
	op_table_for_each(const struct stack, stack, &builder.stacks)
		OP_TRY(add_stack(&builder, stack));
	choose_hosts(map, &builder.inlinings);
	return NULL;
}
