// SPDX-License-Identifier: GPL-2.0-or-later
/* Runs objdump. Reports link this, and so it is apart from the code that needs libelf. */
#include <errno.h>
#include <spawn.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "libop/base/file.h"
#include "libop/disasm/code.h"

/* With an answer's other fields, this fits into one message to the symbolizer. */
#define MAX_OUTPUT_SIZE ((256 << 20) - 64)
#define MAX_CPU_SECONDS 60

static int spawn(const char *const *command, int input, int output, pid_t *child)
{
	posix_spawn_file_actions_t actions;
	int failure = posix_spawn_file_actions_init(&actions);

	for (int fd = STDIN_FILENO; !failure && fd <= STDERR_FILENO; fd++)
		failure = posix_spawn_file_actions_adddup2(&actions, fd ? output : input, fd);
	if (!failure)
		failure = posix_spawnp(child, command[0], &actions, NULL, (char *const *)command,
				       environ);
	posix_spawn_file_actions_destroy(&actions);
	return failure;
}

struct op_error *op_objdump_run(const char *const *command, int input, struct op_buffer *output,
				int *status)
{
	int ends[2];
	pid_t child;

	/* The output is parsed, so it must not be translated. And objdump must not download. */
	if (setenv("LC_ALL", "C", 1) < 0 || unsetenv("DEBUGINFOD_URLS") < 0 ||
	    pipe2(ends, O_CLOEXEC) < 0)
		return op_error_from_errno(errno, "cannot run %s", command[0]);

	int failure = spawn(command, input, ends[1], &child);
	struct op_error *error = NULL;

	close(ends[1]);
	if (!failure) {
		prlimit(child, RLIMIT_CPU, &(struct rlimit){ MAX_CPU_SECONDS, MAX_CPU_SECONDS },
			NULL);
		error = op_file_read_fd(ends[0], "objdump's output", MAX_OUTPUT_SIZE, output);
	}
	close(ends[0]);
	if (failure)
		return op_error_create(OP_ERROR_UNSUPPORTED, "cannot run %s", command[0]);
	TEMP_FAILURE_RETRY(waitpid(child, status, 0));
	return error;
}
