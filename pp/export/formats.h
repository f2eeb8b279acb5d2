/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The formats of other tools. Each writes a model, whose columns are its events, to stdout. */
#ifndef OP_PP_EXPORT_FORMATS_H
#define OP_PP_EXPORT_FORMATS_H

#include "pp/model/model.h"

struct pp_export {
	const struct pp_model *model;
	/* For a format with one number for each stack: the weight, not the samples. */
	bool by_weight;
	/* For a format that has no inlined frames: they become functions of their own. */
	bool inlined;
};

/* One event, at PP_DEPTH_STACKS. */
OP_MUST_CHECK struct op_error *pp_export_folded(const struct pp_export *export);

/* These two need PP_DEPTH_STACKS and a query with `inlined`. */
OP_MUST_CHECK struct op_error *pp_export_pprof(const struct pp_export *export);
OP_MUST_CHECK struct op_error *pp_export_callgrind(const struct pp_export *export);

/* One event, and a query with `inlined`. The check comes before the output is opened. */
OP_MUST_CHECK struct op_error *pp_export_check_llvm_sample(const struct pp_model *model);
OP_MUST_CHECK struct op_error *pp_export_llvm_sample(const struct pp_export *export);

/*
 * Replaces `name` with the function's, safe for a terminal. Other tools tell functions apart by
 * name alone, so what lies in no function is called "[IMAGE]".
 */
void pp_export_name(const struct pp_symbol *symbol, struct op_buffer *name);

/* Replaces `name` with one word for a column's event, which no other column has. */
void pp_export_event_name(const struct pp_model *model, size_t column, struct op_buffer *name);

/* The frame of the real function that `frame` was inlined into, or else `frame`. */
const struct pp_stack *pp_export_real_frame(const struct pp_stack *frame);

/* The file that a function is listed under, or NULL. `place` is any of its places. */
const struct pp_source_file *pp_export_file(const struct pp_place *place);

#endif
