/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The weight on each address, source line and function, with and without that of its calls. */
#ifndef OP_PP_VIEW_HTML_HEAT_H
#define OP_PP_VIEW_HTML_HEAT_H

#include "pp/model/model.h"

struct pp_heat {
	uint64_t own;
	uint64_t total;
	/* The last stack that was added, so that recursion counts once. */
	const struct pp_stack *last;
};

struct pp_heat_map {
	size_t columns;
	/* By a place's id: the first place of its symbol that has its file and line. */
	uint32_t *line_of;
	/* Each has one for each column: by a place's id, by `line_of`, and by a symbol's id. */
	struct pp_heat *places;
	struct pp_heat *lines;
	struct pp_heat *symbols;
	/* By the id of an inlined symbol, a function that it was inlined into. */
	const struct pp_symbol **hosts;
};

/* The places have their positions. `map` starts as zeros, and needs its deinit even on failure. */
OP_MUST_CHECK struct op_error *pp_heat_map_init(struct pp_heat_map *map,
						const struct pp_model *model);
void pp_heat_map_deinit(struct pp_heat_map *map);

#endif
