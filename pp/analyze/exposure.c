// SPDX-License-Identifier: GPL-2.0-or-later
#include "pp/analyze/cost.h"

#include <math.h>

#include "libop/store/notes.h"
#include "pp/load/session.h"

/* In seconds. When the wall clock steps by half a second, the recorder begins a new run. */
#define SMALLEST_STEP 0.25
#define LONGEST_RESTART 2.0
/* In seconds: more than the rounding error of a double that holds the time since 1970. */
#define ROUNDING 1e-5
#define SLICE_SECONDS 1.0
/* In a run's first minutes. */
#define FINE_SLICE_SECONDS 0.1

/* In seconds since 1970. */
struct span {
	double start;
	double end;
};

/* A selected part of a stored run. */
struct stretch {
	const struct pp_session *session;
	uint32_t run;
	struct span span;
	/* The least that the periods keep apart: a run, or in a remote session a group of runs. */
	uint32_t unit;
	bool begins_run;
};

struct survey {
	const struct pp_model *model;
	const struct pp_term *times;
	struct pp_exposure *exposure;
	OP_VECTOR(struct stretch) stretches;
	uint32_t units;
	/* For each of the model's periods. */
	uint32_t *unit_of;
	/* The session that is being surveyed: its periods, and what time: takes of it. */
	const struct pp_period *periods;
	size_t period_count;
	OP_VECTOR(struct span) ranges;
};

static void survey_deinit(struct survey *survey)
{
	op_vector_deinit(&survey->stretches);
	op_vector_deinit(&survey->ranges);
	free(survey->unit_of);
}

static double seconds(int64_t ns)
{
	return (double)ns / (double)OP_NS_PER_SECOND;
}

static bool is_command(const struct op_run *run)
{
	const char *pids = op_text_after(run->target, "pid ");

	return !op_run_is_of_many_programs(run) &&
	       !(pids && *pids && !pids[strspn(pids, "0123456789,")]);
}

static bool follows_clock_step(const struct op_run *before, const struct op_run *run)
{
	double elapsed = seconds(run->monotonic_start_ns) - seconds(before->monotonic_start_ns);
	double step = seconds(run->wall_start_ns) - seconds(before->wall_start_ns) - elapsed;

	return before->monotonic_start_ns && fabs(step) > SMALLEST_STEP &&
	       fabs(elapsed - seconds(before->duration_ns)) < LONGEST_RESTART &&
	       !strcmp(before->boot_id, run->boot_id) && !strcmp(before->target, run->target);
}

static int compare_spans(const void *left, const void *right)
{
	return OP_COMPARE(((const struct span *)left)->start, ((const struct span *)right)->start);
}

/* Fills `ranges` with the time: term's ranges, sorted and with overlaps joined. */
static struct op_error *find_ranges(struct survey *survey, const struct op_profile *profile)
{
	bool is_remote = survey->periods->session->remote;
	size_t kept = 0;

	survey->ranges.count = 0;
	op_vector_for_each(value, &survey->times->values) {
		struct pp_time_span span =
			pp_time_range_resolve(&value->time, pp_recorded_span(profile));

		/* A remote session's runs are cut to the range, so elapsed time has no origin. */
		if (is_remote && (value->time.from.kind == PP_MOMENT_ELAPSED ||
				  value->time.to.kind == PP_MOMENT_ELAPSED)) {
			survey->exposure->open_ended = true;
			span = (struct pp_time_span){ 0, INT64_MAX };
		}
		OP_TRY(op_vector_push(&survey->ranges, (struct span){ seconds(span.start_ns),
								      seconds(span.end_ns) }));
	}
	if (!survey->ranges.count)
		return op_vector_push(&survey->ranges, (struct span){ -INFINITY, INFINITY });
	op_vector_sort(&survey->ranges, compare_spans);
	op_vector_for_each(range, &survey->ranges) {
		struct span *last = kept ? &survey->ranges.items[kept - 1] : NULL;

		if (last && range->start <= last->end)
			last->end = fmax(last->end, range->end);
		else
			survey->ranges.items[kept++] = *range;
	}
	survey->ranges.count = kept;
	return NULL;
}

/* The edge of a slice that is nearest to `time`, if the slices were all like `period`. */
static double nearest_edge(double time, double edge, struct span period)
{
	double length = period.end - period.start;

	if (length < SLICE_SECONDS - ROUNDING)
		length = FINE_SLICE_SECONDS;
	return edge + round((time - edge) / length) * length;
}

/* A range takes slices whole. Seconds without samples have no slice, but were recorded too. */
static struct span take_range(const struct survey *survey, uint32_t run, struct span whole,
			      struct span range)
{
	struct span taken = range;
	bool any = false;

	for (size_t i = 0; i < survey->period_count; i++) {
		const struct op_period *time = &survey->periods[i].time;
		struct span period = { seconds(time->start_ns), seconds(time->end_ns) };
		double middle = (period.start + period.end) / 2;

		if (time->run != run || middle < range.start - ROUNDING ||
		    middle > range.end + ROUNDING)
			continue;
		if (!any && range.start > whole.start)
			taken.start =
				fmin(nearest_edge(range.start, period.start, period), period.start);
		if (range.end < whole.end)
			taken.end = fmax(nearest_edge(range.end, period.end, period), period.end);
		any = true;
	}
	taken = (struct span){ fmax(taken.start, whole.start), fmin(taken.end, whole.end) };
	/* So short a piece is the edge of a slice that the range leaves out. */
	if (!any && !survey->periods->session->remote && taken.end - taken.start < SLICE_SECONDS)
		taken.end = taken.start;
	return taken;
}

/* Adds copies of `stretch` for what is selected of its run. */
static struct op_error *add_stretches(struct survey *survey, struct stretch stretch)
{
	const struct op_profile *profile = stretch.session->profile;
	const struct op_run *run = &profile->runs.items[stretch.run];
	struct pp_exposure *exposure = survey->exposure;
	double length = seconds(OP_MAX(run->duration_ns, 0)), selected = 0;
	struct span kept = { seconds(run->wall_start_ns), seconds(run->wall_start_ns) + length };
	size_t before = survey->stretches.count;

	op_vector_for_each(dropped, &profile->dropped)
		kept.start = fmax(kept.start, seconds(dropped->end_ns));
	op_vector_for_each(range, &survey->ranges) {
		stretch.span = survey->times->values.count ?
				       take_range(survey, stretch.run, kept, *range) :
				       kept;
		/* OProfile's sample files have no times, and cannot have a time: term. */
		if (stretch.span.end <= stretch.span.start && (length || profile->runs.count > 1))
			continue;
		OP_TRY(op_vector_push(&survey->stretches, stretch));
		selected += stretch.span.end - stretch.span.start;
		stretch.begins_run = false;
	}
	if (survey->stretches.count == before)
		return NULL;
	exposure->open_ended |= length && (!is_command(run) || selected < length - ROUNDING);
	exposure->timeless |= !length;
	exposure->unfinished |= length && (!run->finished || strstr(run->notes, OP_NOTE_DIED) ||
					   strstr(run->notes, OP_NOTE_TIME_UP));
	exposure->has_gaps |= pp_notes_tell_of_gaps(run);
	exposure->first_start = fmin(exposure->first_start, kept.start);
	exposure->last_start = fmax(exposure->last_start, kept.start);
	return NULL;
}

/* A remote period is a group of runs that starts at its `run`, or a time that all runs share. */
static bool starts_remote_unit(const struct survey *survey, uint32_t run)
{
	for (size_t i = 0; i < survey->period_count; i++) {
		if (survey->periods[i].time.run == run)
			return true;
	}
	return false;
}

static struct op_error *survey_session(struct survey *survey)
{
	const struct pp_session *session = survey->periods->session;
	const struct op_profile *profile = session->profile;
	OP_AUTO_FREE uint32_t *unit_of_run = calloc(profile->runs.count + 1, sizeof(uint32_t));
	uint32_t first_unit = survey->units;
	bool is_counted = false;

	if (!unit_of_run)
		return op_error_no_memory();
	OP_TRY(find_ranges(survey, profile));
	for (uint32_t i = 0; i < profile->runs.count; i++) {
		const struct op_run *run = &profile->runs.items[i];
		bool continues = i && follows_clock_step(run - 1, run);
		bool begins_run = !continues || !is_counted;
		bool begins_unit = survey->units == first_unit ||
				   (session->remote ? starts_remote_unit(survey, i) : begins_run);
		size_t before = survey->stretches.count;

		unit_of_run[i] = survey->units - !begins_unit;
		OP_TRY(add_stretches(survey, (struct stretch){ .session = session,
							       .run = i,
							       .unit = unit_of_run[i],
							       .begins_run = begins_run }));

		bool is_selected = survey->stretches.count > before;

		survey->exposure->open_ended |= continues && is_selected != is_counted;
		survey->units += begins_unit && is_selected;
		is_counted = is_selected || (continues && is_counted);
	}
	for (size_t i = 0; i < survey->period_count; i++) {
		uint32_t run = survey->periods[i].time.run;

		survey->unit_of[survey->periods + i - survey->model->periods.items] =
			run < profile->runs.count ? unit_of_run[run] : first_unit;
	}
	return NULL;
}

static uint32_t batch_of_unit(const struct survey *survey, uint32_t unit)
{
	return (uint32_t)((uint64_t)unit * survey->exposure->batches / survey->units);
}

/* Time without samples goes to the batch of the period before it. */
static void share_out(const struct survey *survey, const struct stretch *stretch,
		      struct pp_extent *extents)
{
	const struct pp_model *model = survey->model;
	double reached = stretch->span.start;
	uint32_t batch = OP_NONE;

	op_vector_for_each(period, &model->periods) {
		double start = fmax(seconds(period->time.start_ns), reached);

		if (period->time.run != stretch->run && period->time.run != OP_NONE)
			continue;
		if (start >= stretch->span.end)
			break;
		if (batch != OP_NONE) {
			extents[batch].seconds += start - reached;
			reached = start;
		}
		batch = survey->exposure->batch_of[period - model->periods.items];
	}
	extents[batch == OP_NONE ? 0 : batch].seconds += stretch->span.end - reached;
}

static bool has_recorded(const struct stretch *stretch, const struct op_stored_event *wanted)
{
	const struct op_profile *profile = stretch->session->profile;

	op_vector_for_each(each, &profile->run_events) {
		const struct op_stored_event *event = &profile->events.items[each->event];

		if (each->run == stretch->run && !strcmp(event->name, wanted->name) &&
		    event->count == wanted->count && event->frequency == wanted->frequency &&
		    event->unit_mask == wanted->unit_mask && event->kernel == wanted->kernel &&
		    event->user == wanted->user)
			return true;
	}
	return false;
}

static const char *target_of(const struct stretch *stretch)
{
	return stretch->session->profile->runs.items[stretch->run].target;
}

/* A rare event, such as a wait, may not happen in every run of a command that recorded it. */
static void count_quiet_runs(const struct survey *survey, const struct op_stored_event *event,
			     bool *is_left_out)
{
	op_vector_for_each(quiet, &survey->stretches) {
		if (!is_left_out[quiet->unit] || !*target_of(quiet) || !has_recorded(quiet, event))
			continue;
		op_vector_for_each(other, &survey->stretches) {
			if (!is_left_out[other->unit] &&
			    !strcmp(target_of(other), target_of(quiet))) {
				is_left_out[quiet->unit] = false;
				break;
			}
		}
	}
}

/* A run in which only the chosen functions cost nothing still counts, or the mean is too high. */
static struct op_error *fill_column(const struct survey *survey, size_t column)
{
	const struct pp_model *model = survey->model;
	struct pp_extent *extents = survey->exposure->extents[column];
	OP_AUTO_FREE bool *is_left_out = calloc(survey->units, sizeof(bool));

	if (!is_left_out)
		return op_error_no_memory();
	for (size_t i = 0; i < model->periods.count; i++)
		is_left_out[survey->unit_of[i]] = !model->columns.items[column].is_filler;
	op_vector_for_each(sampled, &model->sampled_periods) {
		if (sampled->event == model->columns.items[column].event)
			is_left_out[survey->unit_of[sampled->period]] = false;
	}
	/* A column of one process is of only some runs by its nature. */
	if (model->columns.items[column].tgid == OP_NONE)
		count_quiet_runs(survey, model->columns.items[column].event->stored, is_left_out);
	op_vector_for_each(stretch, &survey->stretches) {
		struct pp_extent *extent = &extents[batch_of_unit(survey, stretch->unit)];

		if (is_left_out[stretch->unit])
			continue;
		extent->runs += stretch->begins_run;
		if (survey->exposure->batches_are_runs)
			extent->seconds += stretch->span.end - stretch->span.start;
		else
			share_out(survey, stretch, extents);
	}
	return NULL;
}

static void assign_batches(struct survey *survey)
{
	const struct pp_model *model = survey->model;
	struct pp_exposure *exposure = survey->exposure;
	bool by_time = survey->units == 1 && model->sampled_sessions == 1;

	exposure->batches_are_runs = survey->units > 1;
	exposure->batches = by_time ? model->batches : OP_MIN(survey->units, PP_MOST_BATCHES);
	for (size_t i = 0; i < model->periods.count; i++) {
		/* A run of no length is in no unit, and its samples join the last one. */
		survey->unit_of[i] = OP_MIN(survey->unit_of[i], survey->units - 1);
		exposure->batch_of[i] = by_time ? model->periods.items[i].batch :
						  batch_of_unit(survey, survey->unit_of[i]);
	}
}

struct op_error *pp_exposure_init(struct pp_exposure *exposure, struct pp_report *report,
				  const struct pp_spec *spec)
{
	const struct pp_model *model = report->model;
	const struct pp_period *end = model->periods.items + model->periods.count;
	OP_SCOPED(survey_deinit)
	struct survey survey = { .model = model,
				 .times = &spec->terms[PP_TAG_TIME],
				 .exposure = exposure,
				 .unit_of = calloc(model->periods.count, sizeof(uint32_t)) };

	exposure->first_start = INFINITY;
	exposure->last_start = -INFINITY;
	exposure->batch_of =
		op_arena_allocate(&report->arena, model->periods.count * sizeof(uint32_t));
	exposure->extents =
		op_arena_allocate(&report->arena, report->columns * sizeof(*exposure->extents));
	if (!survey.unit_of || !exposure->batch_of || !exposure->extents)
		return op_error_no_memory();
	for (const struct pp_period *period = model->periods.items; period < end;) {
		survey.periods = period;
		while (period < end && period->session == survey.periods->session)
			period++;
		survey.period_count = (size_t)(period - survey.periods);
		OP_TRY(survey_session(&survey));
	}
	if (!survey.units)
		return op_error_create(OP_ERROR_INVALID,
				       "the session is damaged: its samples lie outside its runs");
	assign_batches(&survey);
	for (size_t column = 0; column < model->columns.count; column++)
		OP_TRY(fill_column(&survey, column));
	return NULL;
}
