/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * --tree turns the larger paths into a report's rows, which are then called branches. Those stand
 * in one list, so the views of symbols can print a tree, and no recursion is needed however deep a
 * stack is.
 */
#ifndef OP_PP_ANALYZE_TREE_H
#define OP_PP_ANALYZE_TREE_H

#include "pp/analyze/paths.h"

struct pp_branch {
	/* Each may be NULL. The last two are set by pp_tree_arrange(). */
	struct pp_row *parent;
	struct pp_row *first_child;
	struct pp_row *next_sibling;
	uint32_t depth;
	/* How many calls it is from the root's function or, with --focus, from the focused one. */
	uint32_t level;
	/* Its own branches are a level further. */
	bool counts_levels;
};

struct pp_tree_shape {
	/* PP_BY_CALLEE_TREE or PP_BY_CALLER_TREE. */
	enum pp_grouping grouping;
	/* A branch needs this share, summed over the columns, on either side. */
	double percent;
	/* No branch has a higher `level`. */
	uint32_t depth;
	bool is_focused;
};

/* Replaces the report's rows by branches. `pruned` tells whether any had too small a share. */
OP_MUST_CHECK struct op_error *pp_tree_grow(struct pp_report *report, struct pp_paths *paths,
					    struct pp_tree_shape shape, bool *pruned);

/* Puts each row before its branches. Siblings keep the order that they have. */
void pp_tree_arrange(struct pp_report *report);

#endif
