// SPDX-License-Identifier: LGPL-2.1-or-later
#include "libop/base/peer.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "libop/base/text.h"

static int spawn(char *const *command, int socket, pid_t *pid)
{
	posix_spawn_file_actions_t actions;
	posix_spawnattr_t attributes;
	sigset_t none;

	posix_spawn_file_actions_init(&actions);
	posix_spawn_file_actions_adddup2(&actions, socket, STDIN_FILENO);
	posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, "/dev/null", O_WRONLY, 0);
	posix_spawn_file_actions_adddup2(&actions, STDOUT_FILENO, STDERR_FILENO);
	posix_spawnattr_init(&attributes);
	sigemptyset(&none);
	posix_spawnattr_setsigmask(&attributes, &none);
	/* A session of its own keeps the peer from the terminal, and from Ctrl-C. */
	posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK);

	/* Our environment may hold secrets, and the peer needs only to find its libraries. */
	char **libraries = environ;

	while (libraries && *libraries && !op_text_after(*libraries, "LD_LIBRARY_PATH="))
		libraries++;

	int failure = posix_spawn(pid, command[0], &actions, &attributes, command,
				  (char *[]){ libraries ? *libraries : NULL, NULL });

	posix_spawnattr_destroy(&attributes);
	posix_spawn_file_actions_destroy(&actions);
	return failure;
}

struct op_error *op_peer_start(const char *program, const char *option, pid_t *pid, int *socket)
{
	int ends[2];

	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
		return op_error_from_errno(errno, "cannot connect to %s", program);

	OP_AUTO_CLOSE int ours = ends[0];
	OP_AUTO_CLOSE int theirs = ends[1];
	int failure = spawn((char *[]){ (char *)program, (char *)option, NULL }, theirs, pid);

	if (failure)
		return op_error_create(OP_ERROR_SYSTEM, "cannot run %s: %s; is opscope installed?",
				       program, strerror(failure));
	*socket = op_steal_fd(&ours);
	return NULL;
}

void op_peer_end(pid_t pid)
{
	if (kill(pid, SIGKILL) == 0)
		TEMP_FAILURE_RETRY(waitpid(pid, NULL, 0));
}
