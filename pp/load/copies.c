// SPDX-License-Identifier: GPL-2.0-or-later
/*
 * Copies of a session have one uuid. Each may since have gained runs, and merged or dropped old
 * slices, so what they have in common is found slice by slice.
 */
#include "pp/load/session.h"

#include "cli/message.h"
#include "pp/load/inputs.h"

struct copy {
	struct pp_session *session;
	/* All of its slices, in order. */
	OP_VECTOR(struct op_slice_span) slices;
	/* The start of each slice's run, which tells apart runs appended to two copies. */
	OP_VECTOR(int64_t) run_starts;
};

/* The sessions of one uuid. Of equal slices, that of the first copy counts. */
struct family {
	OP_VECTOR(struct copy) copies;
	struct pp_period_request *request;
	/* The copy that is being loaded again, and its runs that other copies hold whole. */
	const struct copy *loading;
	OP_VECTOR(bool) run_is_elsewhere;
	enum op_detail detail;
};

static void family_deinit(struct family *family)
{
	op_vector_for_each(copy, &family->copies) {
		op_vector_deinit(&copy->slices);
		op_vector_deinit(&copy->run_starts);
	}
	op_vector_deinit(&family->copies);
	op_vector_deinit(&family->run_is_elsewhere);
}

/* Loads the session's folder a second time. */
static struct op_error *load_again(const struct pp_session *session, struct op_load_plan plan,
				   struct op_profile **profile)
{
	OP_TRY(op_profile_load_part(session->folder, &plan, profile));
	if (strcmp((*profile)->uuid, session->profile->uuid) != 0)
		return op_error_create(OP_ERROR_BUSY,
				       "%s was saved or reset while it was being read; try again",
				       session->folder);
	return NULL;
}

static struct op_error *list_slices(void *state, const struct op_profile *profile,
				    struct op_slice_span *slices, size_t count)
{
	struct copy *copy = state;

	for (size_t i = 0; i < count; i++) {
		OP_TRY(op_vector_push(&copy->slices, slices[i]));
		OP_TRY(op_vector_push(&copy->run_starts,
				      profile->runs.items[slices[i].run].wall_start_ns));
	}
	return NULL;
}

static struct op_error *add_copy(struct family *family, struct pp_session *session)
{
	OP_AUTO(op_profile_destroy) struct op_profile *profile = NULL;

	OP_TRY(op_vector_push(&family->copies, (struct copy){ .session = session }));
	return load_again(
		session,
		(struct op_load_plan){ .assign = list_slices,
				       .state = &family->copies.items[family->copies.count - 1] },
		&profile);
}

static int64_t last_sequence_of(const struct copy *copy)
{
	return copy->slices.count ? copy->slices.items[copy->slices.count - 1].last_sequence : 0;
}

/* The copy that has come furthest goes first, so that an older one is left with nothing. */
static int compare_copies(const void *left, const void *right)
{
	const struct copy *a = left, *b = right;

	return OP_ORDER_BY(OP_COMPARE(last_sequence_of(b), last_sequence_of(a)),
			   OP_COMPARE(a->session, b->session));
}

static int compare_with_slice(const void *key, const void *item)
{
	const struct op_slice_span *slice = item;
	int64_t sequence = *(const int64_t *)key;

	return sequence < slice->first_sequence ? -1 : sequence > slice->last_sequence;
}

/* Two slices of one run are apart, or one holds the other. The wider one counts. */
static bool counts_elsewhere(const struct family *family, const struct copy *own,
			     const struct op_slice_span *slice, int64_t run_start)
{
	op_vector_for_each(other, &family->copies) {
		if (other == own || !other->slices.count)
			continue;

		const struct op_slice_span *rival =
			bsearch(&slice->first_sequence, other->slices.items, other->slices.count,
				sizeof(*rival), compare_with_slice);

		if (!rival || rival->run != slice->run ||
		    other->run_starts.items[rival - other->slices.items] != run_start ||
		    rival->last_sequence < slice->last_sequence)
			continue;
		if (other < own || rival->first_sequence < slice->first_sequence ||
		    rival->last_sequence > slice->last_sequence)
			return true;
	}
	return false;
}

static struct op_error *take_own_slices(void *state, const struct op_profile *profile,
					struct op_slice_span *slices, size_t count)
{
	struct family *family = state;

	OP_TRY(pp_periods_assign(family->request, profile, slices, count));
	family->run_is_elsewhere.count = 0;
	while (family->run_is_elsewhere.count < profile->runs.count)
		OP_TRY(op_vector_push(&family->run_is_elsewhere, true));
	for (struct op_slice_span *slice = slices; slice < slices + count; slice++) {
		if (counts_elsewhere(family, family->loading, slice,
				     profile->runs.items[slice->run].wall_start_ns))
			slice->period = OP_NONE;
		else
			family->run_is_elsewhere.items[slice->run] = false;
	}
	return NULL;
}

/* Durations, notes and the cost of each run must not count a run twice either. */
static void remove_runs(struct op_profile *profile, const bool *removed)
{
	for (uint32_t run = (uint32_t)profile->runs.count; run--;) {
		if (!removed[run])
			continue;
		memmove(&profile->runs.items[run], &profile->runs.items[run + 1],
			(--profile->runs.count - run) * sizeof(*profile->runs.items));
		op_vector_for_each(period, &profile->periods)
			period->run -= period->run > run;
	}
}

/* Leaves the session without a profile if none of it counts. */
static struct op_error *narrow_copy(struct family *family, const struct copy *copy)
{
	OP_AUTO(op_profile_destroy) struct op_profile *narrowed = NULL;
	struct pp_session *session = copy->session;
	size_t shared = 0;

	for (size_t i = 0; i < copy->slices.count; i++)
		shared += counts_elsewhere(family, copy, &copy->slices.items[i],
					   copy->run_starts.items[i]);
	if (!shared)
		return NULL;
	if (!family->request->query->verbosity.quiet && !family->request->is_repeated)
		cli_note("%s and %s are copies of one session; what both hold counts once",
			 family->copies.items[copy == family->copies.items].session->folder,
			 session->folder);
	if (shared < copy->slices.count) {
		family->loading = copy;
		OP_TRY(load_again(session,
				  (struct op_load_plan){ .detail = family->detail,
							 .assign = take_own_slices,
							 .state = family },
				  &narrowed));
		remove_runs(narrowed, family->run_is_elsewhere.items);
	} else if (!family->request->query->live) {
		/* It leaves the list of sessions, but the output must still not overwrite it. */
		OP_TRY(pp_inputs_add_samples(session->folder));
	}
	op_profile_destroy(session->profile);
	session->profile = op_steal(narrowed);
	return NULL;
}

static bool are_copies(const struct pp_session *a, const struct pp_session *b)
{
	return a->profile && b->profile && *a->profile->uuid &&
	       !strcmp(a->profile->uuid, b->profile->uuid);
}

/* Marks each copy of `first`, all of which follow it, in `settled`. */
static struct op_error *settle_family(struct pp_sessions *sessions, size_t first,
				      struct pp_period_request *request, bool *settled)
{
	OP_SCOPED(family_deinit)
	struct family family = { .request = request, .detail = sessions->detail };
	struct pp_session *all = sessions->all.items;

	for (size_t i = first + 1; i < sessions->all.count; i++) {
		if (!are_copies(&all[first], &all[i]))
			continue;
		if (!family.copies.count)
			OP_TRY(add_copy(&family, &all[first]));
		OP_TRY(add_copy(&family, &all[i]));
		settled[i] = true;
	}
	op_vector_sort(&family.copies, compare_copies);
	op_vector_for_each(copy, &family.copies)
		OP_TRY(narrow_copy(&family, copy));
	return NULL;
}

struct op_error *pp_copies_count_once(struct pp_sessions *sessions,
				      struct pp_period_request *request)
{
	OP_AUTO_FREE bool *settled = calloc(sessions->all.count + 1, sizeof(*settled));
	size_t kept = 0;

	if (!settled)
		return op_error_no_memory();
	for (size_t i = 0; i < sessions->all.count; i++) {
		if (!settled[i])
			OP_TRY(settle_family(sessions, i, request, settled));
	}
	op_vector_for_each(session, &sessions->all) {
		if (session->profile)
			sessions->all.items[kept++] = *session;
		else
			pp_session_deinit(session);
	}
	sessions->all.count = kept;
	return NULL;
}
