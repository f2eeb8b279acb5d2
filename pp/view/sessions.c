// SPDX-License-Identifier: GPL-2.0-or-later
/* opreport --sessions: a line for each session, the oldest first. No sample is loaded. */
#include <inttypes.h>

#include "cli/duration.h"
#include "libop/base/file.h"
#include "libop/legacy/legacy.h"
#include "pp/load/session.h"
#include "pp/model/function_name.h"
#include "pp/view/views.h"

#define LEAST_SUBJECT_WIDTH 16

struct entry {
	const char *name;
	/* Of the oldest samples that are kept. 0 for a session that cannot be read. */
	int64_t start_ns;
	int64_t recorded_ns;
	size_t runs;
	uint64_t samples;
	/* What was profiled, or why that is unknown. */
	struct op_buffer subject;
};

typedef OP_VECTOR(struct entry) entry_list;

static void entries_deinit(entry_list *entries)
{
	op_vector_for_each(entry, entries)
		op_buffer_deinit(&entry->subject);
	op_vector_deinit(entries);
}

static void describe(struct entry *entry, const struct op_backlog *backlog)
{
	const struct op_profile *profile = backlog->profile;
	const struct op_run *last = &profile->runs.items[profile->runs.count - 1];

	entry->start_ns = pp_kept_span(profile).start_ns;
	entry->runs = profile->runs.count;
	op_vector_for_each(run, &profile->runs) {
		struct pp_time_span span = pp_run_span(run);

		entry->recorded_ns +=
			OP_MIN(OP_MAX(span.end_ns - OP_MAX(span.start_ns, entry->start_ns), 0),
			       INT64_MAX - entry->recorded_ns);
	}
	op_vector_for_each(slice, &backlog->slices)
		entry->samples += slice->samples;
	if (!last->finished)
		op_buffer_append_text(&entry->subject,
				      profile->recording ? "(recording) " : "(cut short) ");
	op_buffer_append_text(&entry->subject, *last->target ? last->target : "the whole system");
}

static struct op_error *read_entry(const char *folder, struct entry *entry)
{
	OP_SCOPED(op_backlog_deinit) struct op_backlog backlog = { 0 };
	OP_AUTO(op_error_destroy)
	struct op_error *error = op_backlog_list(folder, 0, INT64_MAX, &backlog);

	entry->name = op_file_base_name(folder);
	if (!error && backlog.profile->runs.count)
		describe(entry, &backlog);
	else if (error && error->kind != OP_ERROR_NOT_FOUND)
		op_buffer_printf(&entry->subject, "(%s)", error->message);
	else
		op_buffer_append_text(&entry->subject, op_legacy_is_session(folder) ?
							       "(OProfile's sample files)" :
							       "(empty)");
	return op_buffer_check(&entry->subject);
}

static int compare_entries(const void *left, const void *right)
{
	const struct entry *a = left, *b = right;

	return OP_ORDER_BY(OP_COMPARE(a->start_ns, b->start_ns), strcmp(a->name, b->name));
}

static void put_entry(struct entry *entry, size_t name_width, struct pp_line *line)
{
	size_t start = line->text.size;

	pp_line_name(line, entry->name);
	pp_line_end_field(line, name_width);
	if (entry->runs)
		pp_line_printf(line, "%s %8s %4zu %9" PRIu64 "  ",
			       op_time_text(entry->start_ns, localtime_r, "%F %R").text,
			       cli_duration_text(entry->recorded_ns).text, entry->runs,
			       entry->samples);

	size_t used = pp_text_width(op_buffer_text(&line->text) + start);

	if (pp_output_width() && entry->runs)
		pp_text_cut(&entry->subject,
			    OP_MAX(pp_output_width(), used + LEAST_SUBJECT_WIDTH) - used, 0);
	pp_line_name(line, op_buffer_text(&entry->subject));
	pp_line_end(line);
}

struct op_error *pp_view_sessions(const struct pp_sessions *sessions, const struct pp_style *style)
{
	OP_SCOPED(entries_deinit) entry_list entries = { 0 };
	OP_SCOPED(pp_line_deinit) struct pp_line line = { 0 };
	size_t name_width = strlen("session");

	op_vector_for_each(session, &sessions->all) {
		OP_TRY(op_vector_push(&entries, (struct entry){ 0 }));

		struct entry *entry = &entries.items[entries.count - 1];

		OP_TRY(read_entry(session->folder, entry));
		if (session->recording)
			entry->name = session->recording;
		name_width = OP_MAX(name_width, pp_text_width(entry->name));
	}
	op_vector_sort(&entries, compare_entries);
	if (style->header) {
		pp_line_printf(&line, "%-*s  %-16s %8s %4s %9s  of", (int)name_width, "session",
			       "started", "length", "runs", "samples");
		pp_line_end(&line);
	}
	op_vector_for_each(entry, &entries)
		put_entry(entry, name_width + 2, &line);
	pp_line_flush(&line);
	return op_buffer_check(&line.text);
}
