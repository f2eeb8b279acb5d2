/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * The formats that opexport writes to stdout for other tools. A new format is a file with its
 * writer, and a row in pp_formats. The command's help, checks and completions follow from the row.
 */
#ifndef OP_PP_EXPORT_FORMATS_H
#define OP_PP_EXPORT_FORMATS_H

#include "pp/load/load.h"

struct pp_export {
	/* Its columns are its events. */
	const struct pp_model *model;
	/* For a format with one value: that value is the weight, not the number of samples. */
	bool by_weight;
	/* --inline was given. A format that has no inlined frames makes functions of them. */
	bool inlined;
};

struct pp_format {
	/* As --format takes it. */
	const char *name;
	/* What the format needs of each sample. */
	struct pp_detail detail;
	/* It holds one number for each stack, and so one event. Others hold samples and weight. */
	bool has_one_value;
	/* Without --value, that number is the weight wherever samples would give other shares. */
	bool prefers_weight;
	/* Its inlined calls are frames only with --inline. */
	bool inlines_on_request;
	/* It is not written to a terminal. */
	bool is_binary;
	/* Rejects a model before the output is opened. May be NULL. */
	struct op_error *(*check)(const struct pp_model *model);
	struct op_error *(*write)(const struct pp_export *export);
};

/* Ends in a row without a name. */
extern const struct pp_format pp_formats[];

OP_MUST_CHECK struct op_error *pp_export_folded(const struct pp_export *export);
OP_MUST_CHECK struct op_error *pp_export_pprof(const struct pp_export *export);
OP_MUST_CHECK struct op_error *pp_export_callgrind(const struct pp_export *export);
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
