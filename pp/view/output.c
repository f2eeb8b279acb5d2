// SPDX-License-Identifier: GPL-2.0-or-later
#include "pp/view/output.h"

#include <errno.h>
#include <fcntl.h>
#include <popt.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/wait.h>

#include "cli/message.h"
#include "cli/output_file.h"
#include "libop/base/file.h"
#include "pp/load/inputs.h"
#include "pp/load/progress.h"

static pid_t pager;
static bool coloured;
static bool on_screen;
static size_t width;
static struct cli_output_file file = CLI_OUTPUT_FILE_INIT;
/* The command's options are gone by the time that the file is committed. */
static char *file_path;

void pp_output_prepare(void)
{
	signal(SIGPIPE, SIG_DFL);
	/* Ignored by whoever started us, it would hide how the symbolizer ended. */
	signal(SIGCHLD, SIG_DFL);
}

static void wait_for_pager(void)
{
	if (pager <= 0)
		return;
	close(STDOUT_FILENO);
	// NOLINTNEXTLINE(bugprone-signal-handler): POSIX allows errno there, and we then exit.
	TEMP_FAILURE_RETRY(waitpid(pager, NULL, 0));
	pager = 0;
}

/* The shell must not get the terminal back while the pager still has it. */
static void end_after_pager(int signal_number)
{
	wait_for_pager();
	if (signal_number == SIGPIPE)
		_exit(0);
	signal(signal_number, SIG_DFL);
	raise(signal_number);
}

/* Returns whether the pager shows colour. */
static bool start_pager(void)
{
	const char *chosen = getenv("PAGER");
	OP_AUTO_FREE const char **words = NULL;
	posix_spawn_file_actions_t actions;
	int count;
	int ends[2];

	if (poptParseArgvString(chosen ? chosen : "less", &count, &words) != 0 ||
	    pipe2(ends, O_CLOEXEC) < 0)
		return true;

	OP_AUTO_CLOSE int from_us = ends[0];
	OP_AUTO_CLOSE int to_pager = ends[1];

	/* Leave at once if it fits the screen, pass colour, and keep the warnings in view. */
	setenv("LESS", "FRX", 0);
	if (posix_spawn_file_actions_init(&actions) != 0)
		return true;

	int failure = posix_spawn_file_actions_adddup2(&actions, from_us, STDIN_FILENO);

	if (!failure)
		failure = posix_spawnp(&pager, words[0], &actions, NULL, (char **)words, environ);
	posix_spawn_file_actions_destroy(&actions);
	if (failure) {
		pager = 0;
		if (chosen)
			cli_warn("cannot run the pager %s: %s", words[0], strerror(failure));
		return true;
	}
	dup2(to_pager, STDOUT_FILENO);
	signal(SIGINT, end_after_pager);
	signal(SIGPIPE, end_after_pager);

	const char *flags = getenv("LESS");

	return strcmp(op_file_base_name(words[0]), "less") != 0 || count > 1 ||
	       (flags && strpbrk(flags, "Rr"));
}

bool pp_output_is_terminal(void)
{
	const char *kind = getenv("TERM");

	return isatty(STDOUT_FILENO) && kind && strcmp(kind, "dumb") != 0;
}

static struct op_error *redirect_to_file(const struct pp_output *output)
{
	file_path = strdup(output->path);
	if (!file_path)
		return op_error_no_memory();
	OP_TRY(cli_output_file_open(&file, file_path,
				    DEFFILEMODE & pp_inputs_output_permissions()));
	if (file.replaces)
		OP_TRY(pp_inputs_protect(file_path, &file.old));
	if (output->streams)
		OP_TRY(cli_output_file_commit(&file));
	if (dup2(file.fd, STDOUT_FILENO) < 0)
		return op_error_from_errno(errno, "cannot write %s", file_path);
	return NULL;
}

static struct op_error *commit_file(void)
{
	if (fflush(stdout) != 0)
		return op_error_from_errno(errno, "cannot write %s", file_path);
	if (!ferror(stdout))
		return cli_output_file_commit(&file);
	/* stdio keeps no reason for an earlier failure. One more write to the draft gives it. */
	if (file.draft != CLI_DRAFT_NONE)
		OP_TRY(op_file_write_fd(file.fd, file_path, "", 1));
	return op_error_from_errno(EIO, "cannot write %s", file_path);
}

void pp_output_measure(const struct pp_output *output)
{
	struct winsize size;

	if (output->has_width)
		width = (size_t)output->width;
	else if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0)
		width = size.ws_col;
}

size_t pp_output_width(void)
{
	return width;
}

struct op_error *pp_output_begin(const struct pp_output *output)
{
	const char *no_colour = getenv("NO_COLOR");

	pp_progress_disable();
	if (output->path)
		OP_TRY(redirect_to_file(output));
	pp_output_measure(output);

	static char large_buffer[1 << 16];

	if (!isatty(STDOUT_FILENO))
		setvbuf(stdout, large_buffer, _IOFBF, sizeof(large_buffer));

	on_screen = pp_output_is_terminal();

	bool shows_colour = on_screen && (output->no_pager || start_pager());

	coloured = output->colour == PP_COLOUR_ALWAYS ||
		   (output->colour == PP_COLOUR_AUTO && shows_colour && !(no_colour && *no_colour));
	return NULL;
}

bool pp_output_is_on_screen(void)
{
	return on_screen;
}

bool pp_output_is_coloured(void)
{
	return coloured;
}

int pp_output_finish(struct op_error *error)
{
	int status = cli_finish(error || !file_path ? error : commit_file(), 1);

	cli_output_file_deinit(&file);
	free(op_steal(file_path));
	wait_for_pager();
	return status;
}
