/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Copies a model's sessions, and all that reports on them need, into one tree. */
#ifndef OP_PP_EXPORT_ARCHIVE_H
#define OP_PP_EXPORT_ARCHIVE_H

#include "pp/load/load.h"
#include "pp/load/sources.h"

struct pp_archive {
	/* NULL only lists the files on stdout. */
	const char *directory;
	/* NULL leaves the sources out. */
	struct pp_sources *sources;
	/* At PP_DEPTH_STACKS, so that it has the callers' images. */
	struct pp_model *model;
	/* The two that the model was loaded with. */
	struct pp_spec *spec;
	const struct pp_filter *filter;
};

OP_MUST_CHECK struct op_error *pp_archive_write(const struct pp_archive *archive);

#endif
