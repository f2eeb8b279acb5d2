// SPDX-License-Identifier: GPL-2.0-or-later
/* What a reader must be told about sessions: what they lost, and why they are empty. */
#include <inttypes.h>
#include <string.h>

#include "cli/message.h"
#include "libop/base/clock.h"
#include "libop/store/loss.h"
#include "libop/store/trim.h"
#include "pp/load/notes.h"
#include "pp/load/session.h"

/* Below this, even a busy program may have had no sample. */
#define SHORT_RUN_NS (100 * OP_NS_PER_MS)

/* Of one event, or of all for OP_NONE. */
static uint64_t count_samples(const struct op_profile *profile, uint32_t event)
{
	uint64_t samples = 0;

	op_vector_for_each(count, &profile->counts) {
		if (event == OP_NONE || count->event == event)
			samples += count->samples;
	}
	return samples;
}

static uint64_t count_losses(const struct op_profile *profile, bool filtered)
{
	uint64_t samples = 0;

	op_vector_for_each(loss, &profile->losses) {
		if (!strcmp(loss->cause, OP_LOSS_FILTERED) == filtered)
			samples += loss->samples;
	}
	return samples;
}

static void warn_of_losses(const struct op_profile *profile, const char *where)
{
	double all = (double)count_samples(profile, OP_NONE) + (double)count_losses(profile, false);

	op_vector_for_each(loss, &profile->losses) {
		double percent = 100.0 * (double)loss->samples / all;
		bool one_event = loss->event != OP_NONE && profile->events.count > 1;

		if (!loss->samples || !strcmp(loss->cause, OP_LOSS_FILTERED))
			continue;
		cli_warn("%s%" PRIu64 " %s%s%s lost (%.*g%% of all; %s): %s", where, loss->samples,
			 one_event ? profile->events.items[loss->event].name : "",
			 one_event ? " " : "", loss->samples == 1 ? "sample was" : "samples were",
			 percent < 99.5 ? 2 : 3, percent, loss->cause,
			 op_loss_explain(loss->cause));
	}
}

static bool has_samples(const struct pp_sessions *sessions)
{
	op_vector_for_each(session, &sessions->all) {
		op_vector_for_each(count, &session->profile->counts) {
			if (count->samples)
				return true;
		}
	}
	return false;
}

static void pass_on_notes(const struct op_profile *profile, const char *where, bool with_causes)
{
	OP_SCOPED(op_string_pool_deinit) struct op_string_pool lines = { 0 };

	cli_warn_of(pp_notes_list(profile, &lines));
	for (uint32_t id = 0; id < op_string_pool_count(&lines); id++) {
		const char *line = op_string_pool_text(&lines, id);

		if (with_causes || !pp_note_may_explain_emptiness(line))
			cli_note("%s%s", where, line);
	}
}

static void tell_of_dropped(const struct op_profile *profile, const char *where)
{
	op_vector_for_each(dropped, &profile->dropped) {
		OP_AUTO_BUFFER struct op_buffer text = { 0 };

		op_dropped_describe(dropped, &text);
		cli_note("%s%s", where, op_buffer_text(&text));
	}
}

void pp_sessions_warn(const struct pp_sessions *sessions)
{
	bool sampled = has_samples(sessions);

	op_vector_for_each(session, &sessions->all) {
		OP_AUTO_BUFFER struct op_buffer where = { 0 };

		if (sessions->all.count > 1)
			op_buffer_printf(&where, "%s: ", session->folder);
		warn_of_losses(session->profile, op_buffer_text(&where));
		pass_on_notes(session->profile, op_buffer_text(&where), sampled);
		tell_of_dropped(session->profile, op_buffer_text(&where));
	}
}

static void guess_cause(const struct op_profile *profile, struct op_buffer *why)
{
	int64_t duration = 0;
	bool user_only = profile->events.count > 0;

	op_vector_for_each(run, &profile->runs)
		duration += OP_MIN(OP_MAX(run->duration_ns, 0), INT64_MAX - duration);
	op_vector_for_each(event, &profile->events)
		user_only = user_only && !event->kernel;

	if (!strcmp(profile->runs.items[0].source, "replay")) {
		op_buffer_append_text(why, "the stream that was replayed held none");
	} else if (duration < SHORT_RUN_NS) {
		op_buffer_printf(
			why,
			"the run was too short (%.1f ms); profile more work, or raise --frequency",
			(double)duration / (double)OP_NS_PER_MS);
	} else {
		op_buffer_printf(why, "in %.1f s, ", (double)duration / (double)OP_NS_PER_SECOND);
		op_vector_for_each(event, &profile->events)
			op_buffer_printf(why, "%s%s", event == profile->events.items ? "" : " and ",
					 event->name);
		op_buffer_printf(
			why,
			" never fired%s: the work was too short or mostly waited; profile more work, or raise --frequency or lower the event's count",
			user_only ? " in user code, and the kernel was not sampled" : "");
	}
}

/* Appends nothing unless the session's state or its losses give the cause. */
static void state_cause(const struct op_profile *profile, struct op_buffer *why)
{
	if (count_losses(profile, false)) {
		op_buffer_append_text(why, "all that were taken were lost, for the causes above");
	} else if (count_losses(profile, true)) {
		op_buffer_printf(
			why,
			"all %" PRIu64
			" were filtered out; record with 'opcontrol --image=all' to keep every program",
			count_losses(profile, true));
	} else if (!profile->runs.count) {
		op_buffer_append_text(why, "sampling has not started; run 'opcontrol --start'");
	} else if (profile->recording) {
		op_buffer_append_text(
			why,
			"it is still recording; let some work run, then 'opcontrol --dump' and try again");
	}
}

static struct op_error *explain_emptiness(const struct op_profile *profile, struct op_buffer *why)
{
	OP_SCOPED(op_string_pool_deinit) struct op_string_pool notes = { 0 };
	size_t start = why->size;

	OP_TRY(pp_notes_list(profile, &notes));
	state_cause(profile, why);
	for (uint32_t id = 0; id < op_string_pool_count(&notes); id++) {
		const char *line = op_string_pool_text(&notes, id);

		if (pp_note_may_explain_emptiness(line))
			op_buffer_printf(why, "%s%s", why->size > start ? "; " : "", line);
	}
	if (why->size == start && profile->runs.count)
		guess_cause(profile, why);
	return op_buffer_check(why);
}

struct op_error *pp_sessions_require_samples(const struct pp_sessions *sessions)
{
	OP_AUTO_BUFFER struct op_buffer text = { 0 };

	if (has_samples(sessions))
		return NULL;
	op_vector_for_each(session, &sessions->all) {
		op_buffer_printf(&text, "%s%s has no samples: ", text.size ? "; " : "",
				 session->folder);
		OP_TRY(explain_emptiness(session->profile, &text));
	}
	return op_error_create(OP_ERROR_NOT_FOUND, "%s", op_buffer_text(&text));
}

struct op_error *pp_sessions_require_events(const struct pp_sessions *sessions,
					    const struct pp_spec *spec)
{
	const char *silent = NULL;

	op_vector_for_each(value, &spec->terms[PP_TAG_EVENT].values) {
		if (value->matched)
			return NULL;
		op_vector_for_each(session, &sessions->all) {
			const struct op_profile *profile = session->profile;

			for (uint32_t i = 0; i < profile->events.count; i++) {
				if (!strcmp(profile->events.items[i].name, value->text) &&
				    !count_samples(profile, i))
					silent = value->text;
			}
		}
	}
	if (!silent)
		return NULL;
	return op_error_create(
		OP_ERROR_NOT_FOUND,
		"'event:%s' matches nothing: it was counted but never fired; record with a lower count",
		silent);
}
