/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Loading turns sessions into a model. A specification (spec.h) says which samples are wanted. A
 * query says all else, in parts that the steps of loading take one by one.
 */
#ifndef OP_PP_LOAD_LOAD_H
#define OP_PP_LOAD_LOAD_H

#include "pp/load/spec.h"
#include "pp/model/model.h"

struct pp_query;

/* A source of sessions other than this machine's folders. The command chooses one. */
struct pp_loader {
	/* Adds sessions that hold at least the samples and the detail that are asked for. */
	struct op_error *(*load)(const struct pp_loader *loader, const struct pp_query *query,
				 struct pp_spec *spec, struct pp_sessions *sessions);
};

/* Which frame of its stack a sample counts for. The frames further in are dropped. */
enum pp_charge {
	/* The program's for a wait in a flat view, and otherwise the sampled one. */
	PP_CHARGE_USUAL,
	PP_CHARGE_SAMPLED,
	PP_CHARGE_PROGRAM,
};

/* What is selected, beyond the specification's terms. */
struct pp_filter {
	/* Unless 0, only so much of each session's end is taken. */
	int64_t last_ns;
	/* `separation` replaces the recorded OP_SEPARATE_LIB and OP_SEPARATE_KERNEL. */
	bool overrides_separation;
	uint32_t separation;
	bool exclude_dependent;
	struct pp_list include_symbols;
	struct pp_list exclude_symbols;
	/* Functions that a stack must pass through, or must not. */
	struct pp_list focus;
	struct pp_list ignore;
	enum pp_charge charge;
	bool hides_kernel;
};

/* How much of each sample is loaded. Each depth costs more than the one before. */
enum pp_depth {
	PP_DEPTH_IMAGES,
	PP_DEPTH_SYMBOLS,
	PP_DEPTH_STACKS,
};

/* What the model keeps of each sample. */
struct pp_detail {
	enum pp_depth depth;
	/* The stacks serve only to add up total costs. */
	bool is_flat_view;
	/* Source lines are shown, so a sample is charged to a line and not only to a function. */
	bool lines;
	/* Inlined calls become frames, and all places get positions. This reads the images. */
	bool inlined;
	/* No address is shown, so one place stands for all of a function. */
	bool without_addresses;
	/* The sessions' profiles stay whole. Otherwise the model may take over their stacks. */
	bool keeps_profiles;
	/* Thread names, cgroups and ids are shown, so a loader must not sum over them. */
	bool contexts;
	/* op_context_task() also gives the ids that were not separated. This reads every slice. */
	bool tasks;
	/* For a format that has samples but no weight: see pp_resample(). */
	bool samples_follow_weight;
	enum op_demangling demangling;
};

enum pp_merge {
	PP_MERGE_CPU = 1,
	PP_MERGE_LIB = 2,
	PP_MERGE_TID = 4,
	PP_MERGE_TGID = 8,
	PP_MERGE_UNIT_MASK = 16,
	PP_MERGE_ALL = 31,
};

/* What makes a column. */
struct pp_layout {
	/* A sum of enum pp_merge. */
	unsigned int merge;
	/* Threads stay in the samples, and make rows instead of columns. */
	bool threads_in_samples;
	/* What makes a group. */
	struct pp_keys keys;
};

/* Whether samples are kept apart by time, and what for. */
struct pp_timeline {
	/* The model gets periods and batches. */
	bool wanted;
	/* The periods are drawn, so a loader must make them of time and not of sessions. */
	bool shown;
	/* The periods end at round times: see pp_periods_grid_ns(). */
	bool on_grid;
	/* Costs per run are compared, so a loader must say which runs each period holds. */
	bool counts_runs;
};

struct pp_verbosity {
	/* Leaves out the notes that are not warnings. */
	bool quiet;
	/* The report's heading tells of losses and of a kernel that was left out. */
	bool has_heading;
	/* Prints what each session held, and every note. */
	bool verbose;
};

struct pp_query {
	/* NULL chooses ./oprofile_data or the system's directory. */
	const char *session_dir;
	/* NULL reads this machine's folders. */
	const struct pp_loader *loader;
	/* The model is loaded anew each second: no image is opened, and no loss is warned of. */
	bool live;
	struct pp_search search;
	struct pp_filter filter;
	struct pp_detail detail;
	struct pp_layout layout;
	struct pp_timeline timeline;
	struct pp_verbosity verbosity;
};

/*
 * OProfile counted pairs of caller and callee apart from its samples, and kept no stacks. Joining
 * such arcs into stacks would invent callers, so they stay out of the model and its totals. Only
 * the call graph and gmon.out show them.
 */
struct pp_arc {
	const struct pp_place *caller;
	const struct pp_place *callee;
	/* The arc's column, program and count. It has no stack. */
	struct pp_sample sample;
};

typedef OP_VECTOR(struct pp_arc) pp_arc_list;

/*
 * Warns on stderr of losses and of what the recorder noted. An empty selection is an error that
 * tells why. The query must outlive the model. At PP_DEPTH_STACKS, `arcs` gets the selected call
 * arcs, unless it is NULL.
 */
OP_MUST_CHECK struct op_error *pp_model_load(const struct pp_query *query, struct pp_spec *spec,
					     pp_arc_list *arcs, struct pp_model **model);

/* Replaces a sample's `group` by the one that it would have if it had fallen on `place`. */
OP_MUST_CHECK struct op_error *pp_groups_find(struct pp_model *model, const struct pp_place *place,
					      uint32_t *group);

/*
 * For a view that keeps whole stacks: a wait belongs to the innermost of its functions with the
 * highest rank. `*ranks` has one for each symbol's id, and the caller frees it.
 */
OP_MUST_CHECK struct op_error *pp_charge_rank_symbols(const struct pp_model *model,
						      unsigned char **ranks);

/* Whether the source lies where systems keep their headers and libraries. */
bool pp_source_is_of_system(const struct pp_source_file *file);

/*
 * For two models whose columns are events, at least one of them in both. Gives each model an empty
 * column for each event that only the other has, and puts the columns of `old` in the order of
 * `current`. Other models stay as they are. No report has been made of either yet.
 */
OP_MUST_CHECK struct op_error *pp_columns_align(struct pp_model *current, struct pp_model *old,
						pp_arc_list *old_arcs);

/* Fails if an empty column means that the cost is unknown, and not 0. `side` is "old" or "new". */
OP_MUST_CHECK struct op_error *pp_columns_require_recorded(const struct pp_model *model,
							   const char *side);

#endif
