/* SPDX-License-Identifier: GPL-2.0-or-later */
/* A report's stacks as one tree of its rows, from each program down to the sampled functions. */
#ifndef OP_PP_ANALYZE_PATHS_H
#define OP_PP_ANALYZE_PATHS_H

#include "pp/analyze/report.h"

struct pp_path {
	/* A lower index, or OP_NONE for a program. */
	uintptr_t parent;
	struct pp_row *row;
};

struct pp_paths {
	/* Of struct pp_path. */
	struct op_table all;
	/*
	 * For each sample of the current and of the old profile, the path that it ends on. OP_NONE
	 * for one in an excluded symbol.
	 */
	uint32_t *ends[PP_SIDES];
};

/*
 * For a PP_BY_SYMBOL report of PP_DEPTH_STACKS, which gets a row for each program and for each
 * function that only called others.
 */
OP_MUST_CHECK struct op_error *pp_paths_create(struct pp_report *report, struct pp_paths **paths);
void pp_paths_destroy(struct pp_paths *paths);
OP_DEFINE_AUTO(struct pp_paths, pp_paths_destroy)

/* After pp_report_compare(): lays the old profile's paths over those of `report`. */
OP_MUST_CHECK struct op_error *pp_paths_merge(struct pp_paths *paths,
					      const struct pp_report *report, struct pp_paths *old);

static inline const struct pp_path *pp_path_at(const struct pp_paths *paths, size_t index)
{
	return op_table_at(&paths->all, index);
}

#endif
