// SPDX-License-Identifier: GPL-2.0-or-later
/* The opener starts and ends the image readers, since they run under another id than the recorder.
 */
#include "daemon/broker/requests.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "libop/base/file.h"
#include "libop/base/text.h"
#include "libop/symbolizer/protocol.h"

#define READER_PROGRAM OP_LIBEXECDIR "/opscope-reader"
#define MOST_READERS 16

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
/* A number stays here until its process has been waited for, so it is never another's. */
static pid_t readers[MOST_READERS];

static int spawn(char *program, int socket, pid_t *pid)
{
	posix_spawn_file_actions_t actions;
	posix_spawnattr_t attributes;
	sigset_t none;

	posix_spawn_file_actions_init(&actions);
	posix_spawn_file_actions_adddup2(&actions, socket, READER_SOCKET);
	posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, "/dev/null", O_WRONLY, 0);
	posix_spawn_file_actions_adddup2(&actions, STDOUT_FILENO, STDERR_FILENO);
	posix_spawnattr_init(&attributes);
	sigemptyset(&none);
	posix_spawnattr_setsigmask(&attributes, &none);
	/* Out of reach of the terminal, and of its Ctrl-C. */
	posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK);

	/* Root's environment may hold secrets, and the reader needs only its libraries. */
	char **libraries = environ;

	while (libraries && *libraries && !op_text_after(*libraries, "LD_LIBRARY_PATH="))
		libraries++;

	int failure = posix_spawn(pid, program, &actions, &attributes, (char *[]){ program, NULL },
				  broker_grants.is_apart ?
					  (char *[]){ libraries ? *libraries : NULL, NULL } :
					  environ);

	posix_spawnattr_destroy(&attributes);
	posix_spawn_file_actions_destroy(&actions);
	return failure;
}

static pid_t *find(pid_t pid)
{
	for (pid_t *reader = readers; reader < readers + MOST_READERS; reader++)
		if (*reader == pid)
			return reader;
	return NULL;
}

struct op_error *serve_start_reader(struct exchange *exchange)
{
	OP_AUTO_FREE char *program = NULL;
	int ends[2];

	OP_TRY(op_file_installed_path(READER_PROGRAM, &program));
	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
		return op_error_from_errno(errno, "cannot connect to the image reader");
	exchange->result_fd = ends[0];
	pthread_mutex_lock(&lock);

	pid_t *vacant = find(0), pid = 0;
	int failure = vacant ? spawn(program, ends[1], &pid) : EAGAIN;

	if (!failure)
		*vacant = pid;
	pthread_mutex_unlock(&lock);
	close(ends[1]);
	if (failure)
		return op_error_create(OP_ERROR_SYSTEM, "cannot run %s: %s; is opscope installed?",
				       program, strerror(failure));
	op_buffer_append_varint(exchange->answer, (uint64_t)pid);
	return NULL;
}

static void end(pid_t pid)
{
	pthread_mutex_lock(&lock);

	pid_t *reader = pid > 0 ? find(pid) : NULL;

	if (reader)
		*reader = 0;
	pthread_mutex_unlock(&lock);
	if (reader && kill(pid, SIGKILL) == 0)
		TEMP_FAILURE_RETRY(waitpid(pid, NULL, 0));
}

struct op_error *serve_end_reader(struct exchange *exchange)
{
	end((pid_t)op_cursor_varint(&exchange->request));
	return NULL;
}

void readers_end_all(void)
{
	pthread_mutex_lock(&lock);
	for (size_t i = 0; i < MOST_READERS; i++)
		if (readers[i])
			kill(readers[i], SIGKILL);
	pthread_mutex_unlock(&lock);
}
