// SPDX-License-Identifier: GPL-2.0-or-later
/* pp_model_load(): reads the sessions, imports their selected counts, and finishes the model. */
#include "pp/load/load.h"

#include "cli/message.h"
#include "pp/load/session.h"
#include "pp/load/steps.h"

#define FEWEST_BATCHES 4
/* A shorter recording may have met one phase of the program alone, however many batches it has. */
#define SHORTEST_SPAN_NS (4 * OP_NS_PER_SECOND)

static bool is_same_event(const struct op_stored_event *a, const struct op_stored_event *b,
			  unsigned int merge)
{
	return !strcmp(a->name, b->name) && a->count == b->count && a->frequency == b->frequency &&
	       a->kernel == b->kernel && a->user == b->user && a->timed == b->timed &&
	       (a->unit_mask == b->unit_mask || (merge & PP_MERGE_UNIT_MASK));
}

static struct op_error *add_event(struct pp_model *model, unsigned int merge,
				  const struct op_stored_event *stored, struct pp_amount recorded,
				  uint32_t *id)
{
	for (*id = 0; *id < model->events.count; ++*id) {
		if (is_same_event(model->events.items[*id]->stored, stored, merge))
			break;
	}
	if (*id == model->events.count) {
		struct pp_event fresh = { .id = *id, .stored = stored };
		struct pp_event *copy = op_arena_copy(&model->arena, &fresh, sizeof(fresh));

		OP_TRY(copy ? op_vector_push(&model->events, copy) : op_error_no_memory());
	}

	struct pp_event *event = model->events.items[*id];

	pp_amount_add(&event->recorded, recorded);
	event->count = pp_event_count(stored, event->recorded);
	event->merged_masks |= event->stored->unit_mask != stored->unit_mask;
	return NULL;
}

/* `event` is the model's id for the count's event, which serves as its column for now. */
static struct op_error *add_count(struct pp_import *import, struct pp_selector *selector,
				  const struct op_count *count, uint32_t event)
{
	const struct op_context *context = &selector->profile->contexts.items[count->context];
	struct pp_sample sample = { .column = event,
				    .period = (uint32_t)import->model->periods.count - 1,
				    .separation = PP_NO_SEPARATION };
	bool selected;

	OP_TRY(pp_selector_test(selector, count, &selected));
	if (!selected)
		return NULL;
	if (!(import->query->layout.merge & PP_MERGE_LIB))
		sample.separation = pp_selector_separation(selector, context);
	return pp_import_count(import, count, sample);
}

/* The period's counts start at `first`. */
static struct op_error *add_period(struct pp_import *import, struct pp_selector *selector,
				   const uint32_t *event_of, size_t first, struct op_period period)
{
	OP_TRY(op_vector_push(&import->model->periods,
			      (struct pp_period){ import->session, period, 0 }));
	for (size_t i = first; i < period.counts_end; i++) {
		const struct op_count *count = &selector->profile->counts.items[i];

		OP_TRY(add_count(import, selector, count, event_of[count->event]));
	}
	return NULL;
}

static bool starts_session(const struct pp_model *model, const struct pp_period *period)
{
	return period == model->periods.items || period->session != period[-1].session ||
	       period->session->periods_are_sessions;
}

static bool starts_step(const struct pp_model *model, const struct pp_period *period)
{
	return period == model->periods.items || !period->time.joins_previous;
}

static bool is_short(const struct pp_model *model)
{
	double span_ns = 0;

	op_vector_for_each(period, &model->periods) {
		bool goes_on =
			period > model->periods.items && period[-1].time.run == period->time.run;

		span_ns += (double)period->time.end_ns -
			   (double)(goes_on ? period[-1].time.end_ns : period->time.start_ns);
	}
	return model->batches < FEWEST_BATCHES ||
	       (model->sampled_sessions == 1 && span_ns < (double)SHORTEST_SPAN_NS);
}

static void assign_batches(struct pp_model *model)
{
	size_t part = SIZE_MAX, steps = 0;

	op_vector_for_each(period, &model->periods) {
		model->sampled_sessions += starts_session(model, period);
		steps += starts_step(model, period);
	}

	bool by_session = model->sampled_sessions > 1;
	size_t parts = by_session ? model->sampled_sessions : steps;

	model->batches = OP_MIN(parts, PP_MOST_BATCHES);
	op_vector_for_each(period, &model->periods) {
		part += by_session ? starts_session(model, period) : starts_step(model, period);
		period->batch = (uint32_t)(part * model->batches / OP_MAX(parts, 1));
	}
	model->is_short = is_short(model);
}

static struct op_error *list_sampled_periods(struct pp_model *model)
{
	/* By event: one more than the period that was listed last. */
	OP_AUTO_FREE uint32_t *listed = calloc(model->events.count, sizeof(*listed));

	if (!listed)
		return op_error_no_memory();
	op_vector_for_each(sample, &model->samples) {
		struct pp_sampled_period entry = { model->events.items[sample->column],
						   sample->period };

		if (listed[sample->column] != sample->period + 1)
			OP_TRY(op_vector_push(&model->sampled_periods, entry));
		listed[sample->column] = sample->period + 1;
	}
	return NULL;
}

static struct op_error *add_session(struct pp_import *import, struct pp_session *session,
				    struct pp_spec *spec)
{
	struct pp_model *model = import->model;
	const struct op_profile *profile = session->profile;
	OP_SCOPED(pp_selector_deinit) struct pp_selector selector = { 0 };
	OP_AUTO_FREE uint32_t *event_of = calloc(profile->events.count + 1, sizeof(*event_of));
	size_t before = model->samples.count;
	size_t arcs_before = import->arcs->count;
	size_t periods_before = model->periods.count;

	if (!event_of)
		return op_error_no_memory();
	OP_TRY(pp_selector_init(&selector, profile, &import->query->filter, spec));
	OP_TRY(pp_import_begin_session(import, session));
	for (size_t i = 0; i < profile->events.count; i++)
		OP_TRY(add_event(model, import->query->layout.merge, &profile->events.items[i],
				 selector.recorded[i], &event_of[i]));
	op_vector_for_each(period, &profile->periods)
		OP_TRY(add_period(import, &selector, event_of,
				  period == profile->periods.items ? 0 : period[-1].counts_end,
				  *period));
	if (!profile->periods.count) {
		struct pp_time_span span = pp_recorded_span(profile);

		OP_TRY(add_period(import, &selector, event_of, 0,
				  (struct op_period){ OP_NONE, span.start_ns, span.end_ns,
						      .counts_end = profile->counts.count }));
	}
	OP_TRY(pp_import_end_session(import));
	/* A session without selected samples gets no periods, or it would be an empty batch. */
	if (model->samples.count == before && import->arcs->count == arcs_before)
		model->periods.count = periods_before;
	if (!spec->terms[PP_TAG_TIME].values.count || session->selected.count || session->remote)
		OP_TRY(pp_periods_find_covered(session));
	if (pp_spec_chooses_samples(spec))
		OP_TRY(pp_notes_drop_unrelated(session->profile, import->image_of));
	if (!model->run && profile->runs.count)
		model->run = &profile->runs.items[profile->runs.count - 1];
	if (import->query->verbosity.verbose)
		cli_note(
			"%s: %zu runs, %zu events, %zu images, %zu counts, which come to %zu entries",
			session->folder, profile->runs.count, profile->events.count,
			profile->images.count, profile->counts.count,
			model->samples.count - before);
	return NULL;
}

static struct op_error *add_sessions(struct pp_model *model, const struct pp_query *query,
				     struct pp_spec *spec, pp_arc_list *arcs)
{
	OP_SCOPED(pp_import_deinit) struct pp_import import = pp_import_into(model, query, arcs);

	OP_TRY(pp_sessions_require_samples(&model->sessions));
	op_vector_for_each(session, &model->sessions.all)
		OP_TRY(add_session(&import, session, spec));
	return NULL;
}

static bool needs_addresses(const struct pp_model *model)
{
	op_vector_for_each(session, &model->sessions.all)
		if (session->needs_addresses)
			return true;
	return false;
}

static struct op_error *finish(struct pp_model *model, const struct pp_query *query,
			       pp_arc_list *arcs)
{
	if (query->timeline.wanted) {
		assign_batches(model);
		OP_TRY(list_sampled_periods(model));
	}
	if (query->detail.inlined)
		OP_TRY(pp_inlined_expand(model));
	OP_TRY(pp_labels_assign(model));
	OP_TRY(pp_stacks_apply(model, query, model->sessions.charges_waits, arcs));
	if (!query->detail.is_flat_view)
		OP_TRY(pp_functions_filter(model, query));
	OP_TRY(pp_images_weigh(model));
	if (query->detail.samples_follow_weight)
		OP_TRY(pp_resample(model));
	if (query->layout.keys.count)
		OP_TRY(pp_groups_assign(model, query));
	OP_TRY(pp_columns_assign(model, &query->layout, arcs));
	/* Total costs are shares of all samples, so there the filter only chooses rows. */
	return query->detail.is_flat_view ? pp_functions_filter(model, query) : NULL;
}

/* Stops early if the model then needs_addresses(), or needs stacks that were not loaded. */
static struct op_error *fill(struct pp_model *model, const struct pp_query *query,
			     struct pp_spec *spec, pp_arc_list *arcs)
{
	struct pp_sessions *sessions = &model->sessions;
	struct pp_query deeper = *query;

	deeper.detail = pp_stacks_detail(query, sessions->charges_waits);
	OP_TRY(query->loader ? query->loader->load(query->loader, &deeper, spec, sessions) :
			       pp_sessions_load(sessions, &deeper, spec));
	if (!sessions->is_repeated)
		sessions->charges_waits = pp_stacks_charge_waits(sessions, query, spec);
	if (sessions->charges_waits && deeper.detail.depth < PP_DEPTH_STACKS)
		return NULL;

	struct op_error *error = add_sessions(model, &deeper, spec, arcs);

	if (needs_addresses(model))
		return error;
	/* Only now is it known which notes bear on the selection. */
	error = op_error_first(error, pp_images_weigh(model));
	if (!query->live)
		pp_model_warn(model, &query->verbosity);
	OP_TRY(error);
	OP_TRY(pp_sessions_require_events(&model->sessions, spec));
	OP_TRY(pp_spec_check(spec));
	if (!model->samples.count)
		return op_error_create(
			OP_ERROR_NOT_FOUND,
			"no sample is left by all the terms%s together; try with fewer of them",
			query->filter.exclude_dependent ? " and --exclude-dependent" : "");
	if (!model->run)
		return op_error_create(OP_ERROR_INVALID,
				       "the session is damaged: it has samples but no run");
	return finish(model, query, arcs);
}

static struct op_error *load(const struct pp_query *query, struct pp_sessions how,
			     struct pp_spec *spec, pp_arc_list *arcs, struct pp_model **model)
{
	OP_AUTO(pp_model_destroy) struct pp_model *fresh = calloc(1, sizeof(*fresh));
	OP_SCOPED(op_vector_deinit) pp_arc_list unwanted = { 0 };

	if (!fresh)
		return op_error_no_memory();
	fresh->sessions = how;
	fresh->search = &query->search;
	fresh->demangling = query->detail.demangling;
	fresh->live = query->live;
	fresh->quiet = query->verbosity.quiet;
	OP_TRY(fill(fresh, query, spec, arcs ? arcs : &unwanted));
	*model = op_steal(fresh);
	return NULL;
}

struct op_error *pp_model_load(const struct pp_query *query, struct pp_spec *spec,
			       pp_arc_list *arcs, struct pp_model **model)
{
	struct pp_detail detail = pp_stacks_detail(query, false);
	struct pp_sessions how = { .detail = OP_DETAIL_STACKS };

	if (detail.tasks || pp_spec_chooses_tasks(spec))
		how.detail = OP_DETAIL_TASKS;
	else if (detail.depth < PP_DEPTH_STACKS && detail.without_addresses)
		how.detail = OP_DETAIL_FUNCTIONS;
	OP_TRY(load(query, how, spec, arcs, model));
	if ((*model)->columns.count)
		return NULL;
	/* The first attempt has found that it needs more of the sessions. */
	how.detail = how.detail == OP_DETAIL_FUNCTIONS ? OP_DETAIL_STACKS : how.detail;
	how.is_repeated = true;
	how.charges_waits = (*model)->sessions.charges_waits;
	pp_model_destroy(op_steal(*model));
	return load(query, how, spec, arcs, model);
}
