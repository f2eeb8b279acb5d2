// SPDX-License-Identifier: GPL-2.0-or-later
#include "pp/analyze/tree.h"

#include <assert.h>

/* So that a sum of shares which is exactly the threshold is not lost to rounding. */
#define SLACK 1e-9

struct node {
	struct pp_path key;
	double shares[PP_SIDES];
	/* In a tree of callers, its branch or OP_NONE. */
	uint32_t branch;
};

/* One path on its way from the sampled function outwards. */
struct climber {
	uint32_t end;
	uint32_t at;
	uint32_t node;
};

struct grower {
	struct pp_report *report;
	const struct pp_paths *paths;
	double percent;
	bool pruned;
	/* For each path: the shares of the samples on it, and the deepest branch that has them. */
	double (*shares)[PP_SIDES];
	uint32_t *homes;
	/* A parent comes before its children. */
	OP_VECTOR(struct pp_row *) branches;
};

static void grower_deinit(struct grower *grower)
{
	free(grower->shares);
	free(grower->homes);
	op_vector_deinit(&grower->branches);
}

static void weigh_paths(struct grower *grower)
{
	for (size_t side = 0; side < pp_report_sides(grower->report); side++) {
		const struct pp_report *report = pp_report_side(grower->report, side);

		for (size_t i = 0; i < report->model->samples.count; i++) {
			const struct pp_sample *sample = &report->model->samples.items[i];
			uint32_t end = grower->paths->ends[side][i];

			if (end != OP_NONE)
				grower->shares[end][side] += pp_share(
					sample->tally, report->rows.totals[sample->column]);
		}
	}
}

static bool is_shown(struct grower *grower, const double *shares)
{
	bool shown = OP_MAX(shares[PP_CURRENT], shares[PP_OLD]) + SLACK >= grower->percent;

	grower->pruned |= !shown;
	return shown;
}

static struct pp_row *new_row(struct grower *grower, const struct pp_row *function, size_t side)
{
	const struct pp_report *counted = pp_report_side(grower->report, side);
	const struct pp_report *other = side == PP_OLD ? grower->report : grower->report->old;
	struct op_arena *arena = &grower->report->arena;
	size_t size = pp_tallies_size(counted->model);
	bool has_own = grower->report->grouping == PP_BY_CALLEE_TREE;
	struct pp_branch branch = { .own = has_own ? op_arena_allocate(arena, size) : NULL };
	struct pp_row row = { .application = function->application,
			      .image = function->image,
			      .symbol = function->symbol,
			      .tallies = op_arena_allocate(arena, size),
			      .whole = counted->rows.totals,
			      .other_whole = other ? other->rows.totals : NULL,
			      .branch = op_arena_copy(arena, &branch, sizeof(branch)) };

	return row.tallies && row.branch && (branch.own || !has_own) ?
		       op_arena_copy(arena, &row, sizeof(row)) :
		       NULL;
}

/* `index` comes as the parent's, and leaves as the new branch's. */
static struct op_error *add_branch(struct grower *grower, const struct pp_row *function,
				   uint32_t *index)
{
	struct pp_row *row = new_row(grower, function, PP_CURRENT);

	if (row && grower->report->old)
		row->before = new_row(grower, function, PP_OLD);
	if (!row || (grower->report->old && !row->before))
		return op_error_no_memory();
	if (*index != OP_NONE) {
		assert(grower->branches.items);
		row->branch->parent = grower->branches.items[*index];
		row->branch->depth = row->branch->parent->branch->depth + 1;
	}
	row->id = *index = (uint32_t)grower->branches.count;
	return op_vector_push(&grower->branches, row);
}

static struct op_error *grow_callees(struct grower *grower)
{
	const struct pp_paths *paths = grower->paths;

	for (size_t i = paths->all.count; i-- > 0;) {
		size_t parent = pp_path_at(paths, i)->parent;

		for (size_t side = 0; parent != OP_NONE && side < PP_SIDES; side++)
			grower->shares[parent][side] += grower->shares[i][side];
	}
	for (size_t i = 0; i < paths->all.count; i++) {
		const struct pp_path *path = pp_path_at(paths, i);

		grower->homes[i] = path->parent == OP_NONE ? OP_NONE : grower->homes[path->parent];
		if (is_shown(grower, grower->shares[i]))
			OP_TRY(add_branch(grower, path->row, &grower->homes[i]));
	}
	return NULL;
}

/* Adds one level to the tree, and keeps the climbers that go on. */
static struct op_error *climb(struct grower *grower, struct climber *climbers, size_t *count)
{
	OP_SCOPED(op_table_deinit) struct op_table level = OP_TABLE_INIT(struct node, shares);
	size_t kept = 0;

	for (struct climber *climber = climbers; climber < climbers + *count; climber++) {
		struct pp_path key = { grower->homes[climber->end],
				       pp_path_at(grower->paths, climber->at)->row };
		struct node *node = op_table_insert(&level, &key, NULL);

		if (!node)
			return op_error_no_memory();
		for (size_t side = 0; side < PP_SIDES; side++)
			node->shares[side] += grower->shares[climber->end][side];
		climber->node = op_table_index(&level, node);
	}
	op_table_for_each(struct node, node, &level) {
		node->branch = OP_NONE;
		if (is_shown(grower, node->shares)) {
			node->branch = (uint32_t)node->key.parent;
			OP_TRY(add_branch(grower, node->key.row, &node->branch));
		}
	}
	for (struct climber *climber = climbers; climber < climbers + *count; climber++) {
		const struct node *node = op_table_at(&level, climber->node);

		if (node->branch == OP_NONE)
			continue;
		grower->homes[climber->end] = node->branch;
		climber->at = (uint32_t)pp_path_at(grower->paths, climber->at)->parent;
		if (climber->at != OP_NONE)
			climbers[kept++] = *climber;
	}
	*count = kept;
	return NULL;
}

/* The whole inverse is as large as all stacks written out, so it is pruned as it grows. */
static struct op_error *grow_callers(struct grower *grower)
{
	OP_SCOPED(op_vector_deinit) OP_VECTOR(struct climber) climbers = { 0 };

	for (uint32_t i = 0; i < grower->paths->all.count; i++) {
		grower->homes[i] = OP_NONE;
		if (grower->shares[i][PP_CURRENT] > 0 || grower->shares[i][PP_OLD] > 0)
			OP_TRY(op_vector_push(&climbers, (struct climber){ i, i, 0 }));
	}
	while (climbers.count)
		OP_TRY(climb(grower, climbers.items, &climbers.count));
	return NULL;
}

static struct pp_row *on_side(struct pp_row *row, size_t side)
{
	return side == PP_OLD ? row->before : row;
}

static void count_side(struct grower *grower, size_t side)
{
	const struct pp_model *model = pp_report_side(grower->report, side)->model;

	for (size_t i = 0; i < model->samples.count; i++) {
		uint32_t end = grower->paths->ends[side][i];

		if (end == OP_NONE || grower->homes[end] == OP_NONE)
			continue;

		struct pp_row *row = on_side(grower->branches.items[grower->homes[end]], side);
		size_t parent = pp_path_at(grower->paths, end)->parent;

		pp_tallies_add(model, row->tallies, &model->samples.items[i]);
		if (row->branch->own &&
		    (parent == OP_NONE || grower->homes[parent] != grower->homes[end]))
			pp_tallies_add(model, row->branch->own, &model->samples.items[i]);
	}
	for (size_t i = grower->branches.count; i-- > 0;) {
		struct pp_row *row = grower->branches.items[i];
		struct pp_row *parent = row->branch->parent;

		for (size_t k = 0; parent && k < pp_tallies_size(model) / sizeof(struct pp_tally);
		     k++)
			pp_tally_add(&on_side(parent, side)->tallies[k],
				     on_side(row, side)->tallies[k]);
	}
}

static bool has_samples(const struct pp_report *report, const struct pp_row *row)
{
	for (size_t i = 0; i < report->columns; i++) {
		if (row->tallies[i].samples)
			return true;
	}
	return false;
}

/* As in any differential, a row that one side lacks is unpaired, and a gone one has old counts. */
static void unpair(const struct pp_report *report, struct pp_row *row)
{
	if (!has_samples(report, row)) {
		row->tallies = row->before->tallies;
		row->whole = row->before->whole;
		row->other_whole = row->before->other_whole;
		row->gone = true;
	}
	if (row->gone || !has_samples(report, row->before))
		row->before = NULL;
}

struct op_error *pp_tree_grow(struct pp_report *report, const struct pp_paths *paths,
			      enum pp_grouping grouping, double percent, bool *pruned)
{
	OP_SCOPED(grower_deinit)
	struct grower grower = { .report = report,
				 .paths = paths,
				 .percent = percent,
				 .shares = calloc(paths->all.count + 1, sizeof(*grower.shares)),
				 .homes = calloc(paths->all.count + 1, sizeof(*grower.homes)) };

	if (!grower.shares || !grower.homes)
		return op_error_no_memory();
	report->grouping = grouping;
	weigh_paths(&grower);
	OP_TRY(grouping == PP_BY_CALLEE_TREE ? grow_callees(&grower) : grow_callers(&grower));
	for (size_t side = 0; grower.branches.count && side < pp_report_sides(report); side++)
		count_side(&grower, side);
	report->rows.all.count = 0;
	op_vector_for_each(row, &grower.branches) {
		if (report->old)
			unpair(report, *row);
		OP_TRY(op_vector_push(&report->rows.all, *row));
	}
	*pruned = grower.pruned;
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
