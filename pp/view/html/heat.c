// SPDX-License-Identifier: GPL-2.0-or-later
#include "pp/view/html/heat.h"

struct line_entry {
	const struct pp_symbol *symbol;
	const struct pp_source_file *file;
	uintptr_t line;
	uint32_t place;
};

void pp_heat_map_deinit(struct pp_heat_map *map)
{
	free(map->line_of);
	free(map->places);
	free(map->lines);
	free(map->symbols);
	free(map->hosts);
}

static struct op_error *find_lines(struct pp_heat_map *map, const struct pp_model *model)
{
	OP_SCOPED(op_table_deinit) struct op_table lines = OP_TABLE_INIT(struct line_entry, place);

	op_vector_for_each(entry, &model->places) {
		const struct pp_place *place = *entry;
		struct line_entry key = { place->symbol, place->position.file, place->position.line,
					  0 };
		bool added;
		struct line_entry *line = op_table_insert(&lines, &key, &added);

		if (!line)
			return op_error_no_memory();
		if (added)
			line->place = place->id;
		map->line_of[place->id] = line->place;
	}
	return NULL;
}

static void add_heat(struct pp_heat *heat, const struct pp_stack *stack, uint64_t weight, bool own)
{
	if (heat->last == stack)
		return;
	heat->last = stack;
	heat->total += weight;
	heat->own += own ? weight : 0;
}

/* An inlined call's instructions are its caller's too, so they count as that one's own. */
static void add_stack(struct pp_heat_map *map, const struct pp_stack *stack, size_t column,
		      uint64_t weight)
{
	bool own = true;

	for (const struct pp_stack *frame = stack; frame; frame = frame->caller) {
		const struct pp_place *place = frame->place;

		add_heat(&map->places[place->id * map->columns + column], stack, weight, own);
		add_heat(&map->lines[map->line_of[place->id] * map->columns + column], stack,
			 weight, own);
		add_heat(&map->symbols[place->symbol->id * map->columns + column], stack, weight,
			 own);
		own &= place->symbol->inlined;
	}
}

static void find_hosts(struct pp_heat_map *map, const struct pp_model *model)
{
	op_vector_for_each(frame, &model->stacks) {
		const struct pp_symbol **host = &map->hosts[(*frame)->place->symbol->id];
		const struct pp_stack *outer = *frame;

		while (outer->place->symbol->inlined)
			outer = outer->caller;
		if (!*host || map->symbols[outer->place->symbol->id * map->columns].own >
				      map->symbols[(*host)->id * map->columns].own)
			*host = outer->place->symbol;
	}
}

struct op_error *pp_heat_map_init(struct pp_heat_map *map, const struct pp_model *model)
{
	size_t columns = model->columns.count;
	OP_AUTO_FREE uint64_t *weights = calloc(model->stacks.count, columns * sizeof(*weights));

	*map = (struct pp_heat_map){
		.columns = columns,
		.line_of = calloc(model->places.count, sizeof(uint32_t)),
		.places = calloc(model->places.count, columns * sizeof(struct pp_heat)),
		.lines = calloc(model->places.count, columns * sizeof(struct pp_heat)),
		.symbols = calloc(model->symbols.count, columns * sizeof(struct pp_heat)),
		.hosts = calloc(model->symbols.count, sizeof(struct pp_symbol *)),
	};
	if (!weights || !map->line_of || !map->places || !map->lines || !map->symbols ||
	    !map->hosts)
		return op_error_no_memory();
	OP_TRY(find_lines(map, model));
	op_vector_for_each(sample, &model->samples) {
		if (!sample->stack->place->symbol->excluded)
			weights[sample->stack->id * columns + sample->column] +=
				sample->amount.weight;
	}
	for (size_t i = 0; i < model->stacks.count * columns; i++) {
		if (weights[i])
			add_stack(map, model->stacks.items[i / columns], i % columns, weights[i]);
	}
	find_hosts(map, model);
	return NULL;
}
