// SPDX-License-Identifier: GPL-2.0-or-later
#include "pp/load/notes.h"

#include <string.h>

#include "libop/base/text.h"
#include "libop/store/notes.h"

/* NULL after the last line. `*rest` starts as a copy of the notes, which is cut up. */
static const char *next_line(char **rest)
{
	const char *line;

	do
		line = strsep(rest, "\n");
	while (line && !*line);
	return line;
}

struct op_error *pp_notes_list(const struct op_profile *profile, struct op_string_pool *lines)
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

bool pp_note_may_explain_emptiness(const char *line)
{
	return !strstr(line, OP_NOTE_NO_KERNEL) && !strstr(line, OP_NOTE_NO_KERNEL_FORMERLY) &&
	       !strstr(line, OP_NOTE_SMALL_COPIES) && !strstr(line, OP_NOTE_SCALED);
}

bool pp_notes_tell_of_gaps(const struct op_run *run)
{
	return strstr(run->notes, OP_NOTE_THROTTLED) || strstr(run->notes, OP_NOTE_LOST_TRACK) ||
	       strstr(run->notes, OP_NOTE_STARVED);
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

static struct op_error *find_subjects(const struct pp_import *import,
				      const struct op_string_pool *lines, enum subject *subjects)
{
	const struct op_profile *profile = import->session->profile;
	OP_AUTO_BUFFER struct op_buffer path = { 0 };

	for (size_t i = 0; i < profile->images.count; i++) {
		enum subject subject = import->image_of[i] ? SELECTED_IMAGE : OTHER_IMAGE;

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

	const char *text = op_arena_strdup(&profile->arena, op_buffer_text(&kept));

	if (!text)
		return op_error_no_memory();
	run->notes = text;
	return NULL;
}

struct op_error *pp_notes_drop_unrelated(const struct pp_import *import)
{
	struct op_profile *profile = import->session->profile;
	OP_SCOPED(op_string_pool_deinit) struct op_string_pool lines = { 0 };

	OP_TRY(pp_notes_list(profile, &lines));
	if (!op_string_pool_count(&lines))
		return NULL;

	OP_AUTO_FREE enum subject *subjects =
		calloc(op_string_pool_count(&lines), sizeof(*subjects));

	if (!subjects)
		return op_error_no_memory();
	OP_TRY(find_subjects(import, &lines, subjects));
	op_vector_for_each(run, &profile->runs)
		OP_TRY(rewrite_notes(profile, run, &lines, subjects));
	return NULL;
}
