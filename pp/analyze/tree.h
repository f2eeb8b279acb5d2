/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Call trees. The paths are all of a report's stacks as one tree of its rows, from each program
 * down to the sampled functions. --tree turns the larger paths into the report's rows, which are
 * then called branches. Those stand in one list, so the views of symbols can print a tree, and no
 * recursion is needed however deep a stack is.
 */
#ifndef OP_PP_ANALYZE_TREE_H
#define OP_PP_ANALYZE_TREE_H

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

struct pp_branch {
	/* Each may be NULL. The last two are set by pp_tree_arrange(). */
	struct pp_row *parent;
	struct pp_row *first_child;
	struct pp_row *next_sibling;
	uint32_t depth;
	/* The samples that ended here. NULL in a tree of callers. */
	struct pp_amount *own;
};

/*
 * Replaces the report's rows by the branches that have at least `percent`, summed over the columns,
 * on either side. `grouping` is PP_BY_CALLEE_TREE or PP_BY_CALLER_TREE.
 */
OP_MUST_CHECK struct op_error *pp_tree_grow(struct pp_report *report, const struct pp_paths *paths,
					    enum pp_grouping grouping, double percent,
					    bool *pruned);

/* Puts each row before its branches. Siblings keep the order that they have. */
void pp_tree_arrange(struct pp_report *report);

#endif
