// SPDX-License-Identifier: GPL-2.0-or-later
/* The paths of tree.h. */
#include "pp/analyze/tree.h"

/* Starts with its label, so that a comparison of labels sorts these too. */
struct child {
	const void *label;
	uintptr_t parent;
	uint32_t index;
};

/* The path that a frame of the model became, for the program that it was last met in. */
struct known_frame {
	const struct pp_image *program;
	uint32_t separation;
	uint32_t path;
};

void pp_paths_deinit(struct pp_paths *paths)
{
	op_vector_deinit(&paths->all);
	op_table_deinit(&paths->later_children);
	for (size_t side = 0; side < PP_SIDES; side++)
		free(paths->ends[side]);
}

/* Replaces `*index` with that of the path's child of this label, which is added if need be. */
static struct op_error *descend(struct pp_paths *paths, const void *label, uint32_t *index)
{
	struct pp_path *all = paths->all.items;
	struct pp_path child = { .parent = *index, .depth = all[*index].depth + 1, .label = label };
	uint32_t *link = &all[child.parent].first_child;

	if (*link != PP_ROOT && all[*link].label == label) {
		*index = *link;
		return NULL;
	}
	if (*link != PP_ROOT) {
		struct child key = { label, child.parent, PP_ROOT };
		struct child *later = op_table_insert(&paths->later_children, &key, NULL);

		if (!later)
			return op_error_no_memory();
		*index = later->index;
		if (*index != PP_ROOT)
			return NULL;
		later->index = (uint32_t)paths->all.count;
		link = &all[*link].next_sibling;
	}
	child.next_sibling = *link;
	*index = *link = (uint32_t)paths->all.count;
	return op_vector_push(&paths->all, child);
}

struct op_error *pp_paths_init(struct pp_paths *paths, const struct pp_model *model,
			       pp_labeller *find_label, void *state)
{
	OP_AUTO_FREE struct known_frame *known = calloc(model->stacks.count, sizeof(*known));
	OP_SCOPED(op_vector_deinit) OP_VECTOR(const struct pp_stack *) new_frames = { 0 };

	paths->later_children = OP_TABLE_INIT(struct child, index);
	paths->ends[PP_CURRENT] = calloc(model->samples.count, sizeof(uint32_t));
	if (!known || !paths->ends[PP_CURRENT])
		return op_error_no_memory();
	OP_TRY(op_vector_push(&paths->all, (struct pp_path){ 0 }));
	op_vector_for_each(sample, &model->samples) {
		uint32_t *end = &paths->ends[PP_CURRENT][sample - model->samples.items];
		const struct pp_stack *frame = sample->stack;
		const void *label;

		if (frame->place->symbol->excluded)
			continue;
		for (; frame && (known[frame->id].program != sample->program ||
				 known[frame->id].separation != sample->separation);
		     frame = frame->caller)
			OP_TRY(op_vector_push(&new_frames, frame));
		if (frame) {
			*end = known[frame->id].path;
		} else {
			OP_TRY(find_label(state, sample, NULL, &label));
			OP_TRY(descend(paths, label, end));
		}
		while (new_frames.count) {
			frame = new_frames.items[--new_frames.count];
			OP_TRY(find_label(state, sample, frame->place->symbol, &label));
			OP_TRY(descend(paths, label, end));
			known[frame->id] =
				(struct known_frame){ sample->program, sample->separation, *end };
		}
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
	return pp_paths_init(paths, model, label_with_row,
			     &(struct row_labels){ report, programs });
}

struct op_error *pp_paths_merge(struct pp_paths *paths, const struct pp_report *report,
				struct pp_paths *old)
{
	OP_AUTO_FREE struct pp_row **row_of =
		calloc(report->old->index.count, sizeof(struct pp_row *));
	OP_AUTO_FREE uint32_t *path_of = calloc(old->all.count, sizeof(*path_of));

	if (!row_of || !path_of)
		return op_error_no_memory();
	op_vector_for_each(row, &report->rows.all) {
		if ((*row)->gone || (*row)->before)
			row_of[((*row)->gone ? *row : (*row)->before)->id] = *row;
	}
	for (size_t i = PP_ROOT + 1; i < old->all.count; i++) {
		const struct pp_row *row = old->all.items[i].label;

		path_of[i] = path_of[old->all.items[i].parent];
		OP_TRY(descend(paths, row_of[row->id], &path_of[i]));
	}
	paths->ends[PP_OLD] = op_steal(old->ends[PP_CURRENT]);
	for (size_t i = 0; i < report->old->model->samples.count; i++)
		paths->ends[PP_OLD][i] = path_of[paths->ends[PP_OLD][i]];
	return NULL;
}

struct op_error *pp_paths_sort(struct pp_paths *paths, int (*compare)(const void *, const void *))
{
	OP_SCOPED(op_vector_deinit) OP_VECTOR(struct child) children = { 0 };
	struct pp_path *all = paths->all.items;

	op_vector_for_each(parent, &paths->all) {
		if (all[parent->first_child].next_sibling == PP_ROOT)
			continue;
		for (uint32_t at = parent->first_child; at != PP_ROOT; at = all[at].next_sibling)
			OP_TRY(op_vector_push(
				&children, (struct child){ .label = all[at].label, .index = at }));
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
