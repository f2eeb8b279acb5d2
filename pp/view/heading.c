// SPDX-License-Identifier: GPL-2.0-or-later
/* The line that stands for the preamble on a terminal. */
#include <inttypes.h>

#include "cli/duration.h"
#include "libop/store/loss.h"
#include "pp/view/views.h"

static void append_duration(const struct pp_model *model, struct op_buffer *text)
{
	double ns = 0;
	size_t runs = 0;

	op_vector_for_each(session, &model->sessions.all) {
		/* A fleet's machines record at the same time, so a sum would mislead. */
		if (session->remote)
			return;
		op_vector_for_each(part, &session->covered) {
			ns += (double)(part->end_ns - part->start_ns);
			runs += part == session->covered.items || part->run != part[-1].run;
		}
	}
	if (ns <= 0)
		return;
	op_buffer_append_text(text, cli_duration_text((int64_t)OP_MIN(ns, 4e18)).text);
	if (runs > 1)
		op_buffer_printf(text, " in %zu runs", runs);
	op_buffer_append_text(text, ", ");
}

static void append_events(const struct pp_model *model, struct op_buffer *text)
{
	const char *separator = "";

	op_vector_for_each(entry, &model->events) {
		const struct pp_event *event = *entry;
		const struct op_stored_event *stored = event->stored;
		uint64_t samples = 0;

		if (!pp_event_has_column(model, event))
			continue;
		op_vector_for_each(column, &model->columns)
			samples += column->event == event ? column->total.samples : 0;
		op_buffer_printf(text, "%s%" PRIu64 " %sof %s", separator, samples,
				 *separator ? "" : "samples ", stored->name);
		if (!event->merged_masks && pp_event_sums_argument(event))
			op_buffer_printf(text, ":%s", stored->mask_description);
		else if (stored->unit_mask && !event->merged_masks)
			op_buffer_printf(text, ":%#" PRIx64, stored->unit_mask);
		if (stored->kernel != stored->user)
			op_buffer_printf(text, " (%s only)", stored->kernel ? "kernel" : "user");
		separator = " and ";
	}
}

static void append_losses(const struct pp_model *model, struct op_buffer *text)
{
	uint64_t lost = 0;

	op_vector_for_each(session, &model->sessions.all)
		op_vector_for_each(loss, &session->profile->losses)
			lost += strcmp(loss->cause, OP_LOSS_FILTERED) != 0 ? loss->samples : 0;
	op_buffer_printf(text, ", %" PRIu64 " lost", lost);
}

void pp_heading_describe(const struct pp_model *model, struct op_buffer *text)
{
	double stacks = 0, complete = 0;

	/* --live has a line of its own for the time and the losses. */
	if (!model->live)
		append_duration(model, text);
	append_events(model, text);
	if (!model->live)
		append_losses(model, text);
	op_vector_for_each(column, &model->columns) {
		stacks += (double)column->stacks;
		complete += (double)column->complete_stacks;
	}
	/* Rounded down, so that 100% means all. */
	if (stacks > 0)
		op_buffer_printf(text, ", %g%% of stacks whole",
				 (int)(1000 * complete / stacks) / 10.0);
}
