// SPDX-License-Identifier: GPL-2.0-or-later
/*
 * Some options work on stacks even if the report shows none. The model is then loaded with more
 * detail than the query asks for, and is cut back to that once the options have had their effect.
 */
#include "cli/message.h"
#include "pp/load/steps.h"

static bool chooses_stacks(const struct pp_filter *filter)
{
	return filter->focus.words.count || filter->ignore.words.count;
}

static bool changes_stacks(const struct pp_filter *filter)
{
	return chooses_stacks(filter) || filter->hides_kernel ||
	       filter->charge == PP_CHARGE_PROGRAM;
}

static bool may_select(const struct pp_spec *spec, const char *event)
{
	const struct pp_term *term = &spec->terms[PP_TAG_EVENT];

	op_vector_for_each(value, &term->values) {
		if (!strcmp(value->text, event) || !strcmp(value->text, "all"))
			return true;
	}
	return !term->values.count;
}

bool pp_stacks_charge_waits(const struct pp_sessions *sessions, const struct pp_query *query,
			    const struct pp_spec *spec)
{
	if (query->filter.charge != PP_CHARGE_USUAL ||
	    (query->detail.depth == PP_DEPTH_STACKS && !query->detail.is_flat_view))
		return false;
	op_vector_for_each(session, &sessions->all) {
		op_vector_for_each(event, &session->profile->events) {
			if (pp_event_is_waiting(&(struct pp_event){ .stored = event }) &&
			    may_select(spec, event->name))
				return true;
		}
	}
	return false;
}

struct pp_detail pp_stacks_detail(const struct pp_query *query, bool charges_waits)
{
	struct pp_detail detail = query->detail;

	if (charges_waits || changes_stacks(&query->filter))
		detail.depth = PP_DEPTH_STACKS;
	return detail;
}

static void warn_without_callers(const struct pp_model *model, const struct pp_filter *filter)
{
	const char *option = filter->hides_kernel ? "--hide-kernel" : "--charge";

	if (chooses_stacks(filter))
		option = filter->focus.words.count ? "--focus" : "--ignore";
	cli_warn(
		"these samples have no callers, so %s sees only the sampled function; record with %s",
		option, pp_model_callers_remedy(model));
}

/* Only inlined frames keep their callers. */
static void flatten(struct pp_model *model)
{
	for (uint32_t frame = OP_STACK_ROOTS; frame < model->frames.count; frame++) {
		if (model->frames.items[frame].frame != OP_NONE &&
		    !pp_frame_place(model, frame)->symbol->inlined)
			model->frames.items[frame].parent = 0;
	}
}

/* The line to charge may be that of a call whose code, from a system header, was inlined. */
static struct op_error *charge(struct pp_model *model, const struct pp_query *query,
			       bool waits_only)
{
	bool looks_inside = query->detail.lines && !query->detail.inlined;

	if (looks_inside)
		OP_TRY(pp_inlined_expand_programs(model));
	OP_TRY(pp_charge_program(model, waits_only));
	return looks_inside ? pp_inlined_fold(model) : NULL;
}

struct op_error *pp_stacks_apply(struct pp_model *model, const struct pp_query *query,
				 bool charges_waits, pp_arc_list *arcs)
{
	const struct pp_filter *filter = &query->filter;

	if (changes_stacks(filter) && !query->live && !pp_model_has_callers(model))
		warn_without_callers(model, filter);
	/* OProfile's arcs are not part of any stack. */
	if (chooses_stacks(filter)) {
		arcs->count = 0;
		OP_TRY(pp_focus_apply(model, query));
	}
	if (charges_waits || filter->charge == PP_CHARGE_PROGRAM)
		OP_TRY(charge(model, query, charges_waits));
	if (filter->hides_kernel)
		OP_TRY(pp_charge_hide_kernel(model, arcs));
	if (query->detail.depth < pp_stacks_detail(query, charges_waits).depth)
		flatten(model);
	return NULL;
}
