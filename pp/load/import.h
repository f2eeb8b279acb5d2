/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Brings a session's numbered images, frames and stacks into the model, each when first needed. */
#ifndef OP_PP_LOAD_IMPORT_H
#define OP_PP_LOAD_IMPORT_H

#include "pp/load/load.h"
#include "pp/load/names.h"

struct pp_import_name {
	struct pp_symbol *symbol;
	/* The place that stands for all of it, or NULL. */
	struct pp_place *whole;
};

struct pp_import {
	struct pp_model *model;
	const struct pp_query *query;
	pp_arc_list *arcs;
	/* What all sessions share. */
	struct op_symbolizer symbolizer;
	struct op_string_pool image_keys;
	struct op_table symbols;
	struct op_table places;
	struct op_table stacks;
	/* Faster than those two: by symbol its one place, and by place a stack of that alone. */
	OP_VECTOR(struct pp_place *) whole_places;
	OP_VECTOR(const struct pp_stack *) lone_stacks;
	/* By a stack's id, the index of the last sample that has it, or SIZE_MAX. */
	OP_VECTOR(size_t) latest_sample;
	/* The present session, and what its numbers became. */
	struct pp_session *session;
	struct pp_image **image_of;
	/* Both are NULL where counts are summed by name, and few come twice. */
	struct pp_place **place_of;
	const struct pp_stack **stack_of;
	OP_VECTOR(struct pp_import_name) name_of;
	bool *lacks_names;
	/* What each of its stacks hangs below. */
	uint8_t *root_of;
	OP_VECTOR(uint32_t) pending;
};

struct pp_import pp_import_into(struct pp_model *model, const struct pp_query *query,
				pp_arc_list *arcs);
void pp_import_deinit(struct pp_import *import);

static inline bool pp_import_sums_by_name(const struct pp_import *import)
{
	const struct pp_query *query = import->query;

	return query->detail.without_addresses && query->detail.depth != PP_DEPTH_STACKS;
}

OP_MUST_CHECK struct op_error *pp_import_begin_session(struct pp_import *import,
						       struct pp_session *session);
OP_MUST_CHECK struct op_error *pp_import_image(struct pp_import *import, uint32_t number,
					       struct pp_image **image);
/* For a loop that imports counts, of which `left` are to come: fetches what later ones need. */
void pp_import_look_ahead(const struct pp_import *import, const struct op_count *count,
			  size_t left);
/* The count's stack is not one of the roots. */
OP_MUST_CHECK struct op_error *pp_import_stack(struct pp_import *import,
					       const struct op_count *count,
					       const struct pp_stack **stack);

/* Converts a count that op_count_is_arc() into a struct pp_arc. `sample` has all but a stack. */
OP_MUST_CHECK struct op_error *pp_import_arc(struct pp_import *import, const struct op_count *count,
					     struct pp_sample sample);

/* Adds it to an earlier one, where the two differ in nothing that the model keeps. */
OP_MUST_CHECK struct op_error *pp_import_add_sample(struct pp_import *import,
						    const struct pp_sample *sample);

#endif
