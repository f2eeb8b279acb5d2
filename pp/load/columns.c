// SPDX-License-Identifier: GPL-2.0-or-later
/* The columns of a model. */
#include "pp/load/steps.h"

struct column_entry {
	uint32_t event;
	uint32_t tgid;
	uint32_t tid;
	uint32_t cpu;
	uint32_t index;
};

static struct column_entry key_of(const struct pp_layout *layout, struct pp_sample *sample)
{
	const struct op_context *context = sample->context;
	uint32_t tgid = layout->merge & PP_MERGE_TGID ? OP_NONE : context->tgid;
	uint32_t tid = layout->merge & (PP_MERGE_TID | PP_MERGE_TGID) ? OP_NONE : context->tid;
	bool apart = layout->threads_in_samples;

	sample->tgid = apart ? tgid : OP_NONE;
	sample->tid = apart ? tid : OP_NONE;
	return (struct column_entry){ sample->column, apart ? OP_NONE : tgid, apart ? OP_NONE : tid,
				      layout->merge & PP_MERGE_CPU ? OP_NONE : context->cpu, 0 };
}

static int compare_columns(const void *left, const void *right)
{
	const struct pp_column *a = left, *b = right;

	return OP_ORDER_BY(OP_COMPARE(a->event->id, b->event->id), OP_COMPARE(a->tgid, b->tgid),
			   OP_COMPARE(a->tid, b->tid), OP_COMPARE(a->cpu, b->cpu));
}

static unsigned int find_axes(const struct pp_model *model)
{
	const struct pp_column *first = model->columns.items;
	unsigned int axes = 0;
	bool threads_differ = false;
	bool only_leaders = true;

	op_vector_for_each(column, &model->columns) {
		axes |= column->event != first->event ? PP_AXIS_EVENT : 0;
		axes |= column->cpu != first->cpu ? PP_AXIS_CPU : 0;
		threads_differ |= column->tgid != first->tgid || column->tid != first->tid;
		only_leaders &= column->tid == OP_NONE || column->tid == column->tgid;
	}
	if (threads_differ)
		axes |= only_leaders ? PP_AXIS_TGID : PP_AXIS_TID;
	return axes;
}

static void count_sample(struct pp_column *column, const struct pp_sample *sample)
{
	pp_amount_add(&column->total, sample->amount);
	if (sample->root != OP_STACK_FLAT)
		column->stacks += sample->amount.samples;
	if (sample->root == OP_STACK_COMPLETE)
		column->complete_stacks += sample->amount.samples;
}

/* An arc makes no column, and is dropped if no sample has made one for it. */
static void assign_arcs(const struct pp_layout *layout, const struct op_table *columns,
			pp_arc_list *arcs)
{
	size_t kept = 0;

	op_vector_for_each(arc, arcs) {
		struct column_entry key = key_of(layout, &arc->sample);
		const struct column_entry *entry = op_table_find(columns, &key);

		if (entry) {
			arc->sample.column = entry->index;
			arcs->items[kept++] = *arc;
		}
	}
	arcs->count = kept;
}

struct op_error *pp_columns_assign(struct pp_model *model, const struct pp_layout *layout,
				   pp_arc_list *arcs)
{
	OP_SCOPED(op_table_deinit)
	struct op_table table = OP_TABLE_INIT(struct column_entry, index);

	op_vector_for_each(sample, &model->samples) {
		struct column_entry key = key_of(layout, sample);
		struct pp_column column = { .event = model->events.items[key.event],
					    .tgid = key.tgid,
					    .tid = key.tid,
					    .cpu = key.cpu };
		bool added;

		if (!op_table_insert(&table, &key, &added))
			return op_error_no_memory();
		if (added)
			OP_TRY(op_vector_push(&model->columns, column));
	}
	op_vector_sort(&model->columns, compare_columns);
	op_vector_for_each(column, &model->columns) {
		struct column_entry key = { column->event->id, column->tgid, column->tid,
					    column->cpu, 0 };
		struct column_entry *entry = op_table_find(&table, &key);

		entry->index = (uint32_t)(column - model->columns.items);
	}
	op_vector_for_each(sample, &model->samples) {
		struct column_entry key = key_of(layout, sample);

		sample->column = ((struct column_entry *)op_table_find(&table, &key))->index;
		if (!sample->place->symbol->excluded)
			count_sample(&model->columns.items[sample->column], sample);
	}
	assign_arcs(layout, &table, arcs);
	model->axes = find_axes(model);
	return NULL;
}

/* The first old column that has the event's name and no place yet, or the number of columns. */
static size_t find_partner(const struct pp_model *old, const uint32_t *place_of,
			   const struct pp_event *event)
{
	size_t i = 0;

	while (i < old->columns.count &&
	       (place_of[i] != OP_NONE ||
		strcmp(old->columns.items[i].event->stored->name, event->stored->name) != 0))
		i++;
	return i;
}

static struct op_error *add_empty_column(struct pp_model *model, const struct pp_event *event)
{
	return op_vector_push(
		&model->columns,
		(struct pp_column){ event, OP_NONE, OP_NONE, .cpu = OP_NONE, .is_filler = true });
}

struct op_error *pp_columns_align(struct pp_model *current, struct pp_model *old,
				  pp_arc_list *old_arcs)
{
	size_t count = old->columns.count;
	OP_AUTO_FREE uint32_t *place_of = malloc(count * sizeof(*place_of));
	OP_AUTO_FREE struct pp_column *before = malloc(count * sizeof(*before));
	bool shares_event = false;

	if (!place_of || !before)
		return op_error_no_memory();
	memset(place_of, 0xff, count * sizeof(*place_of));
	for (uint32_t place = 0; place < current->columns.count; place++) {
		size_t partner = find_partner(old, place_of, current->columns.items[place].event);

		if (partner < count)
			place_of[partner] = place;
		shares_event |= partner < count;
	}
	if (!shares_event || (current->axes | old->axes) & ~(unsigned int)PP_AXIS_EVENT)
		return NULL;
	for (size_t i = 0; i < count; i++) {
		before[i] = old->columns.items[i];
		if (place_of[i] != OP_NONE)
			continue;
		place_of[i] = (uint32_t)current->columns.count;
		OP_TRY(add_empty_column(current, before[i].event));
	}
	old->columns.count = 0;
	op_vector_for_each(column, &current->columns)
		OP_TRY(add_empty_column(old, column->event));
	for (size_t i = 0; i < count; i++)
		old->columns.items[place_of[i]] = before[i];
	op_vector_for_each(sample, &old->samples)
		sample->column = place_of[sample->column];
	op_vector_for_each(arc, old_arcs)
		arc->sample.column = place_of[arc->sample.column];
	current->axes = old->axes = find_axes(current);
	return NULL;
}

static bool has_unused_event(const struct pp_model *model, const struct op_stored_event *wanted)
{
	op_vector_for_each(event, &model->events) {
		if (!strcmp((*event)->stored->name, wanted->name) &&
		    (*event)->stored->unit_mask == wanted->unit_mask &&
		    !pp_event_has_column(model, *event))
			return true;
	}
	return false;
}

struct op_error *pp_columns_require_recorded(const struct pp_model *model, const char *side)
{
	op_vector_for_each(column, &model->columns) {
		if (column->is_filler && !has_unused_event(model, column->event->stored))
			return op_error_create(
				OP_ERROR_INVALID,
				"the %s profile did not record %s; choose what both have with event:",
				side, column->event->stored->name);
	}
	return NULL;
}
