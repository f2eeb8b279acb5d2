/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * All of a model's stacks as one tree, from each program down to the sampled functions. It is a
 * radix tree: most of a large profile's frames belong to one stack alone, and each of those takes
 * only the four bytes of its label.
 */
#ifndef OP_PP_ANALYZE_PATHS_H
#define OP_PP_ANALYZE_PATHS_H

#include "pp/analyze/report.h"

/* The index of the path above the programs, which has no labels. As a link, it means none. */
#define PP_ROOT 0

/* A chain of calls in which no stack ends and none branches off, other than at its last call. */
struct pp_path {
	uint32_t parent;
	/* Set by pp_paths_sort(). */
	uint32_t first_child;
	uint32_t next_sibling;
	/* Its part of `labels`, outermost first. No two siblings start with the same. */
	uint32_t first;
	uint32_t length;
	/* How many labels lie above it. */
	uint32_t depth;
	/* The id of the program whose sample added it or, if there are groups, its group. */
	uint32_t program;
};

/* All zeros before either init, and needs pp_paths_deinit() even after a failure. */
struct pp_paths {
	OP_VECTOR(struct pp_path) all;
	/* Each is an index in `values`, which is a set of the labeller's pointers. */
	OP_VECTOR(uint32_t) labels;
	struct op_table values;
	/* Finds a path by its parent and its first label, until the paths are sorted. */
	struct op_table children;
	/* For each sample of the current and of the old profile: the path that it ends on. */
	uint32_t *ends[PP_SIDES];
};

struct pp_labeller {
	/*
	 * The label of a symbol in the sample's stack. Without a symbol, that of the sample's
	 * program, which may be NULL to leave programs out.
	 */
	struct op_error *(*label)(void *state, const struct pp_sample *sample,
				  struct pp_symbol *symbol, const void **label);
	void *state;
	/* Otherwise a sample in an excluded symbol ends on PP_ROOT. */
	bool takes_excluded;
};

OP_MUST_CHECK struct op_error *pp_paths_init(struct pp_paths *paths, const struct pp_model *model,
					     struct pp_labeller labeller);

/*
 * Labels the paths with the rows of a PP_BY_SYMBOL report of PP_DEPTH_STACKS, which gets a row for
 * each program and for each function that only called others.
 */
OP_MUST_CHECK struct op_error *pp_paths_init_with_rows(struct pp_paths *paths,
						       struct pp_report *report);
void pp_paths_deinit(struct pp_paths *paths);

static inline const void *pp_path_label(const struct pp_paths *paths, const struct pp_path *path,
					size_t index)
{
	return *(const void **)op_table_at(&paths->values,
					   paths->labels.items[path->first + index]);
}

/* After pp_report_compare(): lays the old profile's paths over those of `report`. */
OP_MUST_CHECK struct op_error *pp_paths_merge(struct pp_paths *paths,
					      const struct pp_report *report, struct pp_paths *old);

/*
 * Links each path's children, in order. `compare` gets pointers to two labels, or is NULL for any
 * order. Nothing can be added afterwards.
 */
OP_MUST_CHECK struct op_error *pp_paths_sort(struct pp_paths *paths,
					     int (*compare)(const void *, const void *));

/* The next of the sorted paths in depth-first order. A walk starts and ends at PP_ROOT. */
uint32_t pp_paths_next(const struct pp_paths *paths, uint32_t index);

#endif
