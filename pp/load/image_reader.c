// SPDX-License-Identifier: GPL-2.0-or-later
#include "pp/load/image_reader.h"

#include <errno.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "cli/message.h"
#include "libop/base/clock.h"
#include "libop/base/file.h"
#include "libop/base/privilege.h"
#include "libop/base/text.h"
#include "libop/store/layout.h"
#include "pp/load/inputs.h"
#include "pp/load/locate.h"
#include "pp/load/progress.h"
#include "pp/model/path.h"

#define MOST_ANSWER_BYTES ((size_t)1 << 30)
#define MOST_CPU_SECONDS 600

struct candidate {
	const char *path;
	int fd;
};

struct opened {
	struct pp_list paths;
	OP_VECTOR(struct candidate) candidates;
	/* One for each candidate. */
	OP_VECTOR(struct pp_opener_folder) folders;
	struct op_arena texts;
	/* Why the best of the paths could not be opened. */
	struct op_error *refusal;
};

/* What one child is to do, for one image or for several. */
struct errand {
	const struct pp_reading *readings;
	struct opened *opened;
	size_t count;
	struct op_error *(*carry_out)(const struct errand *errand, struct op_buffer *out);
};

/*
 * In the child: its way to the opener, and the candidate that it is reading. Those of all the
 * errand's images are numbered in turn.
 */
static int opener_socket;
static int32_t earlier_candidates, present_candidate;

void pp_answer_deinit(struct pp_answer *answer)
{
	op_buffer_deinit(&answer->bytes);
	pp_grants_deinit(&answer->debug_files);
}

void pp_warn_once(struct op_error *error)
{
	static struct op_string_pool said;
	size_t before = op_string_pool_count(&said);
	uint32_t id;

	if (error && op_succeeds(op_string_pool_add(&said, error->message, &id)) && id < before)
		op_error_destroy(error);
	else
		cli_warn_of(error);
}

static void opened_deinit(struct opened *opened)
{
	op_vector_for_each(candidate, &opened->candidates)
		op_close(&candidate->fd);
	op_vector_for_each(folder, &opened->folders)
		op_close(&folder->fd);
	op_vector_deinit(&opened->candidates);
	op_vector_deinit(&opened->folders);
	op_arena_deinit(&opened->texts);
	pp_list_deinit(&opened->paths);
	op_error_destroy(opened->refusal);
}

/* A cached copy's debug links lead on from where the image once was. */
static struct op_error *open_folder(const struct pp_reading *reading, const char *path,
				    struct opened *opened)
{
	OP_AUTO_BUFFER struct op_buffer text = { 0 };
	const char *inside = op_text_after(path, reading->session->directory);
	bool cached = inside && op_text_after(inside, "/" OP_IMAGES_FOLDER "/");

	pp_path_folder(cached ? reading->image->path : path, &text);

	const char *folder = op_arena_strdup(&opened->texts, op_buffer_text(&text));

	if (!folder)
		return op_error_no_memory();
	return op_vector_push(&opened->folders,
			      (struct pp_opener_folder){
				      open(folder, O_PATH | O_DIRECTORY | O_CLOEXEC), folder });
}

static struct op_error *open_files(const struct pp_reading *reading, struct opened *opened)
{
	OP_TRY(pp_locate(reading->search, reading->session, reading->image, &opened->paths));
	OP_TRY(op_vector_reserve(&opened->candidates, opened->paths.words.count));
	op_vector_for_each(path, &opened->paths.words) {
		struct candidate candidate = { .path = *path };
		struct op_error *error = op_file_open_regular(AT_FDCWD, *path, &candidate.fd);

		if (reading->search->verbose)
			cli_note("looking for %s: %s", reading->image->path,
				 error ? error->message : *path);
		if (!error) {
			OP_TRY(op_vector_push(&opened->candidates, candidate));
			OP_TRY(open_folder(reading, *path, opened));
		} else if (!opened->refusal && error->kind != OP_ERROR_NOT_FOUND) {
			opened->refusal = error;
		} else {
			op_error_destroy(error);
		}
	}
	return NULL;
}

static struct op_error *open_through_report(int folder, const char *name, int *fd)
{
	/* Most are absent, which anyone can see who may look there. */
	if (faccessat(folder, name, F_OK, 0) < 0 && errno == ENOENT)
		return op_error_from_errno(errno, "cannot open %s", name);
	return pp_opener_ask(opener_socket,
			     folder == AT_FDCWD ? -1 : earlier_candidates + present_candidate, name,
			     fd);
}

static struct op_error *open_installed(struct op_image_source *source, struct op_buffer *path,
				       struct op_image **image)
{
	char target[PATH_MAX];

	source->folder = NULL;
	OP_TRY(op_image_find_by_identity(source, &source->fd));

	ssize_t size = readlink(op_file_link_of(source->fd).path, target, sizeof(target));

	if (size > 0)
		op_buffer_append(path, target, (size_t)size);
	return op_image_open(source, image);
}

static struct op_error *open_image(const struct pp_reading *reading, struct opened *opened,
				   struct op_buffer *path, struct op_image **image)
{
	const struct op_stored_image *stored = reading->image;
	const char *archive = reading->session->archive;
	const char *roots[] = { archive, reading->search->root, NULL };
	OP_AUTO(op_error_destroy) struct op_error *refusal = NULL;
	struct op_image_source source = {
		.path = stored->path,
		.identity = stored->identity,
		.origin = stored->kind == OP_IMAGE_KERNEL ? OP_ORIGIN_KERNEL :
			  stored->kind == OP_IMAGE_MODULE ? OP_ORIGIN_MODULE :
							    OP_ORIGIN_FILE,
		.embedded_offset = stored->embedded_offset,
		.segments = stored->segments,
		/* Those of OProfile's sessions, which have no identity, span the samples only. */
		.segment_count = stored->kind == OP_IMAGE_FILE && *stored->identity ?
					 stored->segment_count :
					 0,
		.download = op_debuginfod_download,
		.roots = roots + !archive,
		.open_file = open_through_report,
	};

	op_vector_for_each(candidate, &opened->candidates) {
		source.fd = candidate->fd;
		present_candidate = (int32_t)(candidate - opened->candidates.items);
		source.folder = &opened->folders.items[present_candidate].fd;

		struct op_error *error = op_image_open(&source, image);

		if (!error) {
			op_buffer_append_text(path, candidate->path);
			return NULL;
		}
		if (refusal)
			op_error_destroy(error);
		else if (strcmp(candidate->path, stored->path) != 0)
			refusal = op_error_prefix(error, "%s", candidate->path);
		else
			refusal = error;
	}
	if (*stored->identity && op_succeeds(open_installed(&source, path, image)))
		return NULL;
	if (!refusal)
		refusal = op_steal(opened->refusal);
	if (!refusal)
		refusal = op_error_create(OP_ERROR_NOT_FOUND, "cannot find the image %s",
					  stored->path);
	return op_error_advise(op_steal(refusal), "%s", pp_locate_remedy(stored));
}

/* The answer: an empty error, the path, the debug file's path, a warning, and the job's bytes. */
static struct op_error *answer_job(const struct errand *errand, struct op_buffer *out)
{
	const struct pp_reading *reading = errand->readings;
	OP_AUTO_BUFFER struct op_buffer path = { 0 };
	OP_AUTO_BUFFER struct op_buffer result = { 0 };
	/* The process ends with the job, which is faster than taking the image apart. */
	struct op_image *image;

	OP_TRY(open_image(reading, errand->opened, &path, &image));
	if (reading->job)
		OP_TRY(reading->job(image, reading->request, &result));
	OP_TRY(op_buffer_check(&result));
	op_buffer_append_string(out, "");
	op_buffer_append_string(out, op_buffer_text(&path));

	const char *debug_path = reading->job ? op_image_debug_path(image) : NULL;

	op_buffer_append_string(out, debug_path ? debug_path : "");

	OP_AUTO(op_error_destroy) struct op_error *warning = op_image_take_warning(image);

	op_buffer_append_string(out, warning ? warning->message : "");
	op_buffer_append(out, op_buffer_text(&result), result.size);
	return op_buffer_check(out);
}

/* The answer: an empty error, and a byte for each image. */
static struct op_error *answer_survey(const struct errand *errand, struct op_buffer *out)
{
	op_buffer_append_string(out, "");
	for (size_t i = 0; i < errand->count; i++) {
		OP_AUTO_BUFFER struct op_buffer path = { 0 };
		OP_AUTO(op_image_destroy) struct op_image *image = NULL;
		bool is_bare = !op_succeeds(open_image(&errand->readings[i], &errand->opened[i],
						       &path, &image)) ||
			       (!op_image_has_debug_info(image) &&
				op_succeeds(op_image_take_warning(image)));

		op_buffer_append_varint(out, is_bare);
		earlier_candidates += (int32_t)errand->opened[i].candidates.count;
	}
	return op_buffer_check(out);
}

static _Noreturn void run_child(const struct errand *errand, int fd)
{
	struct op_buffer out = { 0 };
	int nothing = open("/dev/null", O_RDWR);

	dup2(nothing, STDIN_FILENO);
	dup2(nothing, STDOUT_FILENO);
	setrlimit(RLIMIT_CPU, &(struct rlimit){ MOST_CPU_SECONDS, MOST_CPU_SECONDS });

	struct op_error *error = op_privilege_drop();

	if (!error)
		error = errand->carry_out(errand, &out);
	op_close(&opener_socket);
	if (error) {
		op_buffer_truncate(&out, 0);
		op_buffer_append_string(&out, error->message);
	}
	_exit(op_file_write_fd(fd, "the answer", out.bytes, out.size) != NULL);
}

static struct op_error *ask_child(const struct errand *errand, struct pp_answer *answer)
{
	OP_SCOPED(op_vector_deinit) OP_VECTOR(struct pp_opener_folder) folders = { 0 };
	const char *path = errand->readings->image->path;
	int ends[2];
	int status = 0;

	for (size_t i = 0; i < errand->count; i++) {
		OP_TRY(open_files(&errand->readings[i], &errand->opened[i]));
		op_vector_for_each(folder, &errand->opened[i].folders)
			OP_TRY(op_vector_push(&folders, *folder));
	}
	if (pipe2(ends, O_CLOEXEC) < 0)
		return op_error_from_errno(errno, "cannot make a pipe to read %s", path);

	OP_AUTO_CLOSE int from_child = ends[0];
	OP_AUTO_CLOSE int to_parent = ends[1];

	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
		return op_error_from_errno(errno, "cannot make a socket to read %s", path);

	OP_AUTO_CLOSE int serving = ends[0];
	OP_AUTO_CLOSE int asking = ends[1];
	pid_t child = fork();

	if (child < 0)
		return op_error_from_errno(errno, "cannot start a process to read %s", path);
	if (!child) {
		op_close(&from_child);
		op_close(&serving);
		opener_socket = asking;
		run_child(errand, to_parent);
	}
	op_close(&to_parent);
	op_close(&asking);
	pp_progress_begin("reading", path);

	struct op_error *error =
		pp_opener_serve(serving, folders.items, folders.count, &answer->debug_files);

	op_close(&serving);
	if (!error)
		error = op_file_read_fd(from_child, path, MOST_ANSWER_BYTES, &answer->bytes);
	pp_progress_end();
	if (error)
		kill(child, SIGKILL);
	TEMP_FAILURE_RETRY(waitpid(child, &status, 0));
	if (!error && status)
		return op_error_create(
			OP_ERROR_INVALID,
			"%s seems damaged: the process that read it ended with %s", path,
			WIFSIGNALED(status) ? strsignal(WTERMSIG(status)) : "an error");
	return error;
}

/* All that can be checked of an image without an identity, as in OProfile's sample files. */
static void check_time(const struct op_stored_image *image, const char *path)
{
	struct stat status;

	if (!*image->identity && image->mtime_ns && stat(path, &status) == 0 &&
	    status.st_mtime != image->mtime_ns / OP_NS_PER_SECOND)
		pp_warn_once(op_error_create(
			OP_ERROR_INVALID,
			"%s was changed after it was sampled, so its names and lines may be wrong; name the directory of the sampled file with --root",
			path));
}

/* Sets the answer's status, and tells whether the image was a file that the report had opened. */
static bool identify_image(const struct opened *opened, struct pp_answer *answer)
{
	op_vector_for_each(candidate, &opened->candidates) {
		if (!strcmp(candidate->path, answer->path))
			return fstat(candidate->fd, &answer->status) == 0;
	}

	OP_AUTO_CLOSE int fd = pp_opener_open_elf(AT_FDCWD, answer->path, &answer->status);

	if (fd < 0)
		answer->status = (struct stat){ 0 };
	op_vector_for_each(status, &answer->debug_files.statuses) {
		if (op_file_is_same(status, &answer->status))
			return true;
	}
	return false;
}

/* A file that the child did not get from the report has come from debuginfod. */
static struct op_error *add_to_inputs(const struct pp_reading *reading, const struct opened *opened,
				      const char *debug_path, struct pp_answer *answer)
{
	const struct pp_grants *grants = &answer->debug_files;
	bool is_image_local = identify_image(opened, answer);
	bool is_debug_file_local = !*debug_path;

	if (is_image_local)
		OP_TRY(pp_inputs_add(
			(struct pp_input){ answer->path, answer->status, reading->image }));
	for (size_t i = 0; i < grants->statuses.count; i++) {
		is_debug_file_local |= op_text_ends_with(debug_path, grants->names.words.items[i]);
		OP_TRY(pp_inputs_add((struct pp_input){
			grants->paths.words.items[i], grants->statuses.items[i], reading->image }));
	}
	if (is_image_local && is_debug_file_local)
		return NULL;
	return pp_inputs_add((struct pp_input){ .path = "", .image = reading->image });
}

struct op_error *pp_read_image(const struct pp_reading *reading, struct pp_answer *answer)
{
	OP_SCOPED(opened_deinit) struct opened opened = { 0 };
	struct op_cursor *cursor = &answer->cursor;

	OP_TRY(ask_child(&(struct errand){ reading, &opened, 1, answer_job }, answer));
	*cursor = op_cursor_over(answer->bytes.bytes, answer->bytes.size, false);

	const char *failure = op_cursor_string(cursor);

	if (*failure)
		return op_error_create(OP_ERROR_NOT_FOUND, "%s", failure);
	answer->path = op_cursor_string(cursor);
	OP_TRY(add_to_inputs(reading, &opened, op_cursor_string(cursor), answer));

	const char *warning = op_cursor_string(cursor);

	if (*warning)
		pp_warn_once(op_error_create(OP_ERROR_INVALID, "%s", warning));
	if (!reading->optional)
		check_time(reading->image, answer->path);
	return NULL;
}

void pp_survey_images(const struct pp_reading *readings, size_t count, bool *is_bare)
{
	OP_SCOPED(pp_answer_deinit) struct pp_answer answer = { 0 };
	struct opened opened[PP_MOST_SURVEYED] = { 0 };
	bool is_answered =
		op_succeeds(ask_child(&(struct errand){ readings, opened, count, answer_survey },
				      &answer)) &&
		answer.bytes.size == 1 + count && !*answer.bytes.bytes;

	for (size_t i = 0; i < count; i++) {
		is_bare[i] = is_answered && answer.bytes.bytes[1 + i];
		opened_deinit(&opened[i]);
	}
}

bool pp_ask_image(const struct pp_model *model, const struct pp_image *image, pp_image_job *job,
		  const void *request, struct pp_answer *answer)
{
	struct pp_reading reading = { .search = model->search,
				      .session = image->session,
				      .image = image->stored,
				      .job = job,
				      .request = request };
	struct op_error *error = pp_read_image(&reading, answer);

	if (!error)
		return true;
	/* Nobody has the vdso as a file, and a parser of quiet output wants no such remarks. */
	if (image->stored->kind == OP_IMAGE_VDSO ||
	    (model->quiet && image->stored->kind != OP_IMAGE_FILE))
		op_error_destroy(error);
	else
		pp_warn_once(error);
	return false;
}
