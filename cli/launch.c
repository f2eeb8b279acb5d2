// SPDX-License-Identifier: GPL-2.0-or-later
#include "cli/launch.h"

#include <errno.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "libop/base/clock.h"

#define CANNOT_RUN 126
#define NOT_FOUND 127
#define SIGNAL_BASE 128

static _Noreturn void run_when_released(int channel, const char *const *words, const sigset_t *mask)
{
	char go;

	if (TEMP_FAILURE_RETRY(read(channel, &go, 1)) != 1)
		_exit(CLI_OWN_FAILURE);
	sigprocmask(SIG_SETMASK, mask, NULL);
	execvp(words[0], (char *const *)words);

	int number = errno;

	send(channel, &number, sizeof(number), MSG_NOSIGNAL);
	_exit(number == ENOENT ? NOT_FOUND : CANNOT_RUN);
}

struct op_error *cli_launch_prepare(struct cli_launch *launch, const char *const *words,
				    const sigset_t *mask)
{
	int ends[2];

	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
		return op_error_from_errno(errno, "cannot start %s", words[0]);

	OP_AUTO_CLOSE int ours = ends[0];
	OP_AUTO_CLOSE int theirs = ends[1];
	/* While SIGCHLD is ignored, the kernel discards a child's status. */
	sighandler_t inherited = signal(SIGCHLD, SIG_DFL);
	pid_t pid = fork();

	if (pid < 0)
		return op_error_from_errno(errno, "cannot start %s", words[0]);
	if (pid == 0) {
		close(ours);
		signal(SIGCHLD, inherited);
		run_when_released(theirs, words, mask);
	}
	*launch =
		(struct cli_launch){ .name = words[0], .pid = pid, .channel = op_steal_fd(&ours) };
	return NULL;
}

struct op_error *cli_launch_release(struct cli_launch *launch)
{
	OP_AUTO_CLOSE int channel = op_steal_fd(&launch->channel);
	int number;

	if (send(channel, "", 1, MSG_NOSIGNAL) < 0)
		return op_error_from_errno(errno, "cannot start %s", launch->name);
	if (TEMP_FAILURE_RETRY(read(channel, &number, sizeof(number))) != sizeof(number))
		return NULL;
	cli_launch_reap(launch, true);
	return op_error_from_errno(number, "cannot run %s", launch->name);
}

static int64_t timeval_ns(struct timeval time)
{
	return time.tv_sec * OP_NS_PER_SECOND + time.tv_usec * INT64_C(1000);
}

bool cli_launch_reap(struct cli_launch *launch, bool wait)
{
	struct rusage usage;
	int status;

	if (launch->pid &&
	    TEMP_FAILURE_RETRY(wait4(launch->pid, &status, wait ? 0 : WNOHANG, &usage)) > 0) {
		launch->cpu_ns = timeval_ns(usage.ru_utime) + timeval_ns(usage.ru_stime);
		launch->status =
			WIFEXITED(status) ? WEXITSTATUS(status) : SIGNAL_BASE + WTERMSIG(status);
		launch->fatal_signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
		launch->pid = 0;
	}
	return !launch->pid;
}

void cli_launch_deinit(struct cli_launch *launch)
{
	if (!launch->pid || launch->channel < 0)
		return;
	/* Another child may hold a copy of the socket, so closing it would not be seen. */
	shutdown(launch->channel, SHUT_RDWR);
	op_close(&launch->channel);
	cli_launch_reap(launch, true);
}
