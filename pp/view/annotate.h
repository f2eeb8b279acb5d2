/* SPDX-License-Identifier: GPL-2.0-or-later */
/* opannotate's two listings, and the margin and comments that they share. */
#ifndef OP_PP_VIEW_ANNOTATE_H
#define OP_PP_VIEW_ANNOTATE_H

#include "pp/load/sources.h"
#include "pp/view/views.h"

/* Every listing holds this text, by which --output-dir recognizes files that it may replace. */
#define PP_COMMAND_LINE_LABEL "/* \n * Command line: "

struct pp_annotation {
	const char *command_line;
	const struct pp_output *output;
	double threshold;
	/* PP_BY_ADDRESS, hottest first. */
	struct pp_report *report;
	struct pp_sources *sources;
	bool source;
	bool assembly;
	/* Each may be NULL. */
	const char *output_dir;
	const char *const *objdump_words;
	/* Only so many lines around those with samples are shown, or all for SIZE_MAX. */
	size_t context;
	struct pp_line line;
};

OP_MUST_CHECK struct op_error *pp_annotate_source(struct pp_annotation *annotation);
OP_MUST_CHECK struct op_error *pp_annotate_assembly(struct pp_annotation *annotation);

/* These add to the line. `amounts` has one for each column; NULL or zeros make a blank margin. */
void pp_annotation_counts(struct pp_annotation *annotation, const struct pp_amount *amounts);
void pp_annotation_margin(struct pp_annotation *annotation, const struct pp_amount *amounts);
void pp_annotation_total(struct pp_annotation *annotation, const char *function,
			 const struct pp_amount *amounts);

/* A whole line of the program's own text behind a blank margin. */
OP_PRINTF(2, 3)
void pp_annotation_remark(struct pp_annotation *annotation, const char *format, ...);

/* Adds the comment that tells the command line and the events. */
void pp_annotation_heading(struct pp_annotation *annotation);

/* Spreads each true in `shown` over --context items on both sides. */
void pp_annotation_widen(const struct pp_annotation *annotation, bool *shown, size_t count);

#endif
