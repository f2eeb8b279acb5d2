/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * The steps of pp_model_load(), in their order. The import brings a session's numbered images,
 * frames and stacks into the model, each when first needed. The later steps pass over the model.
 */
#ifndef OP_PP_LOAD_STEPS_H
#define OP_PP_LOAD_STEPS_H

#include "pp/load/details.h"
#include "pp/load/load.h"

struct pp_import {
	struct pp_model *model;
	const struct pp_query *query;
	pp_arc_list *arcs;
	struct op_symbolizer symbolizer;

	/* These find what the model has already, from whichever session. */
	struct op_string_pool image_keys;
	struct op_table symbols;
	struct op_table places;
	/* The source files of runtimes' functions, by their images and paths. */
	struct op_string_pool file_keys;
	OP_VECTOR(const struct pp_source_file *) files;
	/* In a flat model, by a place's id: the index of the last sample there, or SIZE_MAX. */
	OP_VECTOR(size_t) latest_sample;

	/* The session that is being imported, and what its numbers became in the model. */
	struct pp_session *session;
	struct pp_image **image_of;
	OP_VECTOR(struct pp_symbol *) name_of;
	/* By frame number. It exists only at PP_DEPTH_STACKS. */
	struct pp_place **place_of;
	/* By image number: whether the image's functions still have to be named. */
	bool *lacks_names;
	/* By stack number. */
	struct pp_import_stack *stack_of;
	/* The stack numbers on the way out to a frame that is known. */
	OP_VECTOR(uint32_t) pending;
};

struct pp_import pp_import_into(struct pp_model *model, const struct pp_query *query,
				pp_arc_list *arcs);
void pp_import_deinit(struct pp_import *import);

OP_MUST_CHECK struct op_error *pp_import_begin_session(struct pp_import *import,
						       struct pp_session *session);
/* Only after this does the model have the frames of the session's samples. */
OP_MUST_CHECK struct op_error *pp_import_end_session(struct pp_import *import);

/*
 * Adds a selected count to the model's samples, or to the arcs. `sample` has the count's column,
 * period and separation.
 */
OP_MUST_CHECK struct op_error *
pp_import_count(struct pp_import *import, const struct op_count *count, struct pp_sample sample);

/*
 * Gives every sample a stack with a frame for each inlined call, and every place its position.
 * Frames in an image without debug information stay as they are.
 */
OP_MUST_CHECK struct op_error *pp_inlined_expand(struct pp_model *model);

/* The same for the frames in programs' own files. */
OP_MUST_CHECK struct op_error *pp_inlined_expand_programs(struct pp_model *model);

/* Leaves each sample in its real function, on the line that it has, and without inlined callers. */
OP_MUST_CHECK struct op_error *pp_inlined_fold(struct pp_model *model);

/* Whether the sessions have waits that the report charges to programs without being told to. */
bool pp_stacks_charge_waits(const struct pp_sessions *sessions, const struct pp_query *query,
			    const struct pp_spec *spec);

/* What has to be imported for pp_stacks_apply(). */
struct pp_detail pp_stacks_detail(const struct pp_query *query, bool charges_waits);

/* Takes the next three steps as the query's filter asks, and leaves the query's own detail. */
OP_MUST_CHECK struct op_error *pp_stacks_apply(struct pp_model *model, const struct pp_query *query,
					       bool charges_waits, pp_arc_list *arcs);

OP_MUST_CHECK struct op_error *pp_focus_apply(struct pp_model *model, const struct pp_query *query);
OP_MUST_CHECK struct op_error *pp_charge_program(struct pp_model *model, bool waits_only);
OP_MUST_CHECK struct op_error *pp_charge_hide_kernel(struct pp_model *model, pp_arc_list *arcs);

/*
 * Gives a flag for each symbol, in an array that the caller frees even after a failure. A word that
 * is a symbol's exact name takes no others or, `with_clones`, those that have all the same scopes.
 */
OP_MUST_CHECK struct op_error *pp_functions_find(const struct pp_model *model,
						 const struct pp_query *query,
						 const struct pp_list *words, bool with_clones,
						 bool **chosen);

/* With stacks, an excluded symbol's samples still count for the calls that led to them. */
OP_MUST_CHECK struct op_error *pp_functions_filter(struct pp_model *model,
						   const struct pp_query *query);

/* Fails for a key that no sample has a value of. The images must have their names. */
OP_MUST_CHECK struct op_error *pp_groups_assign(struct pp_model *model,
						const struct pp_query *query);

/* Gives images and unknown symbols the names that reports show. */
OP_MUST_CHECK struct op_error *pp_labels_assign(struct pp_model *model);

/*
 * For readers that take shares from numbers of samples, although samples differ in weight. Shares
 * each event's samples out anew, in proportion to weight, so that all weigh alike. The total stays,
 * and each function is within one sample of its share. What gets no sample leaves the model.
 */
OP_MUST_CHECK struct op_error *pp_resample(struct pp_model *model);

/*
 * Makes a column for each event, thread and CPU that is not merged. Until this pass, a sample's
 * `column` holds the id of its event.
 */
OP_MUST_CHECK struct op_error *pp_columns_assign(struct pp_model *model,
						 const struct pp_layout *layout, pp_arc_list *arcs);

#endif
