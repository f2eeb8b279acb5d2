// SPDX-License-Identifier: GPL-2.0-or-later
#include "pp/load/session.h"

#include <dirent.h>
#include <errno.h>
#include <sys/stat.h>

#include "cli/message.h"
#include "libop/base/file.h"
#include "libop/legacy/legacy.h"
#include "libop/store/database.h"
#include "libop/store/layout.h"
#include "pp/load/inputs.h"
#include "pp/load/perf_data.h"
#include "pp/load/progress.h"

#define MOST_LISTED 20

OP_DEFINE_AUTO(DIR, closedir)

static bool is_directory(const char *path)
{
	struct stat status;

	return stat(path, &status) == 0 && S_ISDIR(status.st_mode);
}

static struct op_error *advise_on_permission(struct op_error *error, const char *path)
{
	if (!error || error->kind != OP_ERROR_PERMISSION)
		return error;
	return op_error_advise(
		error,
		"the mode of %s, or of a folder above or a file in it, keeps you out, so run this with sudo; a system-wide session is also open to the group oprofile, and any other after its owner's 'chmod -R a+rX'",
		path);
}

/* An archive has its sessions where they were, or in the system's place. */
static struct op_error *directory_in_archive(const char *archive, const char *given, char **path)
{
	OP_AUTO_FREE char *original = NULL;

	if (!is_directory(archive))
		return op_error_create(OP_ERROR_NOT_FOUND,
				       "'archive:%s' matches nothing; that is no directory",
				       archive);
	OP_TRY(op_file_absolute_path(given ? given : OP_LOCAL_SESSION_DIR, &original));

	OP_AUTO_FREE char *inside = op_text_format("%s%s", archive, original);

	if (inside && is_directory(inside))
		*path = op_steal(inside);
	else
		*path = op_text_format("%s%s", archive, OP_SYSTEM_SESSION_DIR);
	return *path ? NULL : op_error_no_memory();
}

static struct op_error *list_sessions(const char *directory, struct pp_list *names)
{
	OP_AUTO_FREE char *samples = op_text_format("%s/%s", directory, OP_SAMPLES_FOLDER);

	if (!samples)
		return op_error_no_memory();

	OP_AUTO(closedir) DIR *folder = opendir(samples);

	if (!folder && (errno == ENOENT || errno == ENOTDIR))
		return op_error_create(
			OP_ERROR_NOT_FOUND,
			"there is no profile in %s, which %s; name the right directory with --session-dir, or record one with 'operf COMMAND' or 'opcontrol --start'",
			directory,
			access(directory, F_OK) ? "does not exist" : "has no folder 'samples'");
	if (!folder)
		return advise_on_permission(op_error_from_errno(errno, "cannot read %s", samples),
					    directory);
	for (const struct dirent *entry; (entry = readdir(folder));) {
		struct stat status;

		if (entry->d_name[0] != '.' &&
		    (fstatat(dirfd(folder), entry->d_name, &status, 0) < 0 ||
		     S_ISDIR(status.st_mode)))
			OP_TRY(pp_list_add(names, entry->d_name));
	}
	pp_list_sort(names);
	return NULL;
}

/* An operf that refused its options leaves a directory with no session in it. */
static bool holds_no_session(const char *directory)
{
	OP_SCOPED(pp_list_deinit) struct pp_list names = { 0 };

	return op_succeeds(list_sessions(directory, &names)) && !names.words.count;
}

static struct op_error *choose_directory(const char *given, const char *archive, bool announce,
					 char **path)
{
	/* The directory is named once, although both sides of a differential choose it. */
	static bool announced;

	if (archive)
		return directory_in_archive(archive, given, path);
	if (given)
		return op_file_absolute_path(given, path);

	bool is_local =
		is_directory(OP_LOCAL_SESSION_DIR) &&
		!(holds_no_session(OP_LOCAL_SESSION_DIR) && is_directory(OP_SYSTEM_SESSION_DIR));

	OP_TRY(op_file_absolute_path(is_local ? OP_LOCAL_SESSION_DIR : OP_SYSTEM_SESSION_DIR,
				     path));
	/* Whoever types the command in that folder, and has no other session, knows. */
	announce &= !is_local || !isatty(STDERR_FILENO) ||
		    is_directory(OP_SYSTEM_SESSION_DIR "/" OP_SAMPLES_FOLDER);
	if (announce && !announced)
		cli_note("using the session directory %s", *path);
	announced |= announce;
	return NULL;
}

static struct op_error *no_such_session(const char *directory, const char *name,
					const struct pp_list *names)
{
	OP_AUTO_BUFFER struct op_buffer known = { 0 };

	if (!names->words.count)
		return op_error_create(
			OP_ERROR_NOT_FOUND,
			"there is no profile in %s, which holds no session; name another directory with --session-dir, or record one with 'operf COMMAND' or 'opcontrol --start'",
			directory);
	pp_list_join(names, ", ", MOST_LISTED, &known);
	/* These two come and go with --save, --reset and each operf. */
	if (!strcmp(name, OP_CURRENT_SESSION) || !strcmp(name, OP_PREVIOUS_SESSION))
		return op_error_create(
			OP_ERROR_NOT_FOUND,
			"there is no profile in %s/" OP_SAMPLES_FOLDER
			"/%s yet; record with 'operf COMMAND' or 'opcontrol --start', or choose with session:NAME among %s",
			directory, name, op_buffer_text(&known));
	return op_error_create(OP_ERROR_NOT_FOUND,
			       "'session:%s' matches nothing; the sessions in %s are %s", name,
			       directory, op_buffer_text(&known));
}

static bool is_path(const char *name)
{
	return name[0] == '.' || name[0] == '/';
}

static bool is_excluded(const struct pp_spec *spec, const char *folder)
{
	op_vector_for_each(value, &spec->terms[PP_TAG_SESSION_EXCLUDE].values) {
		OP_AUTO_FREE char *path = is_path(value->text) ? realpath(value->text, NULL) : NULL;

		if (path ? !strcmp(path, folder) :
			   pp_pattern_matches(value->text, op_file_base_name(folder)))
			return true;
	}
	return false;
}

static char *grandparent(const char *folder)
{
	char *path = strdup(folder);

	for (int i = 0; path && i < 2; i++) {
		char *slash = strrchr(path, '/');

		if (slash)
			*slash = '\0';
	}
	return path;
}

static struct op_error *read_profile(struct pp_session *session, enum op_detail detail,
				     struct pp_period_request *request)
{
	struct op_load_plan plan = { detail,
				     pp_periods_are_needed(request) ? pp_periods_assign : NULL,
				     pp_periods_bound, request };
	struct op_error *error = op_profile_load_part(session->folder, &plan, &session->profile);
	bool old_files = op_legacy_is_session(session->folder);

	if (!error && old_files && !request->is_repeated)
		cli_warn(
			"%s also holds OProfile's sample files, which are not read beside a newer profile; 'opimport -o DIR' makes a session of them",
			session->folder);
	if (!error || error->kind != OP_ERROR_NOT_FOUND)
		return advise_on_permission(error, session->folder);
	op_error_destroy(error);
	if (!old_files)
		return op_error_create(
			OP_ERROR_NOT_FOUND,
			"there is no profile in %s: nothing was recorded there, or it was reset; record with 'operf COMMAND' or 'opcontrol --start', or name another directory with --session-dir",
			session->folder);
	if (request->spec->terms[PP_TAG_TIME].values.count)
		return op_error_create(
			OP_ERROR_UNSUPPORTED,
			"%s holds OProfile's sample files, which have no times; leave out time:",
			session->folder);
	session->legacy = true;
	return advise_on_permission(op_legacy_load(session->folder, &session->profile),
				    session->folder);
}

/* A session that is renamed while we read shows up twice. Unlike a copy, it has left one folder. */
static bool was_read_under_former_name(const struct pp_sessions *sessions,
				       const struct pp_session *last)
{
	const char *uuid = last->profile->uuid;

	for (const struct pp_session *earlier = sessions->all.items; earlier < last; earlier++) {
		OP_AUTO(sqlite3_close) sqlite3 *database = NULL;

		if (*uuid && !strcmp(earlier->profile->uuid, uuid) &&
		    !op_succeeds(op_database_begin_again(earlier->folder, uuid, &database)))
			return true;
	}
	return false;
}

/* `directory` is NULL for a session that was named by its path. */
static struct op_error *add_session(struct pp_sessions *sessions, struct pp_period_request *request,
				    const char *archive, const char *directory, const char *path)
{
	OP_AUTO_FREE char *folder = NULL;

	OP_TRY(op_file_absolute_path(path, &folder));
	if (is_excluded(request->spec, folder))
		return NULL;
	op_vector_for_each(session, &sessions->all) {
		if (!strcmp(session->folder, folder))
			return NULL;
	}
	OP_TRY(op_vector_push(&sessions->all, (struct pp_session){ .archive = archive }));

	struct pp_session *session = &sessions->all.items[sessions->all.count - 1];

	session->directory = directory ? strdup(directory) : grandparent(folder);
	session->folder = op_steal(folder);
	if (!session->directory)
		return op_error_no_memory();
	if (sessions->folders_only)
		return NULL;
	pp_progress_begin("loading", session->folder);

	struct op_error *error = read_profile(session, sessions->detail, request);

	pp_progress_end();
	if (!error && was_read_under_former_name(sessions, session))
		pp_session_deinit(&sessions->all.items[--sessions->all.count]);
	return error;
}

static struct op_error *add_named(struct pp_sessions *sessions, struct pp_period_request *request,
				  const char *archive, const char *directory, const char *pattern)
{
	OP_SCOPED(pp_list_deinit) struct pp_list names = { 0 };
	bool found = false;

	OP_TRY(list_sessions(directory, &names));

	bool exact = pp_list_has(&names, pattern);

	op_vector_for_each(name, &names.words) {
		if (exact ? strcmp(pattern, *name) != 0 : !pp_pattern_matches(pattern, *name))
			continue;

		OP_AUTO_FREE char *path =
			op_text_format("%s/%s/%s", directory, OP_SAMPLES_FOLDER, *name);

		found = true;
		OP_TRY(path ? add_session(sessions, request, archive, directory, path) :
			      op_error_no_memory());
	}
	return found ? NULL : no_such_session(directory, pattern, &names);
}

/* A whole session directory stands for its current session. */
static struct op_error *add_path(struct pp_sessions *sessions, struct pp_period_request *request,
				 const char *archive, const char *path)
{
	OP_AUTO_FREE char *inside = op_text_format("%s/%s", archive ? archive : "", path);
	const char *found = archive && inside && is_directory(inside) ? inside : path;
	OP_AUTO_FREE char *current =
		op_text_format("%s/%s/%s", found, OP_SAMPLES_FOLDER, OP_CURRENT_SESSION);

	if (!inside || !current)
		return op_error_no_memory();
	return add_session(sessions, request, archive, NULL,
			   is_directory(current) ? current : found);
}

static struct op_error *convert_recording(const struct pp_query *query, const char *path,
					  char **directory)
{
	OP_TRY(pp_perf_cached(path, &query->search, directory));
	return pp_inputs_add_samples(path);
}

static struct op_error *add_recording(struct pp_sessions *sessions,
				      struct pp_period_request *request, const char *path)
{
	OP_AUTO_FREE char *directory = NULL;

	OP_TRY(convert_recording(request->query, path, &directory));
	return add_path(sessions, request, NULL, directory);
}

static void label_sessions(struct pp_sessions *sessions, size_t first, const char *recording)
{
	for (size_t i = first; i < sessions->all.count; i++)
		sessions->all.items[i].recording = recording;
}

static struct op_error *point_to_perf_data(const struct pp_query *query, struct op_error *error)
{
	if (!error || error->kind != OP_ERROR_NOT_FOUND || query->session_dir ||
	    !op_perf_is_recording(OP_PERF_USUAL_NAME))
		return error;
	return op_error_advise(error,
			       "for perf's recording here, add the word " OP_PERF_USUAL_NAME);
}

struct op_error *pp_sessions_load(struct pp_sessions *sessions, const struct pp_query *query,
				  struct pp_spec *spec)
{
	struct pp_period_request *request =
		&(struct pp_period_request){ query, spec, sessions->is_repeated };
	const struct pp_term *named = &spec->terms[PP_TAG_SESSION];
	const struct pp_term *archives = &spec->terms[PP_TAG_ARCHIVE];
	const char *archive = archives->values.count ? archives->values.items[0].text : NULL;
	OP_AUTO_FREE char *chosen = NULL;

	for (size_t i = 0; i < OP_MAX(named->values.count, 1); i++) {
		const char *name =
			named->values.count ? named->values.items[i].text : OP_CURRENT_SESSION;
		bool is_recording = query->session_dir && op_perf_is_recording(query->session_dir);
		size_t first = sessions->all.count;

		if (named->values.count && op_perf_is_recording(name)) {
			OP_TRY(add_recording(sessions, request, name));
			label_sessions(sessions, first, name);
			continue;
		}
		if (is_path(name)) {
			OP_TRY(add_path(sessions, request, archive, name));
			continue;
		}
		if (!chosen && is_recording)
			OP_TRY(convert_recording(query, query->session_dir, &chosen));
		if (!chosen)
			OP_TRY(choose_directory(query->session_dir, archive,
						!query->verbosity.quiet, &chosen));
		OP_TRY(point_to_perf_data(query,
					  add_named(sessions, request, archive, chosen, name)));
		label_sessions(sessions, first, is_recording ? query->session_dir : NULL);
	}
	if (!sessions->all.count)
		return op_error_create(
			OP_ERROR_NOT_FOUND,
			"session-exclude: leaves no session; name more with session:, such as 'session:*'");
	if (sessions->folders_only)
		return NULL;
	if (!sessions->is_repeated)
		OP_TRY(pp_periods_check(sessions, spec));
	OP_TRY(pp_copies_count_once(sessions, request));
	op_vector_for_each(session, &sessions->all)
		OP_TRY(pp_periods_find_selected(session, spec));
	return NULL;
}
