// SPDX-License-Identifier: GPL-2.0-or-later
#include "pp/images/reader.h"

#include <errno.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "cli/message.h"
#include "libop/base/clock.h"
#include "libop/base/file.h"
#include "libop/base/privilege.h"
#include "libop/base/text.h"
#include "libop/store/layout.h"
#include "pp/images/locate.h"
#include "pp/path.h"
#include "pp/progress.h"

#define MOST_ANSWER_BYTES ((size_t)1 << 30)
#define MOST_CPU_SECONDS 600
#define FD_PATH_SIZE 32
/* An archive and --root. */
#define MOST_ROOTS 2

struct candidate {
	const char *path;
	int fd;
	int folder;
};

/* A folder that the child reaches through a descriptor, as it may lack the right to walk there. */
struct root {
	const char *path;
	int fd;
	char alias[FD_PATH_SIZE];
};

struct opened {
	struct pp_list paths;
	OP_VECTOR(struct candidate) candidates;
	struct root roots[MOST_ROOTS];
	size_t root_count;
	/* Why the best of the paths could not be opened. */
	struct op_error *refusal;
};

void pp_answer_deinit(struct pp_answer *answer)
{
	op_buffer_deinit(&answer->bytes);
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
	op_vector_for_each(candidate, &opened->candidates) {
		op_close(&candidate->fd);
		op_close(&candidate->folder);
	}
	for (size_t i = 0; i < opened->root_count; i++)
		op_close(&opened->roots[i].fd);
	op_vector_deinit(&opened->candidates);
	pp_list_deinit(&opened->paths);
	op_error_destroy(opened->refusal);
}

static void open_root(struct opened *opened, const char *path)
{
	int fd = path ? open(path, O_PATH | O_DIRECTORY | O_CLOEXEC) : -1;

	if (fd >= 0) {
		struct root *root = &opened->roots[opened->root_count++];

		*root = (struct root){ .path = path, .fd = fd };
		snprintf(root->alias, sizeof(root->alias), "/proc/self/fd/%d", fd);
	}
}

/* A cached copy's debug links lead on from where the image once was. */
static int open_folder(const struct pp_reading *reading, const char *path)
{
	OP_AUTO_BUFFER struct op_buffer folder = { 0 };
	const char *inside = op_text_after(path, reading->session->directory);
	bool cached = inside && op_text_after(inside, "/" OP_IMAGES_FOLDER "/");

	pp_path_folder(cached ? reading->image->path : path, &folder);
	return open(op_buffer_text(&folder), O_PATH | O_DIRECTORY | O_CLOEXEC);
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
			candidate.folder = open_folder(reading, *path);
			OP_TRY(op_vector_push(&opened->candidates, candidate));
		} else if (!opened->refusal && error->kind != OP_ERROR_NOT_FOUND) {
			opened->refusal = error;
		} else {
			op_error_destroy(error);
		}
	}
	open_root(opened, reading->session->archive);
	open_root(opened, reading->search->root);
	return NULL;
}

/* Appends, as a string, a path that means the same outside the child. */
static void append_real_path(const char *path, struct op_buffer *out)
{
	const char *rest = path ? op_text_after(path, "/proc/self/fd/") : NULL;

	if (rest) {
		OP_AUTO_FREE char *link = NULL;
		char target[PATH_MAX];

		rest += strcspn(rest, "/");
		link = strndup(path, (size_t)(rest - path));

		ssize_t size = link ? readlink(link, target, sizeof(target)) : -1;

		if (size > 0) {
			op_buffer_append(out, target, (size_t)size);
			path = rest;
		}
	}
	op_buffer_append_string(out, path ? path : "");
}

static struct op_error *open_installed(struct op_image_source *source, struct op_buffer *path,
				       struct op_image **image)
{
	source->folder = NULL;
	OP_TRY(op_image_find_by_identity(source, &source->fd));
	op_buffer_printf(path, "/proc/self/fd/%d", source->fd);
	return op_image_open(source, image);
}

static struct op_error *open_image(const struct pp_reading *reading, struct opened *opened,
				   struct op_buffer *path, struct op_image **image)
{
	const struct op_stored_image *stored = reading->image;
	const char *roots[MOST_ROOTS + 1] = { NULL };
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
		.roots = roots,
		.use_debuginfod = true,
	};

	for (size_t i = 0; i < opened->root_count; i++)
		roots[i] = access(opened->roots[i].path, X_OK) ? opened->roots[i].alias :
								 opened->roots[i].path;
	op_vector_for_each(candidate, &opened->candidates) {
		source.fd = candidate->fd;
		source.folder = &candidate->folder;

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
static struct op_error *answer_job(const struct pp_reading *reading, struct opened *opened,
				   struct op_buffer *out)
{
	OP_AUTO_BUFFER struct op_buffer path = { 0 };
	OP_AUTO_BUFFER struct op_buffer result = { 0 };
	/* The process ends with the job, which is faster than taking the image apart. */
	struct op_image *image;

	OP_TRY(op_privilege_drop());
	OP_TRY(open_image(reading, opened, &path, &image));
	if (reading->job)
		OP_TRY(reading->job(image, reading->request, &result));
	OP_TRY(op_buffer_check(&result));
	op_buffer_append_string(out, "");
	append_real_path(op_buffer_text(&path), out);
	append_real_path(op_image_debug_path(image), out);

	OP_AUTO(op_error_destroy) struct op_error *warning = op_image_take_warning(image);

	op_buffer_append_string(out, warning ? warning->message : "");
	op_buffer_append(out, op_buffer_text(&result), result.size);
	return op_buffer_check(out);
}

static _Noreturn void run_child(const struct pp_reading *reading, struct opened *opened, int fd)
{
	struct op_buffer out = { 0 };
	int nothing = open("/dev/null", O_RDWR);

	dup2(nothing, STDIN_FILENO);
	dup2(nothing, STDOUT_FILENO);
	setrlimit(RLIMIT_CPU, &(struct rlimit){ MOST_CPU_SECONDS, MOST_CPU_SECONDS });

	struct op_error *error = answer_job(reading, opened, &out);

	if (error) {
		op_buffer_truncate(&out, 0);
		op_buffer_append_string(&out, error->message);
	}
	_exit(op_file_write_fd(fd, "the answer", out.bytes, out.size) != NULL);
}

static struct op_error *ask_child(const struct pp_reading *reading, struct opened *opened,
				  struct op_buffer *bytes)
{
	const char *path = reading->image->path;
	int ends[2];
	int status = 0;

	if (pipe2(ends, O_CLOEXEC) < 0)
		return op_error_from_errno(errno, "cannot make a pipe to read %s", path);

	OP_AUTO_CLOSE int from_child = ends[0];
	OP_AUTO_CLOSE int to_parent = ends[1];
	pid_t child = fork();

	if (child < 0)
		return op_error_from_errno(errno, "cannot start a process to read %s", path);
	if (!child) {
		op_close(&from_child);
		run_child(reading, opened, to_parent);
	}
	op_close(&to_parent);
	pp_progress_begin("reading", path);

	struct op_error *error = op_file_read_fd(from_child, path, MOST_ANSWER_BYTES, bytes);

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

struct op_error *pp_read_image(const struct pp_reading *reading, struct pp_answer *answer)
{
	OP_SCOPED(opened_deinit) struct opened opened = { 0 };
	struct op_cursor *cursor = &answer->cursor;

	OP_TRY(open_files(reading, &opened));
	OP_TRY(ask_child(reading, &opened, &answer->bytes));
	*cursor = op_cursor_over(answer->bytes.bytes, answer->bytes.size, false);

	const char *failure = op_cursor_string(cursor);

	if (*failure)
		return op_error_create(OP_ERROR_NOT_FOUND, "%s", failure);
	answer->path = op_cursor_string(cursor);
	answer->debug_path = op_cursor_string(cursor);

	const char *warning = op_cursor_string(cursor);

	if (*warning)
		pp_warn_once(op_error_create(OP_ERROR_INVALID, "%s", warning));
	if (!reading->optional)
		check_time(reading->image, answer->path);
	return NULL;
}
