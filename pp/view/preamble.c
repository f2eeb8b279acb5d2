// SPDX-License-Identifier: GPL-2.0-or-later
/* The lines that say what was sampled, and what each column is. */
#include "pp/view/views.h"

#include <inttypes.h>

bool pp_event_is_timer(const struct pp_event *event)
{
	return !strcmp(event->stored->name, "TIMER");
}

static void describe_sources(const struct pp_model *model, struct op_buffer *text)
{
	OP_SCOPED(pp_list_deinit) struct pp_list sources = { 0 };

	op_vector_for_each(session, &model->sessions.all) {
		op_vector_for_each(run, &session->profile->runs) {
			OP_AUTO_FREE char *source = op_text_format(
				"%s%s%s", run->source, *run->backend ? "/" : "", run->backend);

			if (!source || (*source && !pp_list_has(&sources, source) &&
					!op_succeeds(pp_list_add(&sources, source))))
				text->failed = true;
		}
	}
	if (sources.words.count)
		op_buffer_append_text(text, ", source ");
	pp_list_join(&sources, " and ", SIZE_MAX, text);
}

/* Source and precision join OProfile's lines, since scripts count those. */
static void describe_machine(const struct pp_model *model, struct op_buffer *text)
{
	const struct op_run *run = model->run;
	const char *name = *run->cpu_name ? run->cpu_name : run->architecture;

	op_buffer_printf(text, "CPU: %s", *name ? name : "unknown");
	if (run->cpu_khz)
		op_buffer_printf(text, ", speed %g MHz (estimated)", run->cpu_khz / 1000.0);
	describe_sources(model, text);
}

/* Rounded down, so that 100% means all. */
static void describe_stacks(const struct pp_model *model, const struct pp_event *event,
			    struct op_buffer *text)
{
	double stacks = 0, complete = 0;

	op_vector_for_each(column, &model->columns) {
		if (column->event == event) {
			stacks += (double)column->stacks;
			complete += (double)column->complete_stacks;
		}
	}
	if (stacks > 0)
		op_buffer_printf(text, "; %.1f%% of stacks complete",
				 (int)(1000 * complete / stacks) / 10.0);
}

static void describe_event(const struct pp_model *model, const struct pp_event *event,
			   struct op_buffer *text)
{
	const struct op_stored_event *stored = event->stored;

	if (pp_event_is_timer(event)) {
		op_buffer_append_text(text, "Profiling through timer interrupt");
		describe_stacks(model, event, text);
		return;
	}
	op_buffer_printf(text, "Counted %s events (%s", stored->name,
			 *stored->description ? stored->description : stored->name);
	if (pp_event_is_waiting(event))
		op_buffer_append_text(text, "; shown in ms");
	if (stored->frequency)
		op_buffer_printf(text, "; %" PRIu32 " Hz", stored->frequency);
	if (stored->kernel != stored->user)
		op_buffer_printf(text, "; %s only", stored->kernel ? "kernel" : "user");
	/* OProfile's sample files have no source, and know no precision. */
	if (*model->run->source)
		op_buffer_printf(text, "; precision %" PRIu32, stored->precise);
	describe_stacks(model, event, text);
	if (event->merged_masks)
		op_buffer_append_text(text, ") with multiple unit masks");
	else
		op_buffer_printf(text, ") with a unit mask of 0x%02" PRIx64 " (%s)",
				 stored->unit_mask,
				 *stored->mask_description ?
					 stored->mask_description :
					 (stored->unit_mask ? "no description" : "No unit mask"));
	op_buffer_printf(text, " count %" PRIu64, event->count);
}

static void append_id(struct op_buffer *text, const char *before, uint32_t id)
{
	if (id == OP_NONE)
		op_buffer_printf(text, "%sall", before);
	else
		op_buffer_printf(text, "%s%" PRIu32, before, id);
}

static void describe_column(const struct pp_model *model, const struct pp_column *column,
			    struct op_buffer *text)
{
	if (model->axes & PP_AXIS_TID)
		append_id(text, "Processes with a thread ID of ", column->tid);
	if (model->axes & PP_AXIS_TGID)
		append_id(text, "Processes with a thread group ID of ", column->tgid);
	if (model->axes & PP_AXIS_CPU)
		append_id(text, text->size ? " on CPU " : "Samples on CPU ", column->cpu);
	if (model->axes & PP_AXIS_EVENT)
		op_buffer_printf(text, ", event %s:%" PRIu64, column->event->stored->name,
				 column->event->count);
}

static void move_line(struct op_buffer *text, const char *prefix, struct pp_line *line)
{
	pp_line_name(line, prefix);
	pp_line_name(line, op_buffer_text(text));
	pp_line_end(line);
	line->text.failed |= text->failed;
	op_buffer_truncate(text, 0);
}

void pp_preamble_append(const struct pp_model *model, const char *prefix, struct pp_line *line)
{
	OP_AUTO_BUFFER struct op_buffer text = { 0 };

	(pp_output_is_on_screen() ? pp_heading_describe : describe_machine)(model, &text);
	move_line(&text, prefix, line);
	op_vector_for_each(event, &model->events) {
		if (pp_output_is_on_screen() || !pp_event_has_column(model, *event))
			continue;
		describe_event(model, *event, &text);
		move_line(&text, prefix, line);
	}
	if (!(model->axes & ~(unsigned int)PP_AXIS_EVENT))
		return;
	op_vector_for_each(column, &model->columns) {
		describe_column(model, column, &text);
		move_line(&text, prefix, line);
	}
}

static void name_term(const struct pp_column *column, struct pp_line *line)
{
	pp_line_printf(line, "%s", column->event->stored->timed ? "ms of " : "");
	pp_line_name(line, column->event->stored->name);
}

void pp_ratio_append_legend(const struct pp_ratio *ratio, const struct pp_amount *totals,
			    struct pp_line *line)
{
	if (!ratio->numerator)
		return;
	pp_line_printf(line, "ratio: ");
	name_term(ratio->numerator, line);
	pp_line_printf(line, " per ");
	name_term(ratio->denominator, line);
	if (totals) {
		pp_line_printf(line, ", overall ");
		pp_line_ratio(line, ratio, totals, 0);
	}
	pp_line_end(line);
}

const char *pp_column_unit(const struct pp_column *column)
{
	if (pp_event_sums_argument(column->event))
		return "sum";
	return pp_event_is_waiting(column->event) ? "ms" : "samples";
}

/* The event comes last, as a long title is cut. */
void pp_column_title(const struct pp_model *model, const struct pp_column *column,
		     struct op_buffer *title)
{
	const struct pp_event *event = column->event;

	op_buffer_truncate(title, 0);
	if (model->axes & PP_AXIS_TID)
		append_id(title, "tid:", column->tid);
	if (model->axes & PP_AXIS_TGID)
		append_id(title, "tgid:", column->tgid);
	if (model->axes & PP_AXIS_CPU)
		append_id(title, title->size ? " cpu:" : "cpu:", column->cpu);
	if (title->size && !(model->axes & PP_AXIS_EVENT))
		return;
	op_buffer_printf(title, "%s%s", title->size ? " " : "", event->stored->name);
	if (pp_event_sums_argument(event))
		op_buffer_printf(title, ":%s", event->stored->mask_description);
	else if (!pp_event_is_waiting(event))
		op_buffer_printf(title, ":%" PRIu64, event->count);
}
