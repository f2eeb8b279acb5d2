// SPDX-License-Identifier: GPL-2.0-or-later
#include "pp/view/own_recorder.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <signal.h>
#include <stdio.h>
#include <sys/wait.h>

#include "libop/base/file.h"
#include "libop/base/text.h"

#define STARTED "Profiler started"

static int remove_entry(const char *path, OP_UNUSED const struct stat *status, OP_UNUSED int type,
			OP_UNUSED struct FTW *position)
{
	remove(path);
	return 0;
}

/* In a session of its own, so that the terminal's signals reach only the report. */
static _Noreturn void keep(const char *const *words, const char *directory, int lifeline,
			   int messages)
{
	int nothing = open("/dev/null", O_RDWR | O_CLOEXEC);
	char byte;

	setsid();
	dup2(nothing, STDIN_FILENO);
	dup2(nothing, STDOUT_FILENO);
	dup2(nothing, STDERR_FILENO);

	pid_t operf = fork();

	if (!operf) {
		dup2(messages, STDERR_FILENO);
		execv(words[0], (char *const *)words);
		dprintf(STDERR_FILENO, "cannot run %s: %s\n", words[0], strerror(errno));
		_exit(1);
	}
	close(messages);
	/* A signal to all processes of our name must not leave the recorder running. */
	signal(SIGTERM, SIG_IGN);
	signal(SIGINT, SIG_IGN);
	if (operf > 0) {
		TEMP_FAILURE_RETRY(read(lifeline, &byte, 1));
		kill(operf, SIGTERM);
		TEMP_FAILURE_RETRY(waitpid(operf, NULL, 0));
	}
	nftw(directory, remove_entry, 8, FTW_DEPTH | FTW_PHYS | FTW_MOUNT);
	_exit(0);
}

/* If operf ends first, its last line says why. */
static struct op_error *await_start(int messages)
{
	OP_AUTO_BUFFER struct op_buffer said = { 0 };
	char piece[1024];

	for (ssize_t size; (size = TEMP_FAILURE_RETRY(read(messages, piece, sizeof(piece)))) > 0;) {
		op_buffer_append(&said, piece, (size_t)size);
		if (strstr(op_buffer_text(&said), STARTED))
			return NULL;
	}
	OP_TRY(op_buffer_check(&said));

	const char *text = said.size ? op_text_trim(said.bytes) : "operf ended";
	const char *last = strrchr(text, '\n');

	return op_error_create(OP_ERROR_SYSTEM, "--live cannot start a recorder: %s",
			       last ? last + 1 : text);
}

static struct op_error *start_keeper(struct pp_own_recorder *recorder, const char *const *words)
{
	int lifeline[2] = { -1, -1 }, messages[2] = { -1, -1 };
	bool has_pipes = pipe2(lifeline, O_CLOEXEC) == 0 && pipe2(messages, O_CLOEXEC) == 0;
	OP_AUTO_CLOSE int held = lifeline[1], watched = lifeline[0];
	OP_AUTO_CLOSE int from_operf = messages[0], to_us = messages[1];
	pid_t keeper = has_pipes ? fork() : -1;

	if (keeper < 0)
		return op_error_from_errno(errno, "--live cannot start a recorder");
	if (!keeper) {
		close(held);
		close(from_operf);
		keep(words, recorder->directory, watched, to_us);
	}
	recorder->keeper = keeper;
	recorder->lifeline = op_steal_fd(&held);
	op_close(&to_us);
	return await_start(from_operf);
}

struct op_error *pp_own_recorder_start(struct pp_own_recorder *recorder, int kept_seconds)
{
	const char *temporary = getenv("TMPDIR");
	OP_AUTO_FREE char *program = NULL;
	char target[32] = "--system-wide", limit[32];

	OP_TRY(op_file_installed_path(OP_BINDIR "/operf", &program));
	recorder->directory = op_text_format("%s/opreport-live-XXXXXX",
					     temporary && *temporary ? temporary : "/tmp");
	if (!recorder->directory)
		return op_error_no_memory();
	if (!mkdtemp(recorder->directory))
		return op_error_from_errno(errno, "--live cannot make %s", recorder->directory);
	recorder->subject = geteuid() ? "your processes" : "the whole system";
	if (geteuid())
		snprintf(target, sizeof(target), "--user=%u", geteuid());
	snprintf(limit, sizeof(limit), "--keep=%ds", kept_seconds);
	return start_keeper(recorder,
			    (const char *[]){ program, target, limit, "--no-image-cache",
					      "--session-dir", recorder->directory, NULL });
}

void pp_own_recorder_deinit(struct pp_own_recorder *recorder)
{
	if (recorder->keeper) {
		close(recorder->lifeline);
		TEMP_FAILURE_RETRY(waitpid(recorder->keeper, NULL, 0));
	} else if (recorder->directory) {
		rmdir(recorder->directory);
	}
	free(recorder->directory);
}
