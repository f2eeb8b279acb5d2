// SPDX-License-Identifier: GPL-2.0-or-later
/* opreport --timeline: a row for each step of time, and the term that selects the spike. */
#include "pp/analyze/activity.h"
#include "pp/load/session.h"
#include "pp/model/function_name.h"
#include "pp/view/views.h"

#define BAR_WIDTH 20
#define RATE_WIDTH 8
#define LEAST_NAME_WIDTH 16
#define DAY_NS (86400 * OP_NS_PER_SECOND)

struct timeline {
	struct pp_activity activity;
	struct pp_line line;
	/* Times of day would be ambiguous. */
	bool needs_dates;
	double highest_rate;
};

static void timeline_deinit(struct timeline *timeline)
{
	pp_activity_deinit(&timeline->activity);
	pp_line_deinit(&timeline->line);
}

/* As a time: term takes it. */
static void put_time(struct timeline *timeline, int64_t ns, bool with_tenths)
{
	struct op_time_text text = timeline->needs_dates ? op_time_text(ns, localtime_r, "%FT%T") :
							   op_time_text(ns, localtime_r, "%T");

	pp_line_printf(&timeline->line, "%s", text.text);
	if (with_tenths)
		pp_line_printf(&timeline->line, ".%d",
			       (int)(ns % OP_NS_PER_SECOND / (OP_NS_PER_SECOND / 10)));
}

static const char *unit_of(const struct pp_event *event)
{
	if (pp_event_is_waiting(event))
		return "waiting";
	return event->stored->timed ? "CPUs" : "a second";
}

static void put_rate(struct timeline *timeline, double rate, int width)
{
	if (timeline->activity.column->event->stored->timed)
		pp_line_printf(&timeline->line, "%*.2f", width, rate / (double)OP_NS_PER_SECOND);
	else
		pp_line_printf(&timeline->line, rate < 1e8 ? "%*.0f" : "%*.2e", width, rate);
}

static void put_bar(struct timeline *timeline, const struct pp_activity_row *row)
{
	double scale = timeline->highest_rate > 0 ? BAR_WIDTH / timeline->highest_rate : 0;

	for (int i = 0; i < BAR_WIDTH; i++)
		pp_line_printf(&timeline->line, "%c",
			       i + 0.5 < row->rate * scale	? '#' :
			       i + 0.5 < row->peak_rate * scale ? '-' :
								  ' ');
}

/* `start` is where the line began in the text. */
static void put_function(struct timeline *timeline, const struct pp_activity_row *row, size_t start)
{
	OP_AUTO_BUFFER struct op_buffer name = { 0 };
	struct pp_line *line = &timeline->line;

	pp_line_printf(line, "%3.0f%% ", 100 * (double)row->symbol_weight / (double)row->weight);
	pp_line_name(line, row->program->short_name);
	pp_line_printf(line, ": ");

	size_t used = pp_text_width(op_buffer_text(&line->text) + start);

	if (pp_output_width())
		pp_function_name_shorten(row->symbol->name,
					 OP_MAX(pp_output_width(), used + LEAST_NAME_WIDTH) - used,
					 &name);
	pp_line_name(line, name.size ? op_buffer_text(&name) : row->symbol->name);
}

static void put_row(struct timeline *timeline, const struct pp_activity_row *row)
{
	struct pp_line *line = &timeline->line;
	size_t start = line->text.size;

	put_time(timeline, row->span.start_ns, timeline->activity.step_ns < OP_NS_PER_SECOND);
	pp_line_printf(line, " ");
	if (!row->recorded_ns && !row->weight)
		pp_line_printf(line, "%*s  not recorded", RATE_WIDTH, "");
	else
		put_rate(timeline, row->rate, RATE_WIDTH);
	if (row->symbol) {
		pp_line_printf(line, "  ");
		put_bar(timeline, row);
		pp_line_printf(line, " ");
		put_function(timeline, row, start);
	}
	pp_line_end(line);
}

static void put_titles(struct timeline *timeline)
{
	const struct pp_activity *activity = &timeline->activity;
	struct pp_line *line = &timeline->line;
	size_t width = strlen(timeline->needs_dates ? "2030-01-31T14:00:00" : "14:00:00") +
		       (activity->step_ns < OP_NS_PER_SECOND ? strlen(".0") : 0);

	pp_line_printf(line, "%-*s %*s  %-*s hottest in ", (int)width, "from", RATE_WIDTH,
		       unit_of(activity->column->event), BAR_WIDTH, "# mean, - peak");
	pp_line_name(line, activity->column->event->stored->name);
	pp_line_end(line);
}

static void put_spike(struct timeline *timeline)
{
	const struct pp_activity *activity = &timeline->activity;
	const struct pp_activity_row *spike = &activity->spike;
	bool with_tenths =
		spike->span.start_ns % OP_NS_PER_SECOND || spike->span.end_ns % OP_NS_PER_SECOND;
	struct pp_line *line = &timeline->line;

	if (!spike->symbol) {
		pp_line_printf(line, "No stretch stands out.");
		pp_line_end(line);
		return;
	}
	pp_line_printf(line, "Spike: time:");
	put_time(timeline, spike->span.start_ns, with_tenths);
	pp_line_printf(line, "-");
	put_time(timeline, spike->span.end_ns, with_tenths);
	pp_line_printf(line, " has ");
	put_rate(timeline, spike->rate, 0);
	pp_line_printf(line, " %s, against a usual ", unit_of(activity->column->event));
	put_rate(timeline, activity->usual_rate, 0);
	pp_line_end(line);

	size_t start = line->text.size;

	pp_line_printf(line, "      ");
	put_function(timeline, spike, start);
	pp_line_end(line);
}

struct op_error *pp_view_timeline(const struct pp_model *model, const struct pp_style *style)
{
	OP_SCOPED(timeline_deinit) struct timeline timeline = { 0 };
	const struct pp_activity *activity = &timeline.activity;

	OP_TRY(pp_activity_measure(model, &timeline.activity));
	op_vector_for_each(row, &activity->rows)
		timeline.highest_rate = OP_MAX(timeline.highest_rate, row->peak_rate);
	/* A time of day means the last such moment that a session has reached. */
	op_vector_for_each(session, &model->sessions.all)
		timeline.needs_dates |= pp_recorded_span(session->profile).end_ns -
						activity->rows.items->span.start_ns >=
					DAY_NS;
	if (style->header) {
		pp_preamble_append(model, "", &timeline.line);
		put_titles(&timeline);
	}
	op_vector_for_each(row, &activity->rows)
		put_row(&timeline, row);
	if (style->header)
		put_spike(&timeline);
	pp_line_flush(&timeline.line);
	return op_buffer_check(&timeline.line.text);
}
