// SPDX-License-Identifier: GPL-2.0-or-later
#include "pp/load/perf_data.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "libop/base/file.h"
#include "libop/base/privilege.h"
#include "libop/base/safe_path.h"
#include "pp/load/progress.h"

#define TICK_MS 250
#define LARGEST_OUTPUT ((size_t)64 << 20)
#define CONVERTER "oprofiled"

struct child {
	const char *const *words;
	int input;
	/* Unless -1, it works in this folder and without privilege. */
	int folder;
	/* For the line of progress. */
	const char *doing, *subject;
};

/* The signals that would end the command, and wait until its conversion has been cleared away. */
static sigset_t held_signals;

void pp_conversion_hold_signals(void)
{
	static const int ending[] = { SIGHUP, SIGINT, SIGTERM };
	struct sigaction action;
	sigset_t blocked;

	sigemptyset(&held_signals);
	sigprocmask(SIG_BLOCK, NULL, &blocked);
	for (size_t i = 0; i < OP_COUNT_OF(ending); i++)
		if (sigaction(ending[i], NULL, &action) == 0 && action.sa_handler != SIG_IGN &&
		    !sigismember(&blocked, ending[i]))
			sigaddset(&held_signals, ending[i]);
	sigprocmask(SIG_BLOCK, &held_signals, NULL);
}

void pp_conversion_release_signals(void)
{
	sigprocmask(SIG_UNBLOCK, &held_signals, NULL);
}

static bool is_interrupted(void)
{
	sigset_t pending;

	sigpending(&pending);
	sigandset(&pending, &pending, &held_signals);
	return !sigisemptyset(&pending);
}

void pp_conversion_deinit(struct pp_conversion *conversion)
{
	op_buffer_deinit(&conversion->missing);
}

static bool is_file(const char *path)
{
	struct stat status;

	return stat(path, &status) == 0 && S_ISREG(status.st_mode);
}

struct op_error *pp_perf_require_access(const char *input)
{
	if (!strcmp(input, "-") || access(input, R_OK) == 0)
		return NULL;
	return op_error_advise(
		op_error_from_errno(errno, "cannot read %s", input),
		"perf closes its files to others, so use sudo, or have the owner share it");
}

struct op_error *pp_perf_archives(const char *input, const struct pp_search *search,
				  struct pp_list *archives)
{
	OP_AUTO_FREE char *beside = op_text_format("%s.tar.bz2", input);

	if (!beside)
		return op_error_no_memory();
	if (is_file(beside))
		OP_TRY(pp_list_add(archives, beside));
	op_vector_for_each(place, &search->image_path.words)
		if (is_file(*place))
			OP_TRY(pp_list_add(archives, *place));
	return NULL;
}

static _Noreturn void become(const struct child *child, int output, int errors)
{
	pp_conversion_release_signals();
	dup2(child->input, STDIN_FILENO);
	dup2(output, STDOUT_FILENO);
	dup2(errors, STDERR_FILENO);
	if (child->folder >= 0 && (fchdir(child->folder) < 0 || !op_succeeds(op_privilege_drop())))
		_exit(1);
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	execvp(child->words[0], (char *const *)child->words);
	dprintf(STDERR_FILENO, "cannot run %s: %m\n", child->words[0]);
	_exit(1);
}

/* The child shares the position in its input, which so tells how far it has come. */
static void show_progress(const struct child *child)
{
	off_t done = lseek(child->input, 0, SEEK_CUR);
	struct stat status;
	char doing[64];

	if (fstat(child->input, &status) == 0 && S_ISREG(status.st_mode) && status.st_size)
		snprintf(doing, sizeof(doing), "%s %d%% of", child->doing,
			 (int)(100 * (double)done / (double)status.st_size));
	else
		snprintf(doing, sizeof(doing), "%s", child->doing);
	pp_progress_begin(doing, child->subject);
}

static void collect(const struct child *child, pid_t pid, int pipe, struct op_buffer *output)
{
	char piece[4096];

	for (ssize_t got = 1; got > 0;) {
		if (is_interrupted()) {
			kill(pid, SIGKILL);
			break;
		}
		show_progress(child);
		if (poll(&(struct pollfd){ pipe, POLLIN, 0 }, 1, TICK_MS) <= 0)
			continue;
		got = TEMP_FAILURE_RETRY(read(pipe, piece, sizeof(piece)));
		op_buffer_append(output, piece, (size_t)OP_MAX(got, 0));
	}
	pp_progress_end();
}

/* A failed child's last line has the cause. The warnings before it are notes of the session too. */
static struct op_error *explain_failure(const struct child *child, int errors, int status)
{
	OP_AUTO_BUFFER struct op_buffer said = { 0 };

	lseek(errors, 0, SEEK_SET);
	op_error_destroy(op_file_read_fd(errors, "its messages", LARGEST_OUTPUT, &said));
	if (!said.size || !WIFEXITED(status))
		return op_error_create(OP_ERROR_SYSTEM, "%s ended with %s %d", child->words[0],
				       WIFEXITED(status) ? "status" : "signal",
				       WIFEXITED(status) ? WEXITSTATUS(status) : WTERMSIG(status));

	const char *text = op_text_trim(said.bytes), *line = strrchr(text, '\n');

	line = line ? line + 1 : text;

	const char *own = op_text_after(line, CONVERTER ": ");

	return op_error_create(OP_ERROR_INVALID, "%s", own ? own : line);
}

static struct op_error *run(const struct child *child, struct op_buffer *output)
{
	OP_AUTO_CLOSE int errors = memfd_create("messages", MFD_CLOEXEC);
	int ends[2], status = 0;

	if (errors < 0 || pipe2(ends, O_CLOEXEC) < 0)
		return op_error_from_errno(errno, "cannot start %s", child->words[0]);

	OP_AUTO_CLOSE int ours = ends[0], theirs = ends[1];
	pid_t pid = fork();

	if (pid < 0)
		return op_error_from_errno(errno, "cannot start %s", child->words[0]);
	if (!pid)
		become(child, theirs, errors);
	op_close(&theirs);
	collect(child, pid, ours, output);
	TEMP_FAILURE_RETRY(waitpid(pid, &status, 0));
	return status ? explain_failure(child, errors, status) : op_buffer_check(output);
}

/* tar runs without privilege, in a folder that is open to all but lies in a closed one. */
static struct op_error *unpack(const char *archive, const char *directory, const char *name)
{
	static const char *const words[] = { "tar", "-xjf", "-", NULL };
	OP_AUTO_CLOSE int top = -1, outer = -1, cache = -1, input = -1;
	OP_AUTO_BUFFER struct op_buffer ignored = { 0 };

	OP_TRY(op_file_open_regular(AT_FDCWD, archive, &input));
	OP_TRY(op_safe_path_open_directory(directory, false, &top));
	OP_TRY(op_safe_path_open_folder(top, PP_ARCHIVE_FOLDER, true, &outer));
	OP_TRY(op_safe_path_open_folder(outer, name, true, &cache));
	if (fchmod(outer, S_IRWXU) < 0 || fchmod(cache, ACCESSPERMS) < 0)
		return op_error_from_errno(errno, "cannot write to %s", directory);

	struct op_error *error =
		run(&(struct child){ words, input, cache, "unpacking", archive }, &ignored);

	fchmod(cache, S_IRWXU);
	if (!error)
		return NULL;
	return op_error_advise(op_error_prefix(error, "cannot unpack %s", archive),
			       "copy it again, or unpack it and name the folder with --image-path");
}

static struct op_error *add_option(struct pp_list *words, const char *name, const char *value)
{
	OP_AUTO_FREE char *word = value ? op_text_format("%s=%s", name, value) : NULL;

	return !value ? NULL : word ? pp_list_add(words, word) : op_error_no_memory();
}

/* Each gets a new folder, since a link in one archive could lead the next one's files anywhere. */
static struct op_error *add_archive(const char *archive, const char *directory,
				    struct pp_list *words)
{
	for (unsigned int i = 0;; i++) {
		OP_AUTO_FREE char *cache = op_text_format(PP_ARCHIVE_CACHE, directory, i);

		if (!cache)
			return op_error_no_memory();
		if (access(cache, F_OK) == 0)
			continue;
		OP_TRY(unpack(archive, directory, op_file_base_name(cache)));
		return add_option(words, "--image-path", cache);
	}
}

static struct op_error *list_places(const struct pp_conversion *conversion, struct pp_list *words)
{
	const struct pp_search *search = conversion->search;
	OP_SCOPED(pp_list_deinit) struct pp_list archives = { 0 };

	OP_TRY(pp_perf_archives(conversion->input, search, &archives));
	op_vector_for_each(archive, &archives.words)
		OP_TRY(add_archive(*archive, conversion->directory, words));
	op_vector_for_each(place, &search->image_path.words)
		OP_TRY(add_option(words, "--image-path", is_file(*place) ? NULL : *place));
	OP_TRY(add_option(words, "--root", search->root));
	OP_TRY(add_option(words, "--vmlinux", search->vmlinux));
	return add_option(words, "--kallsyms", search->kallsyms);
}

struct op_error *pp_perf_convert(struct pp_conversion *conversion)
{
	OP_SCOPED(pp_list_deinit) struct pp_list words = { 0 };
	OP_SCOPED(op_vector_deinit) OP_VECTOR(const char *) command = { 0 };
	OP_AUTO_FREE char *program = NULL;
	const char *input = conversion->input;
	bool is_piped = !strcmp(input, "-");
	OP_AUTO_CLOSE int fd = -1;

	OP_TRY(pp_perf_require_access(input));
	if (is_file(input) && !is_piped)
		OP_TRY(op_file_open_regular(AT_FDCWD, input, &fd));
	OP_TRY(op_file_installed_path(OP_BINDIR "/" CONVERTER, &program));
	OP_TRY(pp_list_add(&words, program));
	OP_TRY(add_option(&words, "--replay", fd >= 0 ? "-" : input));
	OP_TRY(add_option(&words, "--session-dir", conversion->directory));
	OP_TRY(pp_list_add(&words, "--list-missing"));
	if (!conversion->keeps_images)
		OP_TRY(pp_list_add(&words, "--no-image-cache"));
	OP_TRY(list_places(conversion, &words));
	op_vector_for_each(word, &words.words)
		OP_TRY(op_vector_push(&command, *word));
	OP_TRY(op_vector_push(&command, NULL));

	struct op_error *error =
		run(&(struct child){ command.items, fd >= 0 ? fd : STDIN_FILENO, -1, "converting",
				     is_piped ? "the input" : input },
		    &conversion->missing);

	return error && !is_piped ? op_error_prefix(error, "%s", input) : error;
}
