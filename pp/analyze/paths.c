// SPDX-License-Identifier: GPL-2.0-or-later
/* The paths of tree.h. */
#include "pp/analyze/tree.h"

#include <assert.h>

/* The path that a frame of the model became, for the program that it was last met in. */
struct known_frame {
	const struct pp_image *program;
	uint32_t separation;
	uint32_t path;
};

struct builder {
	struct pp_report *report;
	struct pp_paths *paths;
	/* By the ids of stacks and of images. */
	struct known_frame *frames;
	struct pp_symbol **programs;
	OP_VECTOR(const struct pp_stack *) pending;
};

static void builder_deinit(struct builder *builder)
{
	free(builder->frames);
	free(builder->programs);
	op_vector_deinit(&builder->pending);
}

void pp_paths_destroy(struct pp_paths *paths)
{
	if (!paths)
		return;
	op_table_deinit(&paths->all);
	for (size_t side = 0; side < PP_SIDES; side++)
		free(paths->ends[side]);
	free(paths);
}

static struct op_error *extend(struct pp_paths *paths, struct pp_row *row, uint32_t *index)
{
	const void *path = op_table_insert(&paths->all, &(struct pp_path){ *index, row }, NULL);

	if (!path)
		return op_error_no_memory();
	*index = op_table_index(&paths->all, path);
	return NULL;
}

static struct op_error *start_at_program(struct builder *builder, const struct pp_image *program,
					 uint32_t *index)
{
	assert(program);

	struct pp_symbol **symbol = &builder->programs[program->id];
	struct pp_symbol fresh = { .id = OP_NONE,
				   .image = program,
				   .raw_name = "",
				   .name = program->short_name,
				   .unknown = true,
				   .program = true };
	struct pp_row *row;

	if (!*symbol)
		*symbol = op_arena_copy(&builder->report->arena, &fresh, sizeof(fresh));
	OP_TRY(*symbol ? pp_report_row(builder->report, program, *symbol, &row) :
			 op_error_no_memory());
	*index = OP_NONE;
	return extend(builder->paths, row, index);
}

static struct op_error *add_sample(struct builder *builder, const struct pp_sample *sample,
				   uint32_t *index)
{
	const struct pp_stack *frame = sample->stack;

	for (; frame; frame = frame->caller) {
		const struct known_frame *known = &builder->frames[frame->id];

		*index = known->path;
		if (known->program == sample->program && known->separation == sample->separation)
			break;
		OP_TRY(op_vector_push(&builder->pending, frame));
	}
	if (!frame)
		OP_TRY(start_at_program(builder, sample->program, index));
	while (builder->pending.count) {
		frame = builder->pending.items[--builder->pending.count];

		struct pp_symbol *symbol = frame->place->symbol;
		struct pp_row *row;

		OP_TRY(pp_report_row(builder->report, pp_sample_application(sample, symbol->image),
				     symbol, &row));
		OP_TRY(extend(builder->paths, row, index));
		builder->frames[frame->id] =
			(struct known_frame){ sample->program, sample->separation, *index };
	}
	return NULL;
}

struct op_error *pp_paths_create(struct pp_report *report, struct pp_paths **result)
{
	const struct pp_model *model = report->model;
	OP_AUTO(pp_paths_destroy) struct pp_paths *paths = calloc(1, sizeof(*paths));
	OP_SCOPED(builder_deinit)
	struct builder builder = {
		.report = report,
		.paths = paths,
		.frames = calloc(model->stacks.count, sizeof(struct known_frame)),
		.programs = calloc(model->images.count, sizeof(struct pp_symbol *))
	};

	if (!paths || !builder.frames || !builder.programs)
		return op_error_no_memory();
	paths->all = OP_TABLE_INIT_SET(struct pp_path);
	paths->ends[PP_CURRENT] = calloc(model->samples.count, sizeof(uint32_t));
	if (!paths->ends[PP_CURRENT])
		return op_error_no_memory();
	for (size_t i = 0; i < model->samples.count; i++) {
		const struct pp_sample *sample = &model->samples.items[i];

		paths->ends[PP_CURRENT][i] = OP_NONE;
		if (!sample->stack->place->symbol->excluded)
			OP_TRY(add_sample(&builder, sample, &paths->ends[PP_CURRENT][i]));
	}
	*result = op_steal(paths);
	return NULL;
}

struct op_error *pp_paths_merge(struct pp_paths *paths, const struct pp_report *report,
				struct pp_paths *old)
{
	OP_AUTO_FREE struct pp_row **row_of =
		calloc(report->old->index.count, sizeof(struct pp_row *));
	OP_AUTO_FREE uint32_t *path_of = calloc(old->all.count + 1, sizeof(*path_of));

	if (!row_of || !path_of)
		return op_error_no_memory();
	op_vector_for_each(row, &report->rows.all) {
		if ((*row)->gone || (*row)->before)
			row_of[((*row)->gone ? *row : (*row)->before)->id] = *row;
	}
	for (size_t i = 0; i < old->all.count; i++) {
		const struct pp_path *path = pp_path_at(old, i);

		path_of[i] = path->parent == OP_NONE ? OP_NONE : path_of[path->parent];
		OP_TRY(extend(paths, row_of[path->row->id], &path_of[i]));
	}
	paths->ends[PP_OLD] = op_steal(old->ends[PP_CURRENT]);
	for (size_t i = 0; i < report->old->model->samples.count; i++) {
		if (paths->ends[PP_OLD][i] != OP_NONE)
			paths->ends[PP_OLD][i] = path_of[paths->ends[PP_OLD][i]];
	}
	return NULL;
}
