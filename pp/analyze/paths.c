// SPDX-License-Identifier: GPL-2.0-or-later
#include "pp/analyze/paths.h"

struct child {
	uint32_t parent;
	uint32_t label;
	uint32_t index;
};

/* A symbol's label, for the program that it was last met in. */
struct known_symbol {
	const struct pp_image *program;
	uint32_t separation;
	uint32_t group;
	uint32_t label;
};

struct builder {
	struct pp_paths *paths;
	const struct pp_model *model;
	struct pp_labeller labeller;
	struct known_symbol *symbols;
	/* By frame: a path that ends with it, or PP_ROOT. This spares most of a stack's walk. */
	uint32_t *known_paths;
	/* The part of a stack that is being added: innermost first, and outermost first. */
	OP_VECTOR(uint32_t) frames;
	OP_VECTOR(uint32_t) labels;
};

static void builder_deinit(struct builder *builder)
{
	free(builder->symbols);
	free(builder->known_paths);
	op_vector_deinit(&builder->frames);
	op_vector_deinit(&builder->labels);
}

void pp_paths_deinit(struct pp_paths *paths)
{
	op_vector_deinit(&paths->all);
	op_vector_deinit(&paths->labels);
	op_table_deinit(&paths->values);
	op_table_deinit(&paths->children);
	for (size_t side = 0; side < PP_SIDES; side++)
		free(op_steal(paths->ends[side]));
}

/* Has its parent find the path, in place of any other that starts with the same label. */
static struct op_error *adopt(struct pp_paths *paths, uint32_t index)
{
	const struct pp_path *path = &paths->all.items[index];
	struct child key = { path->parent, paths->labels.items[path->first], 0 };
	struct child *child = op_table_insert(&paths->children, &key, NULL);

	if (!child)
		return op_error_no_memory();
	child->index = index;
	return NULL;
}

/* Makes the path's first labels a path of their own. The rest keeps its index, and so its end. */
static struct op_error *split(struct pp_paths *paths, uint32_t length, uint32_t *index)
{
	struct pp_path *lower = &paths->all.items[*index], upper = *lower;
	uint32_t lower_index = *index;

	upper.length = length;
	lower->parent = *index = (uint32_t)paths->all.count;
	lower->first += length;
	lower->depth += length;
	lower->length -= length;
	OP_TRY(op_vector_push(&paths->all, upper));
	OP_TRY(adopt(paths, *index));
	return adopt(paths, lower_index);
}

/* Goes from `*index` down to the child that has the first labels, and says how many it has. */
static struct op_error *descend(struct pp_paths *paths, const uint32_t *labels, uint32_t count,
				uint32_t program, uint32_t *index, uint32_t *taken)
{
	const struct child *child =
		op_table_find(&paths->children, &(struct child){ *index, *labels, 0 });
	const struct pp_path *path = &paths->all.items[child ? child->index : *index];

	if (child) {
		*index = child->index;
		for (*taken = 1; *taken < OP_MIN(count, path->length) &&
				 labels[*taken] == paths->labels.items[path->first + *taken];)
			++*taken;
		return *taken < path->length ? split(paths, *taken, index) : NULL;
	}

	struct pp_path fresh = { .parent = *index,
				 .first = (uint32_t)paths->labels.count,
				 .length = count,
				 .depth = path->depth + path->length,
				 .program = program };

	for (*taken = 0; *taken < count; ++*taken)
		OP_TRY(op_vector_push(&paths->labels, labels[*taken]));
	*index = (uint32_t)paths->all.count;
	OP_TRY(op_vector_push(&paths->all, fresh));
	return adopt(paths, *index);
}

static struct op_error *push_label(struct builder *builder, const struct pp_sample *sample,
				   struct pp_symbol *symbol)
{
	/* The entry after the symbols' is for the program itself. */
	struct known_symbol *known =
		&builder->symbols[symbol ? symbol->id : builder->model->symbols.count];
	const void *value = NULL;

	if (known->program != sample->program || known->separation != sample->separation ||
	    known->group != sample->group) {
		*known = (struct known_symbol){ sample->program, sample->separation, sample->group,
						OP_NONE };
		OP_TRY(builder->labeller.label(builder->labeller.state, sample, symbol, &value));
		if (value)
			OP_TRY(op_table_number(&builder->paths->values, &value, &known->label,
					       NULL));
	}
	return known->label == OP_NONE ? NULL : op_vector_push(&builder->labels, known->label);
}

static struct op_error *add_sample(struct builder *builder, const struct pp_sample *sample,
				   uint32_t *end)
{
	const struct pp_model *model = builder->model;
	uint32_t frame = sample->frame, program = sample->program->id;

	if (sample->group)
		program = sample->group;
	builder->frames.count = builder->labels.count = 0;
	for (; frame; frame = pp_frame_caller(model, frame)) {
		*end = builder->known_paths[frame];
		if (*end != PP_ROOT && builder->paths->all.items[*end].program == program)
			break;
		OP_TRY(op_vector_push(&builder->frames, frame));
	}
	if (!frame) {
		*end = PP_ROOT;
		OP_TRY(push_label(builder, sample, NULL));
	}
	for (size_t i = builder->frames.count; i-- > 0;)
		OP_TRY(push_label(builder, sample,
				  pp_frame_place(model, builder->frames.items[i])->symbol));
	for (uint32_t left = (uint32_t)builder->labels.count, taken; left;) {
		OP_TRY(descend(builder->paths, &builder->labels.items[builder->labels.count - left],
			       left, program, end, &taken));
		left -= taken;
		if (left < builder->frames.count)
			builder->known_paths[builder->frames.items[left]] = *end;
	}
	return NULL;
}

struct op_error *pp_paths_init(struct pp_paths *paths, const struct pp_model *model,
			       struct pp_labeller labeller)
{
	OP_SCOPED(builder_deinit)
	struct builder builder = {
		paths,
		model,
		labeller,
		.symbols = calloc(model->symbols.count + 1, sizeof(struct known_symbol)),
		.known_paths = calloc(model->frames.count, sizeof(uint32_t)),
	};

	paths->values = OP_TABLE_INIT_SET(const void *);
	paths->children = OP_TABLE_INIT(struct child, index);
	paths->ends[PP_CURRENT] = calloc(model->samples.count, sizeof(uint32_t));
	if (!builder.symbols || !builder.known_paths || !paths->ends[PP_CURRENT])
		return op_error_no_memory();
	OP_TRY(op_vector_push(&paths->all, (struct pp_path){ 0 }));
	for (size_t i = 0; i < model->samples.count; i++) {
		const struct pp_sample *sample = &model->samples.items[i];

		if (labeller.takes_excluded || !sample->place->symbol->excluded)
			OP_TRY(add_sample(&builder, sample, &paths->ends[PP_CURRENT][i]));
	}
	return NULL;
}

struct row_labels {
	struct pp_report *report;
	/* By an image's id, the placeholder for that image as a program. */
	struct pp_symbol *programs;
};

static struct op_error *label_with_row(void *state, const struct pp_sample *sample,
				       struct pp_symbol *symbol, const void **label)
{
	const struct row_labels *labels = state;
	struct pp_row *row;

	if (!symbol)
		symbol = &labels->programs[sample->program->id];
	OP_TRY(pp_report_row(labels->report, &labels->report->rows, sample, symbol, false, &row));
	*label = row;
	return NULL;
}

struct op_error *pp_paths_init_with_rows(struct pp_paths *paths, struct pp_report *report)
{
	const struct pp_model *model = report->model;
	struct pp_symbol *programs =
		op_arena_allocate(&report->arena, model->images.count * sizeof(*programs));

	if (!programs)
		return op_error_no_memory();
	op_vector_for_each(image, &model->images)
		programs[(*image)->id] = (struct pp_symbol){ .id = OP_NONE,
							     .image = *image,
							     .raw_name = "",
							     .name = (*image)->short_name,
							     .unknown = true,
							     .program = true };
	return pp_paths_init(paths, model,
			     (struct pp_labeller){ label_with_row, .state = &(struct row_labels){
									   report, programs } });
}

struct op_error *pp_paths_merge(struct pp_paths *paths, const struct pp_report *report,
				struct pp_paths *old)
{
	OP_AUTO_FREE struct pp_row **row_of =
		calloc(report->old->index.count, sizeof(struct pp_row *));
	OP_AUTO_FREE uint32_t *path_of = calloc(old->all.count, sizeof(*path_of));
	OP_SCOPED(op_vector_deinit) OP_VECTOR(uint32_t) labels = { 0 };

	if (!row_of || !path_of)
		return op_error_no_memory();
	op_vector_for_each(row, &report->rows.all) {
		if ((*row)->gone || (*row)->before)
			row_of[((*row)->gone ? *row : (*row)->before)->id] = *row;
	}
	OP_TRY(pp_paths_sort(old, NULL));
	for (uint32_t at = PP_ROOT; (at = pp_paths_next(old, at)) != PP_ROOT;) {
		const struct pp_path *path = &old->all.items[at];

		OP_TRY(op_vector_reserve(&labels, path->length));
		for (uint32_t i = 0; i < path->length; i++) {
			const struct pp_row *row = pp_path_label(old, path, i);

			OP_TRY(op_table_number(&paths->values, &row_of[row->id], &labels.items[i],
					       NULL));
		}
		path_of[at] = path_of[path->parent];
		for (uint32_t done = 0, taken = 0; done < path->length; done += taken)
			OP_TRY(descend(paths, &labels.items[done], path->length - done, OP_NONE,
				       &path_of[at], &taken));
	}
	paths->ends[PP_OLD] = op_steal(old->ends[PP_CURRENT]);
	for (size_t i = 0; i < report->old->model->samples.count; i++)
		paths->ends[PP_OLD][i] = path_of[paths->ends[PP_OLD][i]];
	return NULL;
}

/* Starts with its label, so that a comparison of labels sorts these too. */
struct sibling {
	const void *label;
	uint32_t index;
};

struct op_error *pp_paths_sort(struct pp_paths *paths, int (*compare)(const void *, const void *))
{
	OP_SCOPED(op_vector_deinit) OP_VECTOR(struct sibling) children = { 0 };
	struct pp_path *all = paths->all.items;

	op_table_deinit(&paths->children);
	for (uint32_t i = (uint32_t)paths->all.count - 1; i > PP_ROOT; i--) {
		all[i].next_sibling = all[all[i].parent].first_child;
		all[all[i].parent].first_child = i;
	}
	op_vector_for_each(parent, &paths->all) {
		if (!compare || all[parent->first_child].next_sibling == PP_ROOT)
			continue;
		for (uint32_t at = parent->first_child; at != PP_ROOT; at = all[at].next_sibling)
			OP_TRY(op_vector_push(
				&children,
				(struct sibling){ pp_path_label(paths, &all[at], 0), at }));
		op_vector_sort(&children, compare);
		parent->first_child = PP_ROOT;
		while (children.count) {
			uint32_t child = children.items[--children.count].index;

			all[child].next_sibling = parent->first_child;
			parent->first_child = child;
		}
	}
	return NULL;
}

uint32_t pp_paths_next(const struct pp_paths *paths, uint32_t index)
{
	const struct pp_path *all = paths->all.items;

	if (all[index].first_child != PP_ROOT)
		return all[index].first_child;
	while (index != PP_ROOT && all[index].next_sibling == PP_ROOT)
		index = all[index].parent;
	return all[index].next_sibling;
}
