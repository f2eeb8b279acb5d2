// SPDX-License-Identifier: GPL-2.0-or-later
#include "pp/analyze/tree.h"

#include <assert.h>

/* So that a sum of shares which is exactly the threshold is not lost to rounding. */
#define SLACK 1e-9

/* A function below a branch, or below OP_NONE, in a tree of callers. */
struct node {
	uintptr_t parent;
	const struct pp_row *function;
	double shares[PP_SIDES];
	/* OP_NONE if the node is too small to show. */
	uint32_t branch;
};

/* One path on its way from the sampled function outwards. */
struct cursor {
	uint32_t end;
	/* The path that it has come to, and how many of that one's labels are still to come. */
	uint32_t at;
	uint32_t left;
	uint32_t node;
};

struct builder {
	struct pp_report *report;
	const struct pp_paths *paths;
	struct pp_tree_shape shape;
	bool pruned;
	/* For each path: the shares of the samples on it, and the deepest branch that has them. */
	double (*shares)[PP_SIDES];
	uint32_t *branch_of;
	/* For each path: whether that branch is its last label's, so that its samples ended there.
	 */
	bool *is_whole;
	/* A parent comes before its children. */
	OP_VECTOR(struct pp_row *) branches;
};

static void builder_deinit(struct builder *builder)
{
	free(builder->shares);
	free(builder->branch_of);
	free(builder->is_whole);
	op_vector_deinit(&builder->branches);
}

static void weigh_paths(struct builder *builder)
{
	for (size_t side = 0; side < pp_report_sides(builder->report); side++) {
		const struct pp_report *report = pp_report_side(builder->report, side);

		for (size_t i = 0; i < report->model->samples.count; i++) {
			const struct pp_sample *sample = &report->model->samples.items[i];

			builder->shares[builder->paths->ends[side][i]][side] +=
				pp_share(sample->amount, report->rows.totals[sample->column]);
		}
	}
}

/* Of a branch below `parent`, which may be OP_NONE. */
static uint32_t level_below(const struct builder *builder, uint32_t parent)
{
	if (parent == OP_NONE)
		return 0;
	assert(builder->branches.items);

	const struct pp_branch *branch = builder->branches.items[parent]->branch;

	return branch->level + branch->counts_levels;
}

static bool is_shown(struct builder *builder, uint32_t parent, const double *shares)
{
	if (level_below(builder, parent) > builder->shape.depth)
		return false;

	bool shown = OP_MAX(shares[PP_CURRENT], shares[PP_OLD]) + SLACK >= builder->shape.percent;

	builder->pruned |= !shown;
	return shown;
}

static struct pp_row *new_row(struct builder *builder, const struct pp_row *function, size_t side)
{
	const struct pp_report *counted = pp_report_side(builder->report, side);
	const struct pp_report *other = side == PP_OLD ? builder->report : builder->report->old;
	struct op_arena *arena = &builder->report->arena;
	size_t size = pp_amounts_size(counted->model);
	bool has_own = builder->report->grouping == PP_BY_CALLEE_TREE;
	struct pp_row row = { .application = function->application,
			      .image = function->image,
			      .symbol = function->symbol,
			      .group = function->group,
			      .amounts = op_arena_allocate(arena, size),
			      .own = has_own ? op_arena_allocate(arena, size) : NULL,
			      .whole = counted->rows.totals,
			      .other_whole = other ? other->rows.totals : NULL,
			      .branch = op_arena_allocate(arena, sizeof(struct pp_branch)) };

	return row.amounts && row.branch && (row.own || !has_own) ?
		       op_arena_copy(arena, &row, sizeof(row)) :
		       NULL;
}

/* `index` comes as the parent's, and leaves as the new branch's. */
static struct op_error *add_branch(struct builder *builder, const struct pp_row *function,
				   uint32_t *index)
{
	struct pp_row *row = new_row(builder, function, PP_CURRENT);

	if (row && builder->report->old)
		row->before = new_row(builder, function, PP_OLD);
	if (!row || (builder->report->old && !row->before))
		return op_error_no_memory();
	row->branch->level = level_below(builder, *index);
	if (builder->shape.is_focused)
		row->branch->counts_levels = row->branch->level || function->symbol->focused;
	else
		row->branch->counts_levels =
			!function->symbol->program || builder->shape.grouping == PP_BY_CALLEE_TREE;
	if (*index != OP_NONE) {
		assert(builder->branches.items);
		row->branch->parent = builder->branches.items[*index];
		row->branch->depth = row->branch->parent->branch->depth + 1;
	}
	row->id = *index = (uint32_t)builder->branches.count;
	return op_vector_push(&builder->branches, row);
}

static struct op_error *grow_callees(struct builder *builder)
{
	const struct pp_paths *paths = builder->paths;
	OP_SCOPED(op_vector_deinit) OP_VECTOR(uint32_t) order = { 0 };

	for (uint32_t at = PP_ROOT; (at = pp_paths_next(paths, at)) != PP_ROOT;)
		OP_TRY(op_vector_push(&order, at));
	for (size_t i = order.count; i-- > 0;) {
		uint32_t at = order.items[i];

		for (size_t side = 0; side < PP_SIDES; side++)
			builder->shares[paths->all.items[at].parent][side] +=
				builder->shares[at][side];
	}
	op_vector_for_each(at, &order) {
		const struct pp_path *path = &paths->all.items[*at];
		uint32_t *branch = &builder->branch_of[*at], shown = 0;

		*branch = builder->branch_of[path->parent];
		while (shown < path->length && is_shown(builder, *branch, builder->shares[*at]))
			OP_TRY(add_branch(builder, pp_path_label(paths, path, shown++), branch));
		builder->is_whole[*at] = shown == path->length;
	}
	return NULL;
}

static const struct pp_row *root_of(const struct pp_paths *paths, uint32_t at)
{
	while (paths->all.items[at].parent != PP_ROOT)
		at = paths->all.items[at].parent;
	return pp_path_label(paths, &paths->all.items[at], 0);
}

/* Returns false at the end of the stack. A group is the root of its tree, and not its last caller.
 */
static bool advance(const struct builder *builder, struct cursor *cursor)
{
	const struct pp_path *paths = builder->paths->all.items;

	if (!--cursor->left) {
		cursor->at = paths[cursor->at].parent;
		cursor->left = paths[cursor->at].length;
	}
	return cursor->at != PP_ROOT &&
	       (!builder->report->model->keys.count || paths[cursor->at].depth + cursor->left > 1);
}

/* Adds one level to the tree, of callers or of groups, and keeps the cursors that go on. */
static struct op_error *add_caller_level(struct builder *builder, bool of_groups,
					 struct cursor *cursors, size_t *count)
{
	OP_SCOPED(op_table_deinit) struct op_table level = OP_TABLE_INIT(struct node, shares);
	const struct pp_path *paths = builder->paths->all.items;
	size_t kept = 0;

	for (struct cursor *cursor = cursors; cursor < cursors + *count; cursor++) {
		struct node key = { .parent = builder->branch_of[cursor->end],
				    .function = of_groups ? root_of(builder->paths, cursor->at) :
							    pp_path_label(builder->paths,
									  &paths[cursor->at],
									  cursor->left - 1) };
		struct node *node = op_table_insert(&level, &key, NULL);

		if (!node)
			return op_error_no_memory();
		for (size_t side = 0; side < PP_SIDES; side++)
			node->shares[side] += builder->shares[cursor->end][side];
		cursor->node = op_table_index(&level, node);
	}
	op_table_for_each(struct node, node, &level) {
		node->branch = OP_NONE;
		if (is_shown(builder, (uint32_t)node->parent, node->shares)) {
			node->branch = (uint32_t)node->parent;
			OP_TRY(add_branch(builder, node->function, &node->branch));
		}
	}
	for (struct cursor *cursor = cursors; cursor < cursors + *count; cursor++) {
		const struct node *node = op_table_at(&level, cursor->node);

		if (node->branch == OP_NONE)
			continue;
		builder->branch_of[cursor->end] = node->branch;
		if (of_groups || advance(builder, cursor))
			cursors[kept++] = *cursor;
	}
	*count = kept;
	return NULL;
}

/* The whole inverse is as large as all stacks written out, so it is pruned as it grows. */
static struct op_error *grow_callers(struct builder *builder)
{
	OP_SCOPED(op_vector_deinit) OP_VECTOR(struct cursor) cursors = { 0 };

	for (uint32_t i = PP_ROOT + 1; i < builder->paths->all.count; i++) {
		builder->branch_of[i] = OP_NONE;
		if (builder->shares[i][PP_CURRENT] > 0 || builder->shares[i][PP_OLD] > 0)
			OP_TRY(op_vector_push(
				&cursors,
				(struct cursor){ i, i, builder->paths->all.items[i].length, 0 }));
	}
	for (bool of_groups = builder->report->model->keys.count; cursors.count; of_groups = false)
		OP_TRY(add_caller_level(builder, of_groups, cursors.items, &cursors.count));
	return NULL;
}

static struct pp_row *on_side(struct pp_row *row, size_t side)
{
	return side == PP_OLD ? row->before : row;
}

static void count_side(struct builder *builder, size_t side)
{
	const struct pp_model *model = pp_report_side(builder->report, side)->model;

	for (size_t i = 0; i < model->samples.count; i++) {
		uint32_t end = builder->paths->ends[side][i];

		if (builder->branch_of[end] == OP_NONE)
			continue;

		struct pp_row *row =
			on_side(builder->branches.items[builder->branch_of[end]], side);

		pp_amounts_add(model, row->amounts, &model->samples.items[i]);
		if (row->own && builder->is_whole[end])
			pp_amounts_add(model, row->own, &model->samples.items[i]);
	}
	for (size_t i = builder->branches.count; i-- > 0;) {
		struct pp_row *row = builder->branches.items[i];
		struct pp_row *parent = row->branch->parent;

		for (size_t k = 0; parent && k < pp_amounts_size(model) / sizeof(struct pp_amount);
		     k++)
			pp_amount_add(&on_side(parent, side)->amounts[k],
				      on_side(row, side)->amounts[k]);
	}
}

static bool has_samples(const struct pp_report *report, const struct pp_row *row)
{
	for (size_t i = 0; i < report->columns; i++) {
		if (row->amounts[i].samples)
			return true;
	}
	return false;
}

/* As in any differential, a row that one side lacks is unpaired, and a gone one has old counts. */
static void unpair(const struct pp_report *report, struct pp_row *row)
{
	if (!has_samples(report, row)) {
		row->amounts = row->before->amounts;
		row->whole = row->before->whole;
		row->other_whole = row->before->other_whole;
		row->gone = true;
	}
	if (row->gone || !has_samples(report, row->before))
		row->before = NULL;
}

struct op_error *pp_tree_grow(struct pp_report *report, struct pp_paths *paths,
			      struct pp_tree_shape shape, bool *pruned)
{
	OP_TRY(pp_paths_sort(paths, NULL));

	OP_SCOPED(builder_deinit)
	struct builder builder = { .report = report,
				   .paths = paths,
				   .shape = shape,
				   .is_whole = calloc(paths->all.count, sizeof(bool)),
				   .shares = calloc(paths->all.count, sizeof(*builder.shares)),
				   .branch_of =
					   calloc(paths->all.count, sizeof(*builder.branch_of)) };

	if (!builder.shares || !builder.branch_of || !builder.is_whole)
		return op_error_no_memory();
	builder.branch_of[PP_ROOT] = OP_NONE;
	report->grouping = shape.grouping;
	weigh_paths(&builder);
	OP_TRY(shape.grouping == PP_BY_CALLEE_TREE ? grow_callees(&builder) :
						     grow_callers(&builder));
	for (size_t side = 0; builder.branches.count && side < pp_report_sides(report); side++)
		count_side(&builder, side);
	report->rows.all.count = 0;
	op_vector_for_each(row, &builder.branches) {
		if (report->old)
			unpair(report, *row);
		OP_TRY(op_vector_push(&report->rows.all, *row));
	}
	*pruned = builder.pruned;
	return NULL;
}

void pp_tree_arrange(struct pp_report *report)
{
	struct pp_row *next = NULL;

	for (size_t i = report->rows.all.count; i-- > 0;) {
		struct pp_row *row = report->rows.all.items[i];
		struct pp_row *parent = row->branch->parent;
		struct pp_row **first = parent ? &parent->branch->first_child : &next;

		row->branch->next_sibling = *first;
		*first = row;
	}
	for (size_t i = 0; next; i++) {
		const struct pp_branch *branch = next->branch;

		report->rows.all.items[i] = next;
		next = branch->first_child;
		for (; !next && branch; branch = branch->parent ? branch->parent->branch : NULL)
			next = branch->next_sibling;
	}
}
