// SPDX-License-Identifier: GPL-2.0-or-later
/* Which of a session's slices a report takes, and how it groups them in time. */
#include "pp/load/session.h"

#include "cli/message.h"

/* A time line that is drawn has about a period for each pixel. */
#define MOST_SHOWN_PERIODS 1200

bool pp_periods_are_needed(const struct pp_period_request *request)
{
	return request->query->timeline.wanted || request->query->filter.last_ns ||
	       request->spec->terms[PP_TAG_TIME].values.count;
}

static struct pp_time_span span_of_run(const struct op_run *run)
{
	int64_t start_ns = OP_MAX(run->wall_start_ns, 0);

	return (struct pp_time_span){ start_ns, start_ns + OP_MIN(OP_MAX(run->duration_ns, 0),
								  INT64_MAX - start_ns) };
}

struct pp_time_span pp_recorded_span(const struct op_profile *profile)
{
	struct pp_time_span span = { profile->runs.count ? INT64_MAX : 0, 0 };

	op_vector_for_each(run, &profile->runs) {
		span.start_ns = OP_MIN(span.start_ns, span_of_run(run).start_ns);
		span.end_ns = OP_MAX(span.end_ns, span_of_run(run).end_ns);
	}
	return span;
}

/* A slice's middle decides, so that adjacent ranges share no slice and miss none. */
static bool holds(struct pp_time_span span, const struct op_slice_span *slice)
{
	int64_t middle_ns = slice->start_ns + (slice->end_ns - slice->start_ns) / 2;

	return middle_ns >= span.start_ns && middle_ns < span.end_ns;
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
	if (request->query->timeline.wanted)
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
		struct pp_time_span left = span_of_run(run);

		op_vector_for_each(range, &ranges) {
			struct op_period part = { .start_ns =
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
			value->text, session->folder, op_buffer_text(&when),
			(double)(recorded.end_ns - recorded.start_ns) / (double)OP_NS_PER_SECOND);

		if (!any)
			return error;
		cli_warn_of(error);
	}
	return NULL;
}
