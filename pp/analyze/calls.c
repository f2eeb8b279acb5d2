// SPDX-License-Identifier: GPL-2.0-or-later
/*
 * Samples that go to the same rows and amounts form a group, whose stacks are a tree. One walk of
 * that tree gives each call the sum below it, so the cost follows distinct frames, and not the
 * samples times their depth. Of the frames on one path that lead to the same row or list, only the
 * outermost adds to it.
 */
#include "pp/analyze/paths.h"

/* A function, as it is in the present group. An excluded one has no rows. */
struct function {
	uint32_t group;
	struct pp_row *block;
	struct pp_row *self;
};

struct arc {
	uint32_t caller_id;
	uint32_t callee_id;
	uint32_t group;
	uint32_t open_frames;
	/* Each is NULL where the other end is excluded. */
	struct pp_row *among_callees;
	struct pp_row *among_callers;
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
	uint32_t symbol_id;
	struct pp_amount sum;
};

struct counter {
	struct pp_report *report;
	/* The number of the present group, from 1. */
	uint32_t group;
	/* Any sample of the group, for the rows and amounts that they all go to. */
	struct pp_sample sample;
	struct function *functions;
	struct pp_paths paths;
	struct link *links;
	struct op_table arcs;
	OP_VECTOR(struct visit) visits;
};

static void counter_deinit(struct counter *counter)
{
	free(counter->functions);
	pp_paths_deinit(&counter->paths);
	free(counter->links);
	op_table_deinit(&counter->arcs);
	op_vector_deinit(&counter->visits);
}

static void add(struct counter *counter, struct pp_amount *amounts, struct pp_amount amount)
{
	counter->sample.amount = amount;
	pp_amounts_add(counter->report->model, amounts, &counter->sample);
}

static struct op_error *find_row(struct counter *counter, struct pp_rows *list, uint32_t symbol_id,
				 bool self, struct pp_row **row)
{
	return pp_report_row(counter->report, list, &counter->sample,
			     counter->report->model->symbols.items[symbol_id], self, row);
}

static struct op_error *meet_function(struct counter *counter, uint32_t id)
{
	struct function *function = &counter->functions[id];

	if (function->group == counter->group)
		return NULL;
	function->group = counter->group;
	if (counter->report->model->symbols.items[id]->excluded)
		return NULL;
	OP_TRY(find_row(counter, &counter->report->rows, id, false, &function->block));
	return find_row(counter, &function->block->below[PP_CALLEES], id, true, &function->self);
}

static struct op_error *open_arc(struct counter *counter, uint32_t caller_id, uint32_t callee_id,
				 uint32_t *index)
{
	struct pp_row *caller = counter->functions[caller_id].block;
	struct pp_row *callee = counter->functions[callee_id].block;
	struct arc *arc =
		op_table_insert(&counter->arcs, (uint32_t[]){ caller_id, callee_id }, NULL);

	if (!arc)
		return op_error_no_memory();
	if (arc->group != counter->group && caller)
		OP_TRY(find_row(counter, &caller->below[PP_CALLEES], callee_id, false,
				&arc->among_callees));
	if (arc->group != counter->group && callee)
		OP_TRY(find_row(counter, &callee->below[PP_CALLERS], caller_id, false,
				&arc->among_callers));
	arc->group = counter->group;
	arc->open_frames++;
	if (callee)
		callee->below[PP_CALLERS].open_frames++;
	*index = op_table_index(&counter->arcs, arc);
	return NULL;
}

static void close_arc(struct counter *counter, const struct visit *visit)
{
	struct arc *arc = op_table_at(&counter->arcs, visit->arc);
	struct pp_row *callee = counter->functions[visit->symbol_id].block;

	if (callee && !--callee->below[PP_CALLERS].open_frames)
		add(counter, callee->below[PP_CALLERS].totals, visit->sum);
	if (--arc->open_frames)
		return;
	if (arc->among_callees)
		add(counter, arc->among_callees->amounts, visit->sum);
	if (arc->among_callers)
		add(counter, arc->among_callers->amounts, visit->sum);
}

static struct op_error *enter(struct counter *counter, struct visit visit)
{
	const struct function *function = &counter->functions[visit.symbol_id];

	OP_TRY(meet_function(counter, visit.symbol_id));
	if (counter->visits.count)
		OP_TRY(open_arc(counter, counter->visits.items[counter->visits.count - 1].symbol_id,
				visit.symbol_id, &visit.arc));
	if (function->block)
		function->block->below[PP_CALLEES].open_frames++;
	if (function->block && visit.sum.samples)
		add(counter, function->self->amounts, visit.sum);
	return op_vector_push(&counter->visits, visit);
}

static struct op_error *enter_path(struct counter *counter, uint32_t index)
{
	const struct pp_path *path = &counter->paths.all.items[index];

	for (size_t i = 0; i < path->length; i++) {
		const struct pp_symbol *symbol = pp_path_label(&counter->paths, path, i);
		struct visit visit = { PP_ROOT, OP_NONE, .symbol_id = symbol->id };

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
	struct pp_row *block = counter->functions[visit->symbol_id].block;

	if (counter->visits.count) {
		close_arc(counter, visit);
		pp_amount_add(&counter->visits.items[counter->visits.count - 1].sum, visit->sum);
	}
	if (block && !--block->below[PP_CALLEES].open_frames)
		add(counter, block->below[PP_CALLEES].totals, visit->sum);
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
		struct link *links = counter->links;

		links[PP_ROOT] = (struct link){ .group = ++counter->group };
		counter->sample = samples[next];
		for (; next < count && are_alike(&counter->sample, &samples[next]); next++)
			link_paths(counter, counter->paths.ends[PP_CURRENT][next],
				   samples[next].amount);
		for (uint32_t at = links[PP_ROOT].first_callee; at != PP_ROOT;
		     at = links[at].next_sibling)
			OP_TRY(walk(counter, at));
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
	struct counter counter = { .report = report, .arcs = OP_TABLE_INIT(struct arc, group) };

	OP_TRY(pp_paths_init(&counter.paths, model,
			     (struct pp_labeller){ label_with_symbol, .takes_excluded = true }));
	counter.functions = calloc(model->symbols.count, sizeof(*counter.functions));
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
	struct pp_row *block, *self, *row;

	if (function->excluded)
		return NULL;
	OP_TRY(pp_report_row(report, &report->rows, sample, function, false, &block));
	OP_TRY(pp_report_row(report, &block->below[PP_CALLEES], sample, function, true, &self));
	OP_TRY(pp_report_row(report, &block->below[role], sample, other, false, &row));
	pp_amounts_add(report->model, row->amounts, sample);
	pp_amounts_add(report->model, block->below[role].totals, sample);
	return NULL;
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
