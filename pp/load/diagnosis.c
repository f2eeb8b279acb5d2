// SPDX-License-Identifier: GPL-2.0-or-later
/* What a reader must be told about sessions: their losses, their notes, why they are empty. */
#include <inttypes.h>

#include "cli/message.h"
#include "libop/base/file.h"
#include "libop/store/loss.h"
#include "libop/store/notes.h"
#include "libop/store/writer.h"
#include "pp/load/details.h"
#include "pp/load/session.h"

/* In a run shorter than this, even a busy program may have had no sample. */
#define SHORT_RUN_NS (100 * OP_NS_PER_MS)
/* In percent. Where the heading has the number of lost samples, less needs no warning. */
#define NOTABLE_LOSS 1
#define MOST_ABSENT_LISTED 3

/* NULL after the last line. `*rest` starts as a copy of the notes, which is cut up. */
static const char *next_line(char **rest)
{
	const char *line;

	do
		line = strsep(rest, "\n");
	while (line && !*line);
	return line;
}

/* Adds each distinct line of all runs, in order. */
static struct op_error *list_notes(const struct op_profile *profile, struct op_string_pool *lines)
{
	op_vector_for_each(run, &profile->runs) {
		OP_AUTO_FREE char *notes = strdup(run->notes);
		char *rest = notes;
		uint32_t id;

		if (!notes)
			return op_error_no_memory();
		for (const char *line; (line = next_line(&rest));)
			OP_TRY(op_string_pool_add(lines, line, &id));
	}
	return NULL;
}

/* False for a note that every run on such a machine gets, with samples or without. */
static bool may_explain_emptiness(const char *line)
{
	return !strstr(line, OP_NOTE_NO_KERNEL) && !strstr(line, OP_NOTE_NO_KERNEL_FORMERLY) &&
	       !strstr(line, OP_NOTE_SMALL_COPIES) && !strstr(line, OP_NOTE_SCALED);
}

bool pp_notes_tell_of_gaps(const struct op_run *run)
{
	return strstr(run->notes, OP_NOTE_THROTTLED) || strstr(run->notes, OP_NOTE_LOST_TRACK) ||
	       strstr(run->notes, OP_NOTE_STARVED) || strstr(run->notes, OP_NOTE_ENDS_EARLY);
}

/* As a whole word, so that a note on /bin/gzip is none on /bin/g or on /gzip. */
static bool names_path(const char *line, const char *path)
{
	for (const char *at = line; (at = strstr(at, path)); at++) {
		if ((at == line || strchr(" '(", at[-1])) && strchr(" '):;,", at[strlen(path)]))
			return true;
	}
	return false;
}

/* What a line names: no image, only images outside the selection, or one inside it. */
enum subject {
	NO_IMAGE,
	OTHER_IMAGE,
	SELECTED_IMAGE,
};

static struct op_error *find_subjects(const struct op_profile *profile,
				      struct pp_image *const *image_of,
				      const struct op_string_pool *lines, enum subject *subjects)
{
	OP_AUTO_BUFFER struct op_buffer path = { 0 };

	for (size_t i = 0; i < profile->images.count; i++) {
		enum subject subject = image_of[i] ? SELECTED_IMAGE : OTHER_IMAGE;

		if (profile->images.items[i].path[0] != '/')
			continue;
		op_buffer_truncate(&path, 0);
		op_text_append_escaped(&path, profile->images.items[i].path);
		OP_TRY(op_buffer_check(&path));
		for (uint32_t id = 0; id < op_string_pool_count(lines); id++) {
			if (names_path(op_string_pool_text(lines, id), path.bytes))
				subjects[id] = OP_MAX(subjects[id], subject);
		}
	}
	return NULL;
}

static struct op_error *rewrite_notes(struct op_profile *profile, struct op_run *run,
				      struct op_string_pool *lines, const enum subject *subjects)
{
	OP_AUTO_BUFFER struct op_buffer kept = { 0 };
	OP_AUTO_FREE char *notes = strdup(run->notes);
	char *rest = notes;
	uint32_t id;

	if (!notes)
		return op_error_no_memory();
	for (const char *line; (line = next_line(&rest));) {
		OP_TRY(op_string_pool_add(lines, line, &id));
		if (subjects[id] != OTHER_IMAGE)
			op_buffer_printf(&kept, "%s%s", kept.size ? "\n" : "", line);
	}
	OP_TRY(op_buffer_check(&kept));
	return op_arena_keep(&profile->arena, op_buffer_text(&kept), &run->notes);
}

struct op_error *pp_notes_drop_unrelated(struct op_profile *profile,
					 struct pp_image *const *image_of)
{
	OP_SCOPED(op_string_pool_deinit) struct op_string_pool lines = { 0 };

	OP_TRY(list_notes(profile, &lines));
	if (!op_string_pool_count(&lines))
		return NULL;

	OP_AUTO_FREE enum subject *subjects =
		calloc(op_string_pool_count(&lines), sizeof(*subjects));

	if (!subjects)
		return op_error_no_memory();
	OP_TRY(find_subjects(profile, image_of, &lines, subjects));
	op_vector_for_each(run, &profile->runs)
		OP_TRY(rewrite_notes(profile, run, &lines, subjects));
	return NULL;
}

/* Counts the samples of one event, or of all events for OP_NONE. */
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

static void warn_of_losses(const struct op_profile *profile, const char *where,
			   double least_percent)
{
	double all = (double)count_samples(profile, OP_NONE) + (double)count_losses(profile, false);

	op_vector_for_each(loss, &profile->losses) {
		double percent = 100.0 * (double)loss->samples / all;
		bool one_event = loss->event != OP_NONE && profile->events.count > 1;

		if (!loss->samples || percent < least_percent ||
		    !strcmp(loss->cause, OP_LOSS_FILTERED))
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

static bool names_image(const char *line, const struct op_stored_image *image)
{
	OP_AUTO_BUFFER struct op_buffer path = { 0 };

	if (image->path[0] != '/')
		return false;
	op_text_append_escaped(&path, image->path);
	return path.size && names_path(line, path.bytes);
}

/* False for a note that names images, of which none has a notable share of the model. */
static bool bears_on(const struct pp_model *model, const struct op_profile *profile,
		     const char *line)
{
	op_vector_for_each(image, &model->images)
		if (pp_image_is_notable(model, *image) && names_image(line, (*image)->stored))
			return true;
	op_vector_for_each(image, &profile->images)
		if (names_image(line, image))
			return false;
	return true;
}

/* The image that a note calls absent, or NULL for another kind of note. */
static const struct op_stored_image *absent_image(const struct op_profile *profile,
						  const char *line)
{
	if (!strstr(line, OP_NOTE_ABSENT))
		return NULL;
	op_vector_for_each(image, &profile->images)
		if (names_image(line, image))
			return image;
	return NULL;
}

struct absent {
	const char *path, *note;
	double share;
};

typedef OP_VECTOR(struct absent) absent_list;

static double share_of(const struct pp_model *model, const char *path)
{
	double share = 0;

	op_vector_for_each(image, &model->images)
		share += strcmp((*image)->stored->path, path) != 0 ? 0 : (*image)->share;
	return share;
}

static int compare_absent(const void *left, const void *right)
{
	const struct absent *a = left, *b = right;

	return OP_ORDER_BY(OP_COMPARE(b->share, a->share), strcmp(a->path, b->path));
}

/* A perf.data file from another machine lacks all its images, and they have one remedy. */
static void tell_of_absent(absent_list *images, const char *where)
{
	OP_SCOPED(pp_list_deinit) struct pp_list names = { 0 };
	OP_AUTO_BUFFER struct op_buffer list = { 0 };

	op_vector_sort(images, compare_absent);
	op_vector_for_each(image, images)
		cli_warn_of(pp_list_add(&names, op_file_base_name(image->path)));
	pp_list_join(&names, ", ", MOST_ABSENT_LISTED, &list);
	if (images->count == 1)
		cli_note("%s%s", where, images->items->note);
	else if (images->count)
		cli_note(
			"%ssamples in %s stay unnamed: the sampled files are not here; bring them with 'perf archive', or name their sysroot with --root",
			where, op_buffer_text(&list));
}

static void pass_on_notes(const struct pp_model *model, const struct pp_verbosity *verbosity,
			  const struct op_profile *profile, const char *where)
{
	OP_SCOPED(op_string_pool_deinit) struct op_string_pool lines = { 0 };
	bool with_causes = has_samples(&model->sessions);
	bool shows_all = verbosity->verbose || !model->samples.count;
	OP_SCOPED(op_vector_deinit) absent_list absent = { 0 };

	cli_warn_of(list_notes(profile, &lines));
	for (uint32_t id = 0; id < op_string_pool_count(&lines); id++) {
		const char *line = op_string_pool_text(&lines, id);
		bool is_in_heading = verbosity->has_heading && strstr(line, OP_NOTE_NO_KERNEL);

		if ((!with_causes && may_explain_emptiness(line)) ||
		    (!shows_all && (is_in_heading || !bears_on(model, profile, line))))
			continue;

		const struct op_stored_image *image =
			verbosity->verbose ? NULL : absent_image(profile, line);

		if (image)
			cli_warn_of(op_vector_push(
				&absent, (struct absent){ image->path, line,
							  share_of(model, image->path) }));
		else
			cli_note("%s%s", where, line);
	}
	tell_of_absent(&absent, where);
}

/* A range of time that starts later lacks nothing. */
static bool is_missed(const struct pp_session *session, const struct op_dropped *dropped)
{
	return !session->selected.count || session->selected.items->start_ns < dropped->end_ns;
}

static void tell_of_dropped(const struct pp_session *session, const char *where)
{
	op_vector_for_each(dropped, &session->profile->dropped) {
		OP_AUTO_BUFFER struct op_buffer text = { 0 };

		if (!is_missed(session, dropped))
			continue;
		op_dropped_describe(dropped, &text);
		cli_note("%s%s", where, op_buffer_text(&text));
	}
}

void pp_model_warn(const struct pp_model *model, const struct pp_verbosity *verbosity)
{
	const struct pp_sessions *sessions = &model->sessions;
	bool is_brief = verbosity->has_heading && !verbosity->verbose;

	op_vector_for_each(session, &sessions->all) {
		OP_AUTO_BUFFER struct op_buffer where = { 0 };

		if (sessions->all.count > 1)
			op_buffer_printf(&where, "%s: ", pp_session_label(session));
		warn_of_losses(session->profile, op_buffer_text(&where),
			       is_brief ? NOTABLE_LOSS : 0);
		pass_on_notes(model, verbosity, session->profile, op_buffer_text(&where));
		tell_of_dropped(session, op_buffer_text(&where));
	}
}

void pp_sessions_warn(const struct pp_sessions *sessions)
{
	pp_model_warn(&(struct pp_model){ .sessions = *sessions }, &(struct pp_verbosity){ 0 });
}

static void guess_cause(const struct op_profile *profile, struct op_buffer *why)
{
	int64_t duration = 0;
	bool user_only = profile->events.count > 0;

	op_vector_for_each(run, &profile->runs)
		duration += OP_MIN(OP_MAX(run->duration_ns, 0), INT64_MAX - duration);
	op_vector_for_each(event, &profile->events)
		user_only = user_only && !event->kernel;

	if (!strcmp(profile->runs.items[0].backend, OP_PERF_DATA_BACKEND)) {
		op_buffer_append_text(
			why,
			"perf took none; 'perf stat record' only counts, and 'perf record' needs work that lasts");
	} else if (!strcmp(profile->runs.items[0].source, "replay")) {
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

	OP_TRY(list_notes(profile, &notes));
	state_cause(profile, why);
	for (uint32_t id = 0; id < op_string_pool_count(&notes); id++) {
		const char *line = op_string_pool_text(&notes, id);

		if (may_explain_emptiness(line))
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
				 pp_session_label(session));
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
