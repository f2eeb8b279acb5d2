/* SPDX-License-Identifier: GPL-2.0-or-later */
/* A report is a model's samples summed into rows, which is what the views print. */
#ifndef OP_PP_ANALYZE_REPORT_H
#define OP_PP_ANALYZE_REPORT_H

#include "pp/load/details.h"
#include "pp/load/load.h"

enum pp_grouping {
	/* Applications, whose parts are images. */
	PP_BY_IMAGE,
	PP_BY_SYMBOL,
	/* Symbols, whose parts are places. */
	PP_BY_ADDRESS,
	/* Symbols, with callers and callees. Needs PP_DEPTH_STACKS. */
	PP_BY_CALL,
	/* The model's groups. With any other grouping but images, each group has rows of its own.
	 */
	PP_BY_GROUP,
	/* Only pp_tree_grow() makes these. */
	PP_BY_CALLEE_TREE,
	PP_BY_CALLER_TREE,
};

enum pp_role {
	PP_PARTS,
	PP_CALLERS,
	PP_CALLEES,
	PP_ROLES,
};

struct pp_rows {
	OP_VECTOR(struct pp_row *) all;
	/* For each column, the sum that shares are of. Hidden rows stay in it. */
	struct pp_amount *totals;
	/* While calls are counted: how many frames of the present stack add to the totals. */
	uint32_t open_frames;
};

struct pp_row {
	/* Dense among the rows of the report that made it. */
	uint32_t id;
	const struct pp_image *application;
	/* Each of these is NULL in a row that sums over it, as an application's row does. */
	const struct pp_image *image;
	struct pp_symbol *symbol;
	struct pp_place *place;
	/* NULL if the model has no groups. */
	const struct pp_group *group;
	/* OP_NONE, unless threads make rows instead of columns. */
	uint32_t tgid;
	uint32_t tid;
	/* The row stands among a function's callees for that function's own samples. */
	bool self;
	/* Like all arrays of amounts: one for each column, then as many for each batch. */
	struct pp_amount *amounts;
	/* Where `amounts` includes callees: the samples that ended here. Otherwise NULL. */
	struct pp_amount *own;
	/* The totals that the row's shares are of. */
	const struct pp_amount *whole;
	struct pp_rows below[PP_ROLES];
	/* In a differential: the matching old row, or that only the old side has the row. */
	struct pp_row *before;
	bool gone;
	/* In a differential, top rows of one name share this id, which counts from 1. */
	uint32_t name_id;
	/* The other side's `whole`, or NULL if that side lacks the row's list. */
	const struct pp_amount *other_whole;
	/* The row's position in a call tree, or NULL. */
	struct pp_branch *branch;
};

enum pp_sort_key {
	PP_SORT_SAMPLE,
	PP_SORT_IMAGE,
	PP_SORT_APPLICATION,
	PP_SORT_SYMBOL,
	PP_SORT_DEBUG,
	PP_SORT_ADDRESS,
	PP_SORT_SELF,
	PP_SORT_KEYS,
};

struct pp_order {
	/* The keys of --sort. All other keys break ties. */
	enum pp_sort_key keys[PP_SORT_KEYS];
	size_t count;
	bool reverse;
	/* Sorts by each column in turn, before any key. */
	bool all_columns;
	bool long_names;
};

bool pp_order_has(const struct pp_order *order, enum pp_sort_key key);

struct pp_report {
	struct pp_model *model;
	enum pp_grouping grouping;
	bool global;
	/* Its rows have total costs: see pp_totals_count(). */
	bool has_totals;
	size_t columns;
	struct pp_rows rows;
	/* In a differential, the old profile's report, which must outlive this one. */
	const struct pp_report *old;
	/* Set by pp_report_count_comparisons(). */
	size_t comparisons;
	bool lost_heavily;
	/* In a differential, the highest `name_id`. */
	uint32_t names;
	/* Set by pp_costs_measure(), and else NULL. */
	struct pp_costs *costs;
	/* Set by pp_diff_measure(), and else NULL. */
	const struct pp_costs *diff;
	struct op_table index;
	struct op_arena arena;
};

/* With `global`, nested rows too are shares of the grand total. */
OP_MUST_CHECK struct op_error *pp_report_create(struct pp_model *model, enum pp_grouping grouping,
						bool global, struct pp_report **report);
/* The same without rows, for pp_totals_count(). */
OP_MUST_CHECK struct op_error *pp_report_create_empty(struct pp_model *model,
						      enum pp_grouping grouping, bool global,
						      struct pp_report **report);
void pp_report_destroy(struct pp_report *report);
OP_DEFINE_AUTO(struct pp_report, pp_report_destroy)

enum {
	PP_CURRENT,
	PP_OLD,
	PP_SIDES,
};

static inline size_t pp_report_sides(const struct pp_report *report)
{
	return report->old ? PP_SIDES : 1;
}

static inline const struct pp_report *pp_report_side(const struct pp_report *report, size_t side)
{
	return side == PP_OLD ? report->old : report;
}

/* Zeros for a row's amounts, which live as long as the report. NULL means no memory. */
struct pp_amount *pp_report_new_amounts(struct pp_report *report);

/* Finds the symbol's row for the application and thread of `sample`, or adds it without samples. */
OP_MUST_CHECK struct op_error *pp_report_row(struct pp_report *report, struct pp_rows *list,
					     const struct pp_sample *sample,
					     struct pp_symbol *symbol, bool self,
					     struct pp_row **row);

/* For PP_BY_ADDRESS: finds the place's row among the parts of `row`, or adds it without samples. */
OP_MUST_CHECK struct op_error *pp_report_part(struct pp_report *report, struct pp_row *row,
					      struct pp_place *place, struct pp_row **part);

/*
 * Fills an empty report of symbols, addresses or groups, whose model has stacks. A sample counts
 * once for each row that its stack passes through. With `by_line` it counts for only one address
 * of a source line, so that a line's addresses add up. Excluded symbols get rows too.
 */
OP_MUST_CHECK struct op_error *pp_totals_count(struct pp_report *report, bool by_line);
void pp_totals_hide_excluded(struct pp_report *report);

/*
 * For PP_BY_CALL, from pp_report_create(). Gives each function on a stack a row, and fills in its
 * callers and its callees, with its own samples among the callees. However often a recursive stack
 * passes a function, the sample counts once for each row and once for each list's total.
 */
OP_MUST_CHECK struct op_error *pp_calls_count(struct pp_report *report);

/* For PP_BY_CALL: adds OProfile's call arcs to the lists of callers and callees. */
OP_MUST_CHECK struct op_error *pp_calls_add_arcs(struct pp_report *report, const pp_arc_list *arcs);

static inline double pp_row_share(const struct pp_row *row, size_t column)
{
	return pp_share(row->amounts[column], row->whole[column]);
}

/* Pairs each row with its match in `old`, and takes over the rows that only `old` has. */
OP_MUST_CHECK struct op_error *pp_report_compare(struct pp_report *report, struct pp_report *old);

/* The relative change of a paired row's share, in percent. False when it had none before. */
bool pp_row_change(const struct pp_row *row, size_t column, double *change);

/* Hides the rows whose share of the first column is below `percent`. */
void pp_report_apply_threshold(struct pp_report *report, double percent);

void pp_report_sort(struct pp_report *report, const struct pp_order *order);

/* Fills in `position` for the symbols and places of the rows, and of the rows below those. */
OP_MUST_CHECK struct op_error *pp_lines_resolve(struct pp_report *report);

/* As pp_code_load_symbols(), for the rows' symbols. */
OP_MUST_CHECK struct op_error *pp_code_load(struct pp_report *report,
					    const struct pp_code_request *request,
					    const struct pp_code **code);

#endif
