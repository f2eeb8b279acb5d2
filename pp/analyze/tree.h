/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Call trees. The paths are all of a model's stacks as one tree, from each program down to the
 * sampled functions. --tree turns the larger paths into a report's rows, which are then called
 * branches. Those stand in one list, so the views of symbols can print a tree, and no recursion is
 * needed however deep a stack is.
 */
#ifndef OP_PP_ANALYZE_TREE_H
#define OP_PP_ANALYZE_TREE_H

#include "pp/analyze/report.h"

/* The index of the path above the programs, which has no label. As a link, it means none. */
#define PP_ROOT 0

struct pp_path {
	/* A lower index. */
	uint32_t parent;
	uint32_t first_child;
	uint32_t next_sibling;
	uint32_t depth;
	/* No two siblings have the same. */
	const void *label;
};

/* All zeros before either init, and needs pp_paths_deinit() even after a failure. */
struct pp_paths {
	OP_VECTOR(struct pp_path) all;
	/* Most paths have one child, so only the later children need an entry in a hash table. */
	struct op_table later_children;
	/*
	 * For each sample of the current and of the old profile, the path that it ends on. PP_ROOT
	 * for a sample in an excluded symbol.
	 */
	uint32_t *ends[PP_SIDES];
};

/* The label of a symbol in the sample's stack, or without a symbol, of the sample's program. */
typedef struct op_error *pp_labeller(void *state, const struct pp_sample *sample,
				     struct pp_symbol *symbol, const void **label);

OP_MUST_CHECK struct op_error *pp_paths_init(struct pp_paths *paths, const struct pp_model *model,
					     pp_labeller *label, void *state);

/*
 * Labels the paths with the rows of a PP_BY_SYMBOL report of PP_DEPTH_STACKS, which gets a row for
 * each program and for each function that only called others.
 */
OP_MUST_CHECK struct op_error *pp_paths_init_with_rows(struct pp_paths *paths,
						       struct pp_report *report);
void pp_paths_deinit(struct pp_paths *paths);

/* After pp_report_compare(): lays the old profile's paths over those of `report`. */
OP_MUST_CHECK struct op_error *pp_paths_merge(struct pp_paths *paths,
					      const struct pp_report *report, struct pp_paths *old);

/* Orders each path's children. `compare` gets pointers to two labels. No merge may follow. */
OP_MUST_CHECK struct op_error *pp_paths_sort(struct pp_paths *paths,
					     int (*compare)(const void *, const void *));

/* The next path in depth-first order. A walk starts and ends at PP_ROOT. */
uint32_t pp_paths_next(const struct pp_paths *paths, uint32_t index);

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
