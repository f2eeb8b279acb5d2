/* SPDX-License-Identifier: GPL-2.0-or-later */
/* gprof's gmon.out. */
#ifndef OP_PP_EXPORT_GMON_H
#define OP_PP_EXPORT_GMON_H

#include "pp/load/load.h"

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

#endif
