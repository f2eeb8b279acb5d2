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
	/* The samples that ended here. NULL in a tree of callers. */
	struct pp_amount *own;
};

/*
 * Replaces the report's rows by the branches that have at least `percent`, summed over the columns,
 * on either side. `grouping` is PP_BY_CALLEE_TREE or PP_BY_CALLER_TREE.
 */
OP_MUST_CHECK struct op_error *pp_tree_grow(struct pp_report *report, struct pp_paths *paths,
					    enum pp_grouping grouping, double percent,
					    bool *pruned);

/* Puts each row before its branches. Siblings keep the order that they have. */
void pp_tree_arrange(struct pp_report *report);

#endif
