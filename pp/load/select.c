// SPDX-License-Identifier: GPL-2.0-or-later
#include "pp/load/session.h"

struct verdict {
	uint32_t event;
	uint32_t context;
	uint32_t image;
	bool selected;
};

/* Naming the kernel in a specification selects its image, and not all that kernel threads ran. */
static bool can_be_program(const struct op_stored_image *image)
{
	return image->kind != OP_IMAGE_KERNEL;
}

struct op_error *pp_selector_init(struct pp_selector *selector, const struct op_profile *profile,
				  const struct pp_filter *filter, struct pp_spec *spec)
{
	*selector = (struct pp_selector){
		.profile = profile,
		.filter = filter,
		.spec = spec,
		.takes_all = !pp_spec_chooses_samples(spec) && !filter->exclude_dependent,
		.named = calloc(profile->images.count + 1, sizeof(bool)),
		.recorded = calloc(profile->events.count + 1, sizeof(struct pp_amount)),
		.verdicts = OP_TABLE_INIT(struct verdict, selected),
	};
	if (!selector->named || !selector->recorded)
		return op_error_no_memory();
	op_vector_for_each(image, &profile->images)
		selector->named[image - profile->images.items] =
			can_be_program(image) && pp_spec_names_program(spec, image);
	op_vector_for_each(run, &profile->runs)
		selector->separation |= run->separation;
	if (filter->overrides_separation)
		selector->separation = filter->separation;
	op_vector_for_each(count, &profile->counts) {
		if (!op_count_is_arc(count))
			pp_amount_add(&selector->recorded[count->event],
				      (struct pp_amount){ count->samples, count->weight });
	}
	return NULL;
}

void pp_selector_deinit(struct pp_selector *selector)
{
	free(selector->named);
	free(selector->recorded);
	op_table_deinit(&selector->verdicts);
}

uint32_t pp_selector_separation(const struct pp_selector *selector,
				const struct op_context *context)
{
	if (pp_is_idle_program(&selector->profile->images.items[context->application]) ||
	    (selector->named[context->application] && !selector->filter->overrides_separation))
		return OP_SEPARATE_KERNEL;
	return selector->separation;
}

uint64_t pp_event_count(const struct op_stored_event *event, struct pp_amount recorded)
{
	if (event->count || !recorded.samples)
		return event->count;
	return recorded.weight / recorded.samples +
	       (recorded.weight % recorded.samples > (recorded.samples - 1) / 2);
}

static struct op_error *judge(struct pp_selector *selector, struct verdict *verdict)
{
	const struct op_profile *profile = selector->profile;
	const struct op_stored_event *event = &profile->events.items[verdict->event];
	const struct op_context *context = &profile->contexts.items[verdict->context];
	const struct op_stored_image *image = &profile->images.items[verdict->image];
	const struct op_stored_image *program = &profile->images.items[context->application];
	bool is_filed =
		pp_is_filed_under_program(image->kind, pp_selector_separation(selector, context));
	bool is_dependent = image != program && (is_filed || selector->named[context->application]);
	struct pp_facts facts = {
		.event = event,
		.count = pp_event_count(event, selector->recorded[verdict->event]),
		.context = context,
		.program = can_be_program(program) ? program : NULL,
		.application = is_filed ? program : image,
		.image = image,
	};

	OP_TRY(pp_spec_match(selector->spec, &facts, &verdict->selected));
	if (selector->filter->exclude_dependent && is_dependent)
		verdict->selected = false;
	return NULL;
}

struct op_error *pp_selector_test(struct pp_selector *selector, const struct op_count *count,
				  bool *selected)
{
	const struct op_profile *profile = selector->profile;

	if (count->stack < OP_STACK_ROOTS)
		return op_error_create(OP_ERROR_INVALID,
				       "the session is damaged: a sample has no address");
	*selected = true;
	if (selector->takes_all)
		return NULL;

	const struct op_frame *frame =
		&profile->frames.items[profile->stacks.items[count->stack].frame];
	struct verdict key = { count->event, count->context, frame->image, false };
	bool added;
	struct verdict *verdict = op_table_insert(&selector->verdicts, &key, &added);

	if (!verdict)
		return op_error_no_memory();
	if (added)
		OP_TRY(judge(selector, verdict));
	*selected = verdict->selected;
	return NULL;
}
