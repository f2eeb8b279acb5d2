// SPDX-License-Identifier: GPL-2.0-or-later
/*
 * Samples that go to the same rows and amounts form a group, whose stacks are a tree. One walk of
 * that tree gives each call the sum below it, so the cost follows distinct frames, and not the
 * samples times their depth. Of the frames on one path that lead to the same row or list, only the
 * outermost adds to it. The walk sums in small tables, which go into the rows at the group's end.
 */
#include "pp/analyze/paths.h"

/* What the present group has added to a function. */
struct function {
	/* Its frames in the walk's stack, and how many of those have a caller. */
	uint32_t open_frames, open_calls;
	struct pp_amount own, total;
	bool is_met;
	struct pp_row *block;
};

struct arc {
	uint32_t caller, callee;
	uint32_t open_frames;
	/* The second has only the calls that were the callee's outermost. */
	struct pp_amount sum, outermost;
};

/* A path, as it is in the present group. Links are indexes of paths, or PP_ROOT. */
struct link {
	uint32_t group;
	uint32_t first_callee;
	uint32_t next_sibling;
	struct pp_amount own;
};

/* A frame that the walk is inside of: one label of a path. */
struct visit {
	/* Only a path's last frame has any. */
	uint32_t next_callee;
	uint32_t arc;
	uint32_t label;
	struct pp_amount sum;
};

struct counter {
	struct pp_report *report;
	/* The number of the present group, from 1. */
	uint32_t group;
	/* By label, and the labels that the group has. */
	struct function *functions;
	OP_VECTOR(uint32_t) met;
	struct pp_paths paths;
	struct link *links;
	struct op_table arcs;
	OP_VECTOR(struct visit) visits;
};

static void counter_deinit(struct counter *counter)
{
	free(counter->functions);
	op_vector_deinit(&counter->met);
	pp_paths_deinit(&counter->paths);
	free(counter->links);
	op_table_deinit(&counter->arcs);
	op_vector_deinit(&counter->visits);
}

static struct op_error *enter(struct counter *counter, struct visit visit)
{
	struct function *function = &counter->functions[visit.label];

	function->open_frames++;
	if (!function->is_met)
		OP_TRY(op_vector_push(&counter->met, visit.label));
	function->is_met = true;
	pp_amount_add(&function->own, visit.sum);
	if (counter->visits.count) {
		const uint32_t key[] = { counter->visits.items[counter->visits.count - 1].label,
					 visit.label };

		OP_TRY(op_table_number(&counter->arcs, key, &visit.arc, NULL));
		((struct arc *)op_table_at(&counter->arcs, visit.arc))->open_frames++;
		function->open_calls++;
	}
	return op_vector_push(&counter->visits, visit);
}

static struct op_error *enter_path(struct counter *counter, uint32_t index)
{
	const struct pp_path *path = &counter->paths.all.items[index];

	for (size_t i = 0; i < path->length; i++) {
		struct visit visit = { PP_ROOT, OP_NONE,
				       .label = counter->paths.labels.items[path->first + i] };

		if (i + 1 == path->length) {
			visit.next_callee = counter->links[index].first_callee;
			visit.sum = counter->links[index].own;
		}
		OP_TRY(enter(counter, visit));
	}
	return NULL;
}

static void leave(struct counter *counter)
{
	const struct visit *visit = &counter->visits.items[--counter->visits.count];
	struct function *function = &counter->functions[visit->label];

	if (!--function->open_frames)
		pp_amount_add(&function->total, visit->sum);
	if (!counter->visits.count)
		return;

	struct arc *arc = op_table_at(&counter->arcs, visit->arc);

	if (!--arc->open_frames)
		pp_amount_add(&arc->sum, visit->sum);
	if (!--function->open_calls)
		pp_amount_add(&arc->outermost, visit->sum);
	pp_amount_add(&counter->visits.items[counter->visits.count - 1].sum, visit->sum);
}

static struct op_error *walk(struct counter *counter, uint32_t outermost)
{
	OP_TRY(enter_path(counter, outermost));
	while (counter->visits.count) {
		struct visit *visit = &counter->visits.items[counter->visits.count - 1];
		uint32_t callee = visit->next_callee;

		if (callee == PP_ROOT) {
			leave(counter);
			continue;
		}
		visit->next_callee = counter->links[callee].next_sibling;
		OP_TRY(enter_path(counter, callee));
	}
	return NULL;
}

/* Links the paths from `end` outwards into the group's tree. */
static void link_paths(struct counter *counter, uint32_t end, struct pp_amount amount)
{
	struct link *links = counter->links;
	uint32_t at = end, callee = PP_ROOT;

	for (; links[at].group != counter->group; at = counter->paths.all.items[at].parent) {
		links[at] = (struct link){ counter->group, .first_callee = callee };
		callee = at;
	}
	if (callee != PP_ROOT) {
		links[callee].next_sibling = links[at].first_callee;
		links[at].first_callee = callee;
	}
	pp_amount_add(&links[end].own, amount);
}

/* Adds the sample to the row of `symbol` in a function's list, and `to_totals` to the list. */
static struct op_error *add_below(struct pp_report *report, struct pp_rows *list,
				  struct pp_sample sample, struct pp_symbol *symbol, bool self,
				  struct pp_amount to_totals)
{
	struct pp_row *row;

	OP_TRY(pp_report_row(report, list, &sample, symbol, self, &row));
	pp_amounts_add(report->model, row->amounts, &sample);
	sample.amount = to_totals;
	pp_amounts_add(report->model, list->totals, &sample);
	return NULL;
}

/* `sample` is any of the group's. An excluded function gets no block of rows. */
static struct op_error *add_group(struct counter *counter, struct pp_sample sample)
{
	struct pp_report *report = counter->report;
	struct pp_symbol **symbols = op_table_at(&counter->paths.values, 0);

	op_table_reserve(&report->index, 2 * (counter->met.count + counter->arcs.count));
	op_vector_for_each(id, &counter->met) {
		struct function *function = &counter->functions[*id];

		if (symbols[*id]->excluded)
			continue;
		sample.amount = function->own;
		OP_TRY(pp_report_row(report, &report->rows, &sample, symbols[*id], false,
				     &function->block));
		OP_TRY(add_below(report, &function->block->below[PP_CALLEES], sample, symbols[*id],
				 true, function->total));
	}
	op_table_for_each(struct arc, arc, &counter->arcs) {
		struct pp_row *caller = counter->functions[arc->caller].block;
		struct pp_row *callee = counter->functions[arc->callee].block;

		sample.amount = arc->sum;
		if (caller)
			OP_TRY(add_below(report, &caller->below[PP_CALLEES], sample,
					 symbols[arc->callee], false, (struct pp_amount){ 0 }));
		if (callee)
			OP_TRY(add_below(report, &callee->below[PP_CALLERS], sample,
					 symbols[arc->caller], false, arc->outermost));
	}
	op_table_deinit(&counter->arcs);
	while (counter->met.count)
		counter->functions[counter->met.items[--counter->met.count]] =
			(struct function){ 0 };
	return NULL;
}

static bool are_alike(const struct pp_sample *a, const struct pp_sample *b)
{
	return a->column == b->column && a->period == b->period && a->program == b->program &&
	       a->separation == b->separation && a->tgid == b->tgid && a->tid == b->tid;
}

/* The store keeps a context's counts together, so a group is a run of neighbours. */
static struct op_error *count_all(struct counter *counter)
{
	const struct pp_sample *samples = counter->report->model->samples.items;
	size_t count = counter->report->model->samples.count;

	for (size_t next = 0; next < count;) {
		const struct pp_sample *first = &samples[next];
		struct link *links = counter->links;

		links[PP_ROOT] = (struct link){ .group = ++counter->group };
		for (; next < count && are_alike(first, &samples[next]); next++)
			link_paths(counter, counter->paths.ends[PP_CURRENT][next],
				   samples[next].amount);
		for (uint32_t at = links[PP_ROOT].first_callee; at != PP_ROOT;
		     at = links[at].next_sibling)
			OP_TRY(walk(counter, at));
		OP_TRY(add_group(counter, *first));
	}
	return NULL;
}

static struct op_error *label_with_symbol(void *unused OP_UNUSED,
					  const struct pp_sample *sample OP_UNUSED,
					  struct pp_symbol *symbol, const void **label)
{
	*label = symbol;
	return NULL;
}

struct op_error *pp_calls_count(struct pp_report *report)
{
	const struct pp_model *model = report->model;
	OP_SCOPED(counter_deinit)
	struct counter counter = { .report = report,
				   .arcs = OP_TABLE_INIT(struct arc, open_frames) };

	OP_TRY(pp_paths_init(&counter.paths, model,
			     (struct pp_labeller){ label_with_symbol, .takes_excluded = true }));
	counter.functions = calloc(counter.paths.values.count, sizeof(*counter.functions));
	counter.links = calloc(counter.paths.all.count, sizeof(*counter.links));
	if (!counter.functions || !counter.links)
		return op_error_no_memory();
	return count_all(&counter);
}

/* Lists `other` among the callers or the callees of `function`. */
static struct op_error *add_arc_end(struct pp_report *report, const struct pp_sample *sample,
				    struct pp_symbol *function, enum pp_role role,
				    struct pp_symbol *other)
{
	struct pp_row *block, *self;

	if (function->excluded)
		return NULL;
	OP_TRY(pp_report_row(report, &report->rows, sample, function, false, &block));
	OP_TRY(pp_report_row(report, &block->below[PP_CALLEES], sample, function, true, &self));
	return add_below(report, &block->below[role], *sample, other, false, sample->amount);
}

struct op_error *pp_calls_add_arcs(struct pp_report *report, const pp_arc_list *arcs)
{
	op_vector_for_each(arc, arcs) {
		struct pp_symbol *caller = arc->caller->symbol, *callee = arc->callee->symbol;

		OP_TRY(add_arc_end(report, &arc->sample, caller, PP_CALLEES, callee));
		OP_TRY(add_arc_end(report, &arc->sample, callee, PP_CALLERS, caller));
	}
	return NULL;
}
