/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * The samples that a specification selects, from any number of sessions, in one vocabulary: a
 * sample has a column, an application and a stack of places; a place lies in a symbol, and a
 * symbol in an image. All but stacks exist once, so pointers compare. Each lives as long as the
 * model. Each has a dense `id`, its index in the model's list. Reports aggregate this (report.h),
 * and exports can walk it as it is.
 */
#ifndef OP_PP_MODEL_MODEL_H
#define OP_PP_MODEL_MODEL_H

#include "libop/symbols/demangle.h"
#include "pp/fleet/access.h"
#include "pp/load/session.h"

enum pp_merge {
	PP_MERGE_CPU = 1,
	PP_MERGE_LIB = 2,
	PP_MERGE_TID = 4,
	PP_MERGE_TGID = 8,
	PP_MERGE_UNIT_MASK = 16,
	PP_MERGE_ALL = 31,
};

/* Where to look for images, beyond the session and their recorded paths. */
struct pp_search {
	/* Or NULL. */
	const char *root;
	struct pp_list image_path;
	/* Tells each file that is tried. */
	bool verbose;
};

/* How much of each sample a report needs. Each costs more than the one before. */
enum pp_depth {
	PP_DEPTH_IMAGES,
	PP_DEPTH_SYMBOLS,
	PP_DEPTH_STACKS,
};

struct pp_query {
	/* Or NULL. */
	const char *session_dir;
	/* With a URL, the samples come from there. */
	struct pp_fleet_options fleet;
	struct pp_search search;
	enum pp_depth depth;
	/* Inlined calls become frames, and all places get positions. This reads the images. */
	bool inlined;
	unsigned int merge;
	/* OP_SEPARATE_LIB and OP_SEPARATE_KERNEL, in place of the runs' own. */
	bool overrides_separation;
	uint32_t separation;
	bool exclude_dependent;
	struct pp_list include_symbols;
	struct pp_list exclude_symbols;
	enum op_demangling demangling;
	/* Threads stay in the samples instead of making columns. */
	bool threads_in_samples;
	/* For a format that has samples but no weight: see pp_resample(). */
	bool samples_follow_weight;
	/* The samples' contexts are shown, so a fleet must not sum over them. */
	bool contexts;
	/* No address is shown, so one place stands for all of a function. */
	bool without_addresses;
	/* Keeps samples apart by time, and so gives the model periods and batches. */
	bool timeline;
	/* The periods are shown, so a fleet must not make them of its sessions. */
	bool shows_time;
	/* Costs are compared, so a fleet must say which runs each period holds. */
	bool counts_runs;
	/* Unless 0, takes only so much of each session's end. */
	int64_t last_ns;
	/* For a report that is made each second: opens no image, and leaves losses to the caller.
	 */
	bool glance;
	/* Leaves out the remarks that are no warnings. */
	bool quiet;
	/* Tells what each session held. */
	bool verbose;
};

struct pp_tally {
	uint64_t samples;
	uint64_t weight;
};

static inline void pp_tally_add(struct pp_tally *sum, struct pp_tally part)
{
	sum->samples += part.samples;
	sum->weight += part.weight;
}

/* In percent, by weight. */
static inline double pp_share(struct pp_tally part, struct pp_tally whole)
{
	return whole.weight ? 100.0 * (double)part.weight / (double)whole.weight : 0;
}

struct pp_source_file {
	/* Without "." and "..", and as the compiler wrote it. */
	const char *path;
	const char *spelling;
	const char *compilation_folder;
	/* Or NULL. */
	const unsigned char *md5;
	/* Whose debug information says so. */
	const struct pp_image *image;
};

/* Filled by pp_lines_resolve(), or for `inlined`. `file` is NULL where nothing is known. */
struct pp_position {
	const struct pp_source_file *file;
	uint32_t line;
};

struct pp_image {
	uint32_t id;
	const struct op_stored_image *stored;
	/* The first that has it. */
	const struct pp_session *session;
	/* For people: with the directory, and without. Two builds of one path differ in both. */
	const char *long_name;
	const char *short_name;
	/* Another build of its path was sampled too. */
	bool one_of_several;
	/* Some sample's `program`. */
	bool is_program;
	/* Those that the selected samples touch. */
	OP_VECTOR(struct pp_symbol *) symbols;
};

struct pp_symbol {
	uint32_t id;
	const struct pp_image *image;
	/* As the image has it, and as it is shown. */
	const char *raw_name;
	const char *name;
	/* It stands for all of the image that no function holds, and has no size. */
	bool unknown;
	/* All inlined copies of one function. It has no size, and starts at the first one sampled.
	 */
	bool inlined;
	/* These are no code: the root of cut stacks, and that of a program's tree, which has no id.
	 */
	bool truncated;
	bool program;
	/* By --include-symbols or --exclude-symbols. Only stacks still lead through it. */
	bool excluded;
	uint64_t offset;
	uint64_t size;
	uint64_t address;
	/* Of its first instruction, and with `inlined` of its name in the source. */
	struct pp_position position;
	struct pp_position declaration;
};

/* An inlined function's place has the address of its caller's, whose position is the call. */
struct pp_place {
	uint32_t id;
	uint32_t discriminator;
	struct pp_symbol *symbol;
	uint64_t offset;
	uint64_t address;
	struct pp_position position;
};

/* The outermost frame of a cut stack is the model's `truncated`. */
struct pp_stack {
	/* NULL for the outermost frame. Below PP_DEPTH_STACKS, only inlined frames have one. */
	const struct pp_stack *caller;
	struct pp_place *place;
	/* OP_STACK_FLAT, OP_STACK_COMPLETE or OP_STACK_CUT. */
	uint32_t root;
	/* Higher than its caller's. */
	uint32_t id;
};

struct pp_event {
	uint32_t id;
	const struct op_stored_event *stored;
	/* Its count, or the mean period over the whole of the sessions where it had a rate. */
	uint64_t count;
	/* Several unit masks were merged into it. */
	bool merged_masks;
	struct pp_tally recorded;
};

/* OP_NONE stands for all threads or CPUs. */
struct pp_column {
	const struct pp_event *event;
	uint32_t tgid;
	uint32_t tid;
	uint32_t cpu;
	struct pp_tally total;
	/* The samples that were taken with callers, and those whose stack is complete. */
	uint64_t stacks;
	uint64_t complete_stacks;
};

/* What the columns differ in. */
enum pp_axis {
	PP_AXIS_EVENT = 1,
	PP_AXIS_TGID = 2,
	PP_AXIS_TID = 4,
	PP_AXIS_CPU = 8,
};

/* Part of a session's time line, or all of a session that has none. */
struct pp_period {
	const struct pp_session *session;
	/* Its run may be OP_NONE. */
	struct op_period time;
	uint32_t batch;
};

/* Few and long batches are nearly independent, where single seconds are not. */
#define PP_MOST_BATCHES 12

struct pp_sample {
	uint32_t column;
	uint32_t period;
	/* OP_NONE without `threads_in_samples`. */
	uint32_t tgid;
	uint32_t tid;
	/* Which images are filed under `program`; see pp_sample_application(). */
	uint32_t separation;
	const struct pp_image *program;
	const struct op_context *context;
	const struct pp_stack *stack;
	struct pp_tally tally;
};

struct pp_model {
	const struct pp_query *query;
	struct pp_sessions sessions;
	/* The latest of the first session, which speaks for the machine. Never NULL. */
	const struct op_run *run;
	OP_VECTOR(struct pp_event *) events;
	OP_VECTOR(struct pp_column) columns;
	unsigned int axes;
	OP_VECTOR(struct pp_period) periods;
	/* Those with a selected sample. The others have no periods. 0 without `timeline`. */
	size_t sampled_sessions;
	/* The sessions, or the periods of a single one, in groups. 0 without `timeline`. */
	size_t batches;
	OP_VECTOR(struct pp_image *) images;
	OP_VECTOR(struct pp_symbol *) symbols;
	OP_VECTOR(struct pp_place *) places;
	OP_VECTOR(struct pp_stack *) stacks;
	/* "[truncated]", in an image of that name. NULL unless a stack has it. */
	const struct pp_stack *truncated;
	OP_VECTOR(struct pp_sample) samples;
	/* From OProfile's files, which know calls but no stacks: two frames each, and in no total.
	 */
	OP_VECTOR(struct pp_sample) calls;
	struct op_arena arena;
};

/* Says on stderr what the user must know. An empty selection is an error that tells why. */
OP_MUST_CHECK struct op_error *pp_model_load(const struct pp_query *query, struct pp_spec *spec,
					     struct pp_model **model);
void pp_model_destroy(struct pp_model *model);
OP_DEFINE_AUTO(struct pp_model, pp_model_destroy)

/* What `image`, somewhere in the sample's stack, is filed under: the program, or itself. */
const struct pp_image *pp_sample_application(const struct pp_sample *sample,
					     const struct pp_image *image);

/* A row's tallies are one for each column, and then the same again for each batch. */
static inline size_t pp_batch_index(const struct pp_model *model, size_t batch, size_t column)
{
	return (batch + 1) * model->columns.count + column;
}

/* In bytes. */
static inline size_t pp_tallies_size(const struct pp_model *model)
{
	return pp_batch_index(model, model->batches, 0) * sizeof(struct pp_tally);
}

void pp_tallies_add(const struct pp_model *model, struct pp_tally *tallies,
		    const struct pp_sample *sample);

/* Whether its samples are waits of any length, whose number says little. */
bool pp_event_is_waiting(const struct pp_event *event);

/* Whether each sample stands for its event's fixed count, so that samples give true shares. */
bool pp_model_has_fixed_periods(const struct pp_model *model);

/* What text reports print for a tally: its samples, or the milliseconds of waiting. */
uint64_t pp_column_amount(const struct pp_column *column, struct pp_tally tally);

#endif
