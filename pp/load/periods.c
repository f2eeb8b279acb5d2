// SPDX-License-Identifier: GPL-2.0-or-later
/* Which of a session's slices a report takes, and how it groups them in time. */
#include "pp/load/session.h"

#include "cli/message.h"

/* A time line that is drawn has about a period for each pixel. */
#define MOST_SHOWN_PERIODS 1200
/* On a grid: an hour then has periods of five seconds, in which a short spike still shows. */
#define MOST_GRID_PERIODS 750

bool pp_periods_are_needed(const struct pp_period_request *request)
{
	return request->query->timeline.wanted || request->query->filter.last_ns ||
	       request->spec->terms[PP_TAG_TIME].values.count;
}

struct pp_time_span pp_run_span(const struct op_run *run)
{
	int64_t start_ns = OP_MAX(run->wall_start_ns, 0);

	return (struct pp_time_span){ start_ns, start_ns + OP_MIN(OP_MAX(run->duration_ns, 0),
								  INT64_MAX - start_ns) };
}

struct pp_time_span pp_recorded_span(const struct op_profile *profile)
{
	struct pp_time_span span = { profile->runs.count ? INT64_MAX : 0, 0 };

	op_vector_for_each(run, &profile->runs) {
		span.start_ns = OP_MIN(span.start_ns, pp_run_span(run).start_ns);
		span.end_ns = OP_MAX(span.end_ns, pp_run_span(run).end_ns);
	}
	return span;
}

struct pp_time_span pp_kept_span(const struct op_profile *profile)
{
	struct pp_time_span span = pp_recorded_span(profile);

	op_vector_for_each(dropped, &profile->dropped)
		span.start_ns = OP_MIN(OP_MAX(span.start_ns, dropped->end_ns), span.end_ns);
	return span;
}

int64_t pp_round_step_ns(int64_t least_ns, int64_t unit_ns)
{
	/* In tenths of a second. A step that others are to be multiples of must divide them all. */
	static const struct {
		int64_t tenths;
		bool divides_later;
	} steps[] = { { 1, true },	{ 2, false },	  { 5, true },	    { 10, true },
		      { 20, false },	{ 50, true },	  { 100, true },    { 200, false },
		      { 300, true },	{ 600, true },	  { 1200, false },  { 3000, true },
		      { 6000, true },	{ 12000, false }, { 18000, true },  { 36000, true },
		      { 72000, false }, { 108000, true }, { 216000, true }, { 432000, true } };
	const int64_t day_ns = 86400 * OP_NS_PER_SECOND;

	for (size_t i = 0; i < OP_COUNT_OF(steps); i++) {
		int64_t step_ns = steps[i].tenths * (OP_NS_PER_SECOND / 10);

		if (step_ns >= least_ns &&
		    (unit_ns ? step_ns % unit_ns == 0 : steps[i].divides_later))
			return step_ns;
	}
	unit_ns = OP_MAX(unit_ns, day_ns);
	return (OP_MIN(OP_MAX(least_ns, 1), INT64_MAX / 4) - 1) / unit_ns * unit_ns + unit_ns;
}

int64_t pp_periods_grid_ns(int64_t length_ns)
{
	return pp_round_step_ns(length_ns / MOST_GRID_PERIODS, 0);
}

static int64_t middle_of(const struct op_slice_span *slice)
{
	return slice->start_ns + (slice->end_ns - slice->start_ns) / 2;
}

/* A slice's middle decides, so that adjacent ranges share no slice and miss none. */
static bool holds(struct pp_time_span span, const struct op_slice_span *slice)
{
	return middle_of(slice) >= span.start_ns && middle_of(slice) < span.end_ns;
}

static bool is_cut_coarsely(struct pp_time_span span, const struct op_slice_span *slice)
{
	return slice->end_ns - slice->start_ns > PP_NOTABLE_OVERHANG_NS &&
	       ((slice->start_ns < span.start_ns && span.start_ns < slice->end_ns) ||
		(slice->start_ns < span.end_ns && span.end_ns < slice->end_ns));
}

static void take_range(struct pp_value *value, struct pp_time_span recorded, bool is_repeated,
		       struct op_slice_span *slices, size_t count)
{
	struct pp_time_span span = pp_time_range_resolve(&value->time, recorded);

	for (struct op_slice_span *slice = slices; slice < slices + count; slice++) {
		OP_AUTO_BUFFER struct op_buffer when = { 0 };

		if (holds(span, slice)) {
			slice->period = 0;
			value->matched = true;
		}
		if (is_repeated || !is_cut_coarsely(span, slice))
			continue;
		pp_time_span_describe((struct pp_time_span){ slice->start_ns, slice->end_ns },
				      &when);
		cli_note("the samples from %s are stored as one slice, all of which 'time:%s' %s",
			 op_buffer_text(&when), value->text,
			 holds(span, slice) ? "takes" : "leaves out");
	}
}

static bool lies_beyond(const struct op_slice_span *slice, const struct op_slice_span *first,
			double length_ns)
{
	return !first || slice->run != first->run ||
	       (double)(slice->start_ns - first->start_ns) >= length_ns;
}

/*
 * A period holds no more than its share of the time, unless a single slice is longer. The steps do
 * not depend on `most_periods`, so every view has the same batches, and so the same intervals.
 */
static void group(struct op_slice_span *slices, size_t count, unsigned int most_periods)
{
	const struct op_slice_span *first = NULL, *step = NULL;
	double taken_ns = 0;
	uint32_t period = 0;

	for (size_t i = 0; i < count; i++) {
		if (slices[i].period != OP_NONE)
			taken_ns += (double)(slices[i].end_ns - slices[i].start_ns);
	}
	for (struct op_slice_span *slice = slices; slice < slices + count; slice++) {
		if (slice->period == OP_NONE)
			continue;
		if (lies_beyond(slice, step, taken_ns / PP_MOST_STEPS))
			step = slice;
		if (step == slice || lies_beyond(slice, first, taken_ns / most_periods)) {
			first = slice;
			period++;
			slice->joins_previous = step != slice;
		}
		slice->period = period;
	}
}

static void group_on_grid(struct op_slice_span *slices, size_t count)
{
	struct pp_time_span taken = { INT64_MAX, 0 };
	const struct op_slice_span *last = NULL;

	for (const struct op_slice_span *slice = slices; slice < slices + count; slice++) {
		if (slice->period != OP_NONE)
			taken = (struct pp_time_span){ OP_MIN(taken.start_ns,
							      OP_MAX(slice->start_ns, 0)),
						       OP_MAX(taken.end_ns, slice->end_ns) };
	}

	int64_t grid_ns = pp_periods_grid_ns(taken.end_ns - taken.start_ns);

	for (struct op_slice_span *slice = slices; slice < slices + count; slice++) {
		if (slice->period == OP_NONE)
			continue;
		if (last)
			slice->period = last->period +
					(slice->run != last->run ||
					 middle_of(slice) / grid_ns != middle_of(last) / grid_ns);
		last = slice;
	}
}

static struct pp_time_span window_of(const struct pp_query *query, struct pp_time_span recorded)
{
	int64_t last_ns = query->filter.last_ns;

	return (struct pp_time_span){ last_ns ? recorded.end_ns - last_ns : 0, INT64_MAX };
}

void pp_periods_bound(void *state, const struct op_profile *profile, int64_t *start_ns,
		      int64_t *end_ns)
{
	const struct pp_period_request *request = state;
	const struct pp_term *term = &request->spec->terms[PP_TAG_TIME];
	struct pp_time_span recorded = pp_recorded_span(profile);

	*start_ns = term->values.count ? INT64_MAX : window_of(request->query, recorded).start_ns;
	*end_ns = term->values.count ? 0 : INT64_MAX;
	op_vector_for_each(value, &term->values) {
		struct pp_time_span span = pp_time_range_resolve(&value->time, recorded);

		*start_ns = OP_MIN(*start_ns, span.start_ns);
		*end_ns = OP_MAX(*end_ns, span.end_ns);
	}
}

struct op_error *pp_periods_assign(void *state, const struct op_profile *profile,
				   struct op_slice_span *slices, size_t count)
{
	const struct pp_period_request *request = state;
	struct pp_term *term = &request->spec->terms[PP_TAG_TIME];
	struct pp_time_span recorded = pp_recorded_span(profile);
	struct pp_time_span window = window_of(request->query, recorded);

	for (size_t i = 0; !term->values.count && i < count; i++) {
		if (holds(window, &slices[i]))
			slices[i].period = 0;
	}
	op_vector_for_each(value, &term->values)
		take_range(value, recorded, request->is_repeated, slices, count);
	if (request->query->timeline.on_grid)
		group_on_grid(slices, count);
	else if (request->query->timeline.wanted)
		group(slices, count,
		      request->query->timeline.shown ? MOST_SHOWN_PERIODS : PP_MOST_STEPS);
	return NULL;
}

static int compare_starts(const void *left, const void *right)
{
	return OP_COMPARE(((const struct pp_time_span *)left)->start_ns,
			  ((const struct pp_time_span *)right)->start_ns);
}

struct op_error *pp_periods_find_selected(struct pp_session *session, const struct pp_spec *spec)
{
	OP_SCOPED(op_vector_deinit) OP_VECTOR(struct pp_time_span) ranges = { 0 };
	const struct op_profile *profile = session->profile;

	op_vector_for_each(value, &spec->terms[PP_TAG_TIME].values)
		OP_TRY(op_vector_push(
			&ranges, pp_time_range_resolve(&value->time, pp_recorded_span(profile))));
	op_vector_sort(&ranges, compare_starts);
	op_vector_for_each(run, &profile->runs) {
		struct pp_time_span left = pp_run_span(run);

		op_vector_for_each(range, &ranges) {
			struct op_period part = { .run = (uint32_t)(run - profile->runs.items),
						  .start_ns =
							  OP_MAX(range->start_ns, left.start_ns),
						  .end_ns = OP_MIN(range->end_ns, left.end_ns) };

			if (part.start_ns >= part.end_ns)
				continue;
			OP_TRY(op_vector_push(&session->selected, part));
			left.start_ns = part.end_ns;
		}
	}
	return NULL;
}

struct op_error *pp_periods_find_covered(struct pp_session *session)
{
	const struct op_profile *profile = session->profile;
	int64_t kept_ns = pp_kept_span(profile).start_ns;

	op_vector_for_each(part, &session->selected)
		OP_TRY(op_vector_push(&session->covered, *part));
	for (uint32_t i = 0; !session->selected.count && i < profile->runs.count; i++) {
		struct pp_time_span span = pp_run_span(&profile->runs.items[i]);

		OP_TRY(op_vector_push(
			&session->covered,
			(struct op_period){ i, span.start_ns, .end_ns = span.end_ns }));
	}
	op_vector_for_each(part, &session->covered)
		part->start_ns = OP_MAX(part->start_ns, kept_ns);
	op_vector_keep_if(part, &session->covered, part->start_ns < part->end_ns);
	return NULL;
}

struct op_error *pp_periods_check(const struct pp_sessions *sessions, const struct pp_spec *spec)
{
	const struct pp_term *term = &spec->terms[PP_TAG_TIME];
	const struct pp_session *session = sessions->all.items;
	struct pp_time_span recorded = pp_recorded_span(session->profile);
	OP_AUTO_BUFFER struct op_buffer when = { 0 };
	bool any = false;

	op_vector_for_each(value, &term->values)
		any |= value->matched;
	pp_time_span_describe(recorded, &when);
	op_vector_for_each(value, &term->values) {
		if (value->matched)
			continue;

		struct op_error *error = op_error_create(
			OP_ERROR_NOT_FOUND,
			"'time:%s' matches nothing; %s was recorded from %s (%.1f s), in slices of a tenth of a second or more",
			value->text, pp_session_label(session), op_buffer_text(&when),
			(double)(recorded.end_ns - recorded.start_ns) / (double)OP_NS_PER_SECOND);

		if (!any)
			return error;
		cli_warn_of(error);
	}
	return NULL;
}
