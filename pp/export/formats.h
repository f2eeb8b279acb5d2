/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * What is written for other tools: opexport's formats, gprof's gmon.out and archives. A new format
 * is a file with its writer, and a row in pp_formats. opexport's help, checks and completions
 * follow from the row.
 */
#ifndef OP_PP_EXPORT_FORMATS_H
#define OP_PP_EXPORT_FORMATS_H

#include "pp/load/load.h"
#include "pp/load/sources.h"

struct pp_export {
	/* Its columns are its events. */
	const struct pp_model *model;
	/* For a format with one value: that value is the weight, not the number of samples. */
	bool by_weight;
	/* --inline was given. A format that has no inlined frames makes functions of them. */
	bool inlined;
};

static inline uint64_t pp_export_value(const struct pp_export *export,
				       const struct pp_sample *sample)
{
	return export->by_weight ? sample->amount.weight : sample->amount.samples;
}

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

/* The file that a function is listed under, or NULL. `place` is any of its places. */
const struct pp_source_file *pp_export_file(const struct pp_place *place);

struct pp_gmon {
	/* With one column, and at PP_DEPTH_STACKS. */
	const struct pp_model *model;
	const pp_arc_list *arcs;
	const struct pp_image *image;
	/* The image's own, which gprof reads the file with. */
	uint32_t word_size;
	bool big_endian;
	/* Functions with a smaller share of the image's samples are left out. */
	double threshold;
};

OP_MUST_CHECK struct op_error *pp_gmon_encode(const struct pp_gmon *gmon, struct op_buffer *bytes);

/* Copies a model's sessions, and all that reports on them need, into one tree. */
struct pp_archive {
	/* NULL only lists the files on stdout. */
	const char *directory;
	bool copies_sources;
	struct pp_sources *sources;
	/* At PP_DEPTH_STACKS, so that it has the callers' images. */
	struct pp_model *model;
	/* The two that the model was loaded with. */
	struct pp_spec *spec;
	const struct pp_filter *filter;
};

OP_MUST_CHECK struct op_error *pp_archive_write(const struct pp_archive *archive);

#endif
