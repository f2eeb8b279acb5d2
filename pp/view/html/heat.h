/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * The weight on each function, source line and address. Like a report's rows, a function that
 * several applications run is counted for each of them apart.
 */
#ifndef OP_PP_VIEW_HTML_HEAT_H
#define OP_PP_VIEW_HTML_HEAT_H

#include "pp/model/model.h"

enum pp_spot_kind {
	PP_SPOT_FUNCTION,
	PP_SPOT_ADDRESS,
	PP_SPOT_LINE,
};

/* A function of one application, or an address or a line of that function. */
struct pp_spot {
	const struct pp_image *application;
	const struct pp_symbol *symbol;
	/* NULL but for a line. */
	const struct pp_source_file *file;
	/* An address's offset in the image, or a line's number. */
	uint64_t where;
	/* An enum pp_spot_kind. It is the last member of the key, which must have no padding. */
	uint64_t kind;
	/* For a function: itself or, if it is inlined, the hottest one that it was inlined into. */
	uint32_t host;
};

/* The weight without and with that of the calls. */
struct pp_heat {
	uint64_t own;
	uint64_t total;
	/* The last stack that was added, so that recursion counts once. */
	uint32_t last;
};

struct pp_heat_map {
	const struct pp_model *model;
	/* Of struct pp_spot. A spot's number is its index. */
	struct op_table spots;
	/* For each spot, one for each column. */
	OP_VECTOR(struct pp_heat) heats;
};

/* The model's lines are resolved. `map` needs pp_heat_map_deinit() even after a failure. */
OP_MUST_CHECK struct op_error *pp_heat_map_init(struct pp_heat_map *map,
						const struct pp_model *model);
void pp_heat_map_deinit(struct pp_heat_map *map);

/* The spot's heat in each column. */
static inline struct pp_heat *pp_spot_heat(const struct pp_heat_map *map, uint32_t spot)
{
	return &map->heats.items[spot * map->model->columns.count];
}

#endif
