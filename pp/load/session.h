/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Finds and loads the sessions that a specification names, and decides which of their slices and
 * counts the specification selects.
 */
#ifndef OP_PP_LOAD_SESSION_H
#define OP_PP_LOAD_SESSION_H

#include "libop/base/clock.h"
#include "pp/load/load.h"

/* A directory that the query does not name is told on stderr, unless it is quiet. */
OP_MUST_CHECK struct op_error *pp_sessions_load(struct pp_sessions *sessions,
						const struct pp_query *query, struct pp_spec *spec);

/* Passes on each session's losses, and the notes that pp_sessions_require_samples() does not. */
void pp_sessions_warn(const struct pp_sessions *sessions);

/* The same, as far as they bear on the model's samples. */
void pp_model_warn(const struct pp_model *model, const struct pp_verbosity *verbosity);

/* Fails, with the reason, when no session has a sample. */
OP_MUST_CHECK struct op_error *pp_sessions_require_samples(const struct pp_sessions *sessions);

/* Fails for an event: term that names only events that were counted but never fired. */
OP_MUST_CHECK struct op_error *pp_sessions_require_events(const struct pp_sessions *sessions,
							  const struct pp_spec *spec);

/* Whether the recorder's notes say that the run lacks samples which no count of losses includes. */
bool pp_notes_tell_of_gaps(const struct op_run *run);

/* Removes the notes that name only unselected images, for which `image_of` holds NULL. */
OP_MUST_CHECK struct op_error *pp_notes_drop_unrelated(struct op_profile *profile,
						       struct pp_image *const *image_of);

/* Slices of a second are expected to overhang a range by less than this. */
#define PP_NOTABLE_OVERHANG_NS (2 * OP_NS_PER_SECOND)

struct pp_period_request {
	const struct pp_query *query;
	struct pp_spec *spec;
	/* An earlier load has printed the notes. */
	bool is_repeated;
};

/* False if the session's totals will do, which cost less than its slices. */
bool pp_periods_are_needed(const struct pp_period_request *request);

/* An op_period_bounder for a struct pp_period_request. */
void pp_periods_bound(void *state, const struct op_profile *profile, int64_t *start_ns,
		      int64_t *end_ns);

/* An op_period_assigner for a struct pp_period_request. Marks the time: values that it meets. */
OP_MUST_CHECK struct op_error *pp_periods_assign(void *request, const struct op_profile *profile,
						 struct op_slice_span *slices, size_t count);

/* From the start of the first run to the end of the last. */
struct pp_time_span pp_recorded_span(const struct op_profile *profile);

/* The same, without what a limit has dropped. */
struct pp_time_span pp_kept_span(const struct op_profile *profile);
struct pp_time_span pp_run_span(const struct op_run *run);

/*
 * The shortest round length of time that is at least `least_ns` and a multiple of `unit_ns`. With a
 * unit of 0, the result can serve as a unit.
 */
int64_t pp_round_step_ns(int64_t least_ns, int64_t unit_ns);

/* With `timeline.on_grid`, the periods of a selection of that length lie between multiples of this.
 */
int64_t pp_periods_grid_ns(int64_t length_ns);

/* Fills in the session's `covered`, from its `selected` or else its runs. */
OP_MUST_CHECK struct op_error *pp_periods_find_covered(struct pp_session *session);

/* Fills in the session's `selected`. */
OP_MUST_CHECK struct op_error *pp_periods_find_selected(struct pp_session *session,
							const struct pp_spec *spec);

/* After loading: fails if time: took nothing, and warns of a single value that took nothing. */
OP_MUST_CHECK struct op_error *pp_periods_check(const struct pp_sessions *sessions,
						const struct pp_spec *spec);

/* Leaves each slice in only one of a session's copies, and removes a copy that keeps none. */
OP_MUST_CHECK struct op_error *pp_copies_count_once(struct pp_sessions *sessions,
						    struct pp_period_request *request);

/* Decides which of one session's counts are selected. */
struct pp_selector {
	const struct op_profile *profile;
	const struct pp_filter *filter;
	struct pp_spec *spec;
	/* No term or option chooses among the counts. */
	bool takes_all;
	/* OP_SEPARATE_LIB and OP_SEPARATE_KERNEL, as recorded or as the filter overrides them. */
	uint32_t separation;
	/* For each image, whether it is a program that the specification names. */
	bool *named;
	/* Each event's samples in the whole session. */
	struct pp_amount *recorded;
	struct op_table verdicts;
};

/* `selector` starts as zeros, and needs pp_selector_deinit() even after a failure. */
OP_MUST_CHECK struct op_error *pp_selector_init(struct pp_selector *selector,
						const struct op_profile *profile,
						const struct pp_filter *filter,
						struct pp_spec *spec);
void pp_selector_deinit(struct pp_selector *selector);

OP_MUST_CHECK struct op_error *pp_selector_test(struct pp_selector *selector,
						const struct op_count *count, bool *selected);

/*
 * The separation of one context. Idle time always stays apart from the kernel's work. A program
 * that the specification names has all of its samples filed under it, unless the query says
 * otherwise.
 */
uint32_t pp_selector_separation(const struct pp_selector *selector,
				const struct op_context *context);

/* What reports print as the count: the event's own, or the mean period of its samples. */
uint64_t pp_event_count(const struct op_stored_event *event, struct pp_amount recorded);

#endif
