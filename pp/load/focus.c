// SPDX-License-Identifier: GPL-2.0-or-later
/* --focus and --ignore: keeps or drops the samples whose stacks pass through a function. */
#include "cli/message.h"
#include "pp/load/steps.h"

/* In percent. Fewer cut stacks cannot change a conclusion. */
#define NOTABLE_CUT 1.0

enum mark {
	FOCUSED = 1,
	IGNORED = 2,
};

/* What became of one event's samples. */
struct outcome {
	struct pp_amount all;
	struct pp_amount kept;
	/* Their missing callers might have decided otherwise. */
	struct pp_amount undecided;
};

/* Gives each frame the marks of its function and of all its callers. */
static struct op_error *mark_frames(struct pp_model *model, const struct pp_query *query,
				    unsigned char *marks)
{
	OP_AUTO_FREE bool *focused = NULL;
	OP_AUTO_FREE bool *ignored = NULL;

	OP_TRY(pp_functions_find(model, query, &query->filter.focus, true, &focused));
	OP_TRY(pp_functions_find(model, query, &query->filter.ignore, true, &ignored));
	op_vector_for_each(symbol, &model->symbols)
		(*symbol)->focused = focused[(*symbol)->id];
	for (uint32_t frame = 0; frame < model->frames.count; frame++) {
		if (model->frames.items[frame].frame == OP_NONE)
			continue;

		uint32_t id = pp_frame_place(model, frame)->symbol->id;

		marks[frame] = marks[pp_frame_caller(model, frame)] | (focused[id] ? FOCUSED : 0) |
			       (ignored[id] ? IGNORED : 0);
	}
	return NULL;
}

static void tell(const struct pp_event *event, const struct outcome *outcome, const char *options)
{
	double undecided = pp_share(outcome->undecided, outcome->all);
	OP_AUTO_BUFFER struct op_buffer doubt = { 0 };

	if (undecided >= NOTABLE_CUT)
		op_buffer_printf(&doubt, "; %.1f%% has cut stacks, whose outer callers are unknown",
				 undecided);
	cli_note("%s %.1f%% of %s%s", options, pp_share(outcome->kept, outcome->all),
		 event->stored->name, op_buffer_text(&doubt));
}

struct op_error *pp_focus_apply(struct pp_model *model, const struct pp_query *query)
{
	bool focuses = query->filter.focus.words.count, ignores = query->filter.ignore.words.count;
	const char *options = !ignores ? "--focus keeps" :
			      focuses  ? "--focus and --ignore keep" :
					 "--ignore keeps";
	unsigned char wanted = focuses ? FOCUSED : 0;
	OP_AUTO_FREE unsigned char *marks = calloc(model->frames.count, 1);
	OP_AUTO_FREE struct outcome *outcomes = calloc(model->events.count, sizeof(*outcomes));

	OP_TRY(marks && outcomes ? mark_frames(model, query, marks) : op_error_no_memory());
	op_vector_for_each(sample, &model->samples) {
		struct outcome *outcome = &outcomes[sample->column];
		unsigned char mark = marks[sample->frame];

		pp_amount_add(&outcome->all, sample->amount);
		if (mark == wanted)
			pp_amount_add(&outcome->kept, sample->amount);
		if (sample->root == OP_STACK_CUT && (!mark || (mark == FOCUSED && ignores)))
			pp_amount_add(&outcome->undecided, sample->amount);
	}
	op_vector_keep_if(sample, &model->samples, marks[sample->frame] == wanted);
	if (!model->samples.count)
		return op_error_create(OP_ERROR_NOT_FOUND, "%s no sample", options);
	op_vector_for_each(event, &model->events) {
		if (outcomes[(*event)->id].all.samples && !query->verbosity.quiet)
			tell(*event, &outcomes[(*event)->id], options);
	}
	return NULL;
}
