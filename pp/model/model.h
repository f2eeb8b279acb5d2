/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * The model holds the samples that a specification selects, from any number of sessions, in one
 * vocabulary. A sample has a column, a program and a stack. Each frame of a stack is at a place
 * (one address), a place lies in a symbol, and a symbol lies in an image.
 *
 * Images, symbols and places exist once each, so their pointers can be compared. They live as long
 * as the model, and have a dense `id`, which is the index in the model's list. Frames can be many
 * millions, so they have only such a number, and equal ones may exist twice. pp/load fills a model,
 * pp/analyze sums it into rows, and exports walk it.
 */
#ifndef OP_PP_MODEL_MODEL_H
#define OP_PP_MODEL_MODEL_H

#include "libop/base/string_pool.h"
#include "libop/base/table.h"
#include "libop/store/profile.h"
#include "libop/symbols/demangle.h"
#include "pp/model/group.h"

#define PP_UNKNOWN_SYMBOL "(unknown)"

/* The noise of a share is estimated from batches. Few and long ones are nearly independent. */
#define PP_MOST_BATCHES 12
/* A session's batches are made of about so many steps of time, each of one or more periods. */
#define PP_MOST_STEPS 240

/* A sample's `separation` under --merge=lib: every image is its own application. */
#define PP_NO_SEPARATION UINT32_MAX

struct pp_session {
	/* DIRECTORY/samples/NAME, with links resolved. A remote session has its URL here. */
	char *folder;
	char *directory;
	/* The perf.data file that the folder is a cached conversion of, or NULL. Not owned. */
	const char *recording;
	/* The root of the archive that holds the session, or NULL. */
	const char *archive;
	/* The session was read from OProfile's sample files, which hold no names. */
	bool legacy;
	/* A server summed the profile from many sessions, and cut their runs to the time: term. */
	bool remote;
	/* Each period of a remote profile is a group of sessions, and not a stretch of time. */
	bool periods_are_sessions;
	/* A debug file can tell apart addresses that the profile's sums by function have joined. */
	bool needs_addresses;
	struct op_profile *profile;
	/* With a time: term, the parts of a local session's runs that it takes. */
	OP_VECTOR(struct op_period) selected;
	/* With or without that term, the parts of its runs that the model is of. */
	OP_VECTOR(struct op_period) covered;
};

/* All zeros is an empty list. */
struct pp_sessions {
	OP_VECTOR(struct pp_session) all;
	/* If set before loading, only the folders are found, and each profile stays NULL. */
	bool folders_only;
	/* Set before loading. */
	enum op_detail detail;
	/* They are loaded a second time, so the notes on them have been printed. */
	bool is_repeated;
	/* They have waits to charge, which takes their stacks. Loading stops when it finds that. */
	bool charges_waits;
};

void pp_session_deinit(struct pp_session *session);

/* What messages call the session. */
const char *pp_session_label(const struct pp_session *session);

/* Whether perf made the recording, so that a remedy has to name perf's options. */
bool pp_session_is_perfs(const struct pp_session *session);
void pp_sessions_deinit(struct pp_sessions *sessions);

/* Where to look for images, beyond the session's cache and their recorded paths. */
struct pp_search {
	/* A sysroot, or NULL. */
	const char *root;
	struct pp_list image_path;
	/* The sampled kernel, and a copy of its /proc/kallsyms. Either may be NULL. */
	const char *vmlinux, *kallsyms;
	/* Prints each file that is tried. */
	bool verbose;
};

/* A number of samples, and the events or nanoseconds that those samples stand for. */
struct pp_amount {
	uint64_t samples;
	uint64_t weight;
};

static inline void pp_amount_add(struct pp_amount *sum, struct pp_amount part)
{
	sum->samples += part.samples;
	sum->weight += part.weight;
}

/* The part's share of the whole, by weight and in percent. */
static inline double pp_share(struct pp_amount part, struct pp_amount whole)
{
	return whole.weight ? 100.0 * (double)part.weight / (double)whole.weight : 0;
}

struct pp_source_file {
	/* `path` is normalized, and `spelling` is the same path as the compiler wrote it. */
	const char *path;
	const char *spelling;
	const char *compilation_folder;
	/* The checksum that the compiler recorded, or NULL. */
	const unsigned char *md5;
	/* The image whose debug information names the file. */
	const struct pp_image *image;
};

/* A source line. `file` is NULL until lines are resolved, and where the image has none. */
struct pp_position {
	const struct pp_source_file *file;
	uint32_t line;
};

struct pp_image {
	uint32_t id;
	const struct op_stored_image *stored;
	/* The first session that has the image. */
	const struct pp_session *session;
	/* As shown, with and without the directory. Two builds of one path differ in both names. */
	const char *long_name;
	const char *short_name;
	/* Another build of the same path was sampled too. */
	bool one_of_several;
	/* The image is the `program` of some sample. */
	bool is_program;
	/* In percent, summed over the events: what fell in the image, or ran as that program. */
	double share;
	/* The symbols that the selected samples touch. */
	OP_VECTOR(struct pp_symbol *) symbols;
};

struct pp_symbol {
	uint32_t id;
	const struct pp_image *image;
	/* `raw_name` is as the image has it, and `name` is demangled for showing. */
	const char *raw_name;
	const char *name;
	/* The symbol stands for all of the image that no function holds, and has no size. */
	bool unknown;
	/* It stands for all inlined copies of a function, and starts at the first one sampled. */
	bool inlined;
	/* The placeholder for the missing callers of a cut stack. */
	bool truncated;
	/* The placeholder for a program at the root of a call tree, or a group. It has no id. */
	bool program;
	/* --include-symbols or --exclude-symbols hides it, but stacks still lead through it. */
	bool excluded;
	/* --focus names it. */
	bool focused;
	uint64_t offset;
	uint64_t size;
	uint64_t address;
	/* The line of the first instruction. */
	struct pp_position position;
	/* The line of the function's name. Known only where inlined calls are frames. */
	struct pp_position declaration;
};

/*
 * A sampled address or a call site. An inlined call gives two places at one address: the callee's,
 * and the caller's, whose position is the line of the call.
 */
struct pp_place {
	uint32_t id;
	uint32_t discriminator;
	struct pp_symbol *symbol;
	uint64_t offset;
	uint64_t address;
	struct pp_position position;
};

/*
 * A frame stands for itself and all outer frames. The number 0 is no frame. A cut stack ends in
 * this one, which is "[truncated]" in an image of that name.
 */
#define PP_TRUNCATED_FRAME OP_STACK_CUT

struct pp_event {
	uint32_t id;
	const struct op_stored_event *stored;
	/* The fixed period or, for an event sampled at a rate, the mean period of all sessions. */
	uint64_t count;
	/* Several unit masks were merged into this event. */
	bool merged_masks;
	/* All of the event's samples in the sessions, selected or not. */
	struct pp_amount recorded;
};

/* An id of OP_NONE means that the column sums over all processes, threads or CPUs. */
struct pp_column {
	const struct pp_event *event;
	uint32_t tgid;
	uint32_t tid;
	uint32_t cpu;
	struct pp_amount total;
	/* How many samples were taken with callers, and how many of those stacks are complete. */
	uint64_t stacks;
	uint64_t complete_stacks;
	/* It has no samples, and stands opposite a column of a differential's other side. */
	bool is_filler;
};

/* What the columns differ in. */
enum pp_axis {
	PP_AXIS_EVENT = 1,
	PP_AXIS_TGID = 2,
	PP_AXIS_TID = 4,
	PP_AXIS_CPU = 8,
};

/* Part of a session's time line, or the whole session if no time line was loaded. */
struct pp_period {
	const struct pp_session *session;
	/* `time.run` is OP_NONE for a period that spans runs. */
	struct op_period time;
	uint32_t batch;
};

/* The specification has selected a sample of the event in the period. */
struct pp_sampled_period {
	const struct pp_event *event;
	uint32_t period;
};

struct pp_group {
	/* One for each of the model's keys, in their order. */
	struct pp_key_value values[PP_KEYS];
	/* Stands for the group in a row of its own. Its name has all the values. */
	struct pp_symbol symbol;
	/* That name with whole paths. */
	const char *long_label;
};

/* The sum of the recorded samples that agree in all other members. */
struct pp_sample {
	uint32_t column;
	uint32_t period;
	/* OP_NONE, unless threads make rows instead of columns. */
	uint32_t tgid;
	uint32_t tid;
	/* Says which images are filed under `program`; see pp_sample_application(). */
	uint32_t separation;
	/* OP_STACK_FLAT, OP_STACK_COMPLETE or OP_STACK_CUT. */
	uint32_t root;
	/* The innermost frame, whose place is `place`. In a flat model, only inlined ones have
	 * callers. */
	uint32_t frame;
	/* Counts the model's groups from 1, or is 0 if it has none. */
	uint32_t group;
	struct pp_place *place;
	const struct pp_image *program;
	const struct op_context *context;
	struct pp_amount amount;
};

struct pp_model {
	/* How images are found and their symbols named, when lines or code are read later. */
	const struct pp_search *search;
	enum op_demangling demangling;
	/* Leaves out the notes on stderr that are not warnings. */
	bool quiet;
	/* It is of the last seconds, for --live. */
	bool live;

	struct pp_sessions sessions;
	/* The first session's latest run, which describes the machine. Never NULL. */
	const struct op_run *run;
	OP_VECTOR(struct pp_event *) events;
	OP_VECTOR(struct pp_column) columns;
	unsigned int axes;

	OP_VECTOR(struct pp_period) periods;
	/* As before --focus, --ignore, -i and -e drop samples. Empty without a time line. */
	OP_VECTOR(struct pp_sampled_period) sampled_periods;
	/* How many sessions have a selected sample, and so have periods. 0 without a time line. */
	size_t sampled_sessions;
	/* A batch groups sessions, or one session's periods. 0 without a time line. */
	size_t batches;
	/* The batches are too few, or of too short a time, to show how the shares vary. */
	bool is_short;

	OP_VECTOR(struct pp_image *) images;
	OP_VECTOR(struct pp_symbol *) symbols;
	OP_VECTOR(struct pp_place *) places;
	/*
	 * A `parent` is the caller, which has a lower number, and a `frame` is the id of a place.
	 * That is OP_NONE where no sample has the frame.
	 */
	OP_VECTOR(struct op_stack) frames;
	OP_VECTOR(struct pp_sample) samples;

	/* Empty without --by. The table and the pool find what the groups have already. */
	struct pp_keys keys;
	OP_VECTOR(struct pp_group *) groups;
	struct op_table group_index;
	struct op_string_pool group_texts;

	struct op_arena arena;
};

void pp_model_destroy(struct pp_model *model);
OP_DEFINE_AUTO(struct pp_model, pp_model_destroy)

bool pp_event_has_column(const struct pp_model *model, const struct pp_event *event);

/* Each adds a copy to the model, and gives it an id. A symbol also gets its image and `name`. */
OP_MUST_CHECK struct op_error *pp_model_add_symbol(struct pp_model *model, struct pp_image *image,
						   struct pp_symbol symbol,
						   struct pp_symbol **result);
OP_MUST_CHECK struct op_error *pp_model_add_place(struct pp_model *model, struct pp_place place,
						  struct pp_place **result);

static inline struct pp_place *pp_frame_place(const struct pp_model *model, uint32_t frame)
{
	return model->places.items[model->frames.items[frame].frame];
}

/* 0 for the outermost frame. */
static inline uint32_t pp_frame_caller(const struct pp_model *model, uint32_t frame)
{
	return model->frames.items[frame].parent;
}

static inline struct pp_group *pp_sample_group(const struct pp_model *model,
					       const struct pp_sample *sample)
{
	return sample->group ? model->groups.items[sample->group - 1] : NULL;
}

/* The frame of the real function that `frame` was inlined into, or else `frame`. */
uint32_t pp_frame_real(const struct pp_model *model, uint32_t frame);

/* Whether this separation files an image of this kind under the program that ran it. */
bool pp_is_filed_under_program(enum op_image_kind kind, uint32_t separation);

/* The application of an image in the sample's stack: the sample's program, or the image itself. */
const struct pp_image *pp_sample_application(const struct pp_sample *sample,
					     const struct pp_image *image);

/* A row's amounts are one for each column, and then as many again for each batch. */
static inline size_t pp_batch_index(const struct pp_model *model, size_t batch, size_t column)
{
	return (batch + 1) * model->columns.count + column;
}

/* The size of a row's amounts, in bytes. */
static inline size_t pp_amounts_size(const struct pp_model *model)
{
	return pp_batch_index(model, model->batches, 0) * sizeof(struct pp_amount);
}

/* Adds the sample to its column, and to that column of its batch. */
void pp_amounts_add(const struct pp_model *model, struct pp_amount *amounts,
		    const struct pp_sample *sample);

/* Whether the image is the placeholder that idle CPUs run. */
bool pp_is_idle_program(const struct op_stored_image *image);

/* Whether the event's samples are off-CPU waits of any length, whose number says little. */
bool pp_event_is_waiting(const struct pp_event *event);

/* Whether the event is a function's calls, weighed by an argument whose sum reports show. */
bool pp_event_sums_argument(const struct pp_event *event);

/* Whether any sample was taken with its callers. */
bool pp_model_has_callers(const struct pp_model *model);
/* The commands that would have recorded callers. */
const char *pp_model_callers_remedy(const struct pp_model *model);

/* Whether each sample stands for its event's fixed count, so that samples give true shares. */
bool pp_model_has_fixed_periods(const struct pp_model *model);

/* The number that text reports print: samples, milliseconds of waiting, or an argument's sum. */
uint64_t pp_column_value(const struct pp_column *column, struct pp_amount amount);

#endif
