// SPDX-License-Identifier: GPL-2.0-or-later
#include "daemon/recorder/repeat.h"

#include <errno.h>
#include <inttypes.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "cli/message.h"

/* Returns the signal that came meanwhile, or 0. */
static int await_run(pid_t child, const sigset_t *signals, int *status)
{
	int interruption = 0;

	while (waitpid(child, status, WNOHANG) == 0) {
		siginfo_t received;

		if (sigwaitinfo(signals, &received) < 0 || received.si_signo == SIGCHLD)
			continue;
		interruption = received.si_signo;
		/* The terminal has told the run itself. */
		if (received.si_code != SI_KERNEL)
			kill(child, received.si_signo);
	}
	return interruption;
}

static void choose_signals(sigset_t *signals)
{
	struct sigaction hang_up;

	sigemptyset(signals);
	sigaddset(signals, SIGCHLD);
	sigaddset(signals, SIGINT);
	sigaddset(signals, SIGQUIT);
	sigaddset(signals, SIGTERM);
	/* Under nohup, a hang-up is to be ignored. */
	if (sigaction(SIGHUP, NULL, &hang_up) < 0 || hang_up.sa_handler != SIG_IGN)
		sigaddset(signals, SIGHUP);
}

struct op_error *repeat_fork_runs(uint64_t runs, struct repetition **repetition, int *status)
{
	struct repetition *shared = mmap(NULL, sizeof(*shared), PROT_READ | PROT_WRITE,
					 MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	/* While SIGCHLD is ignored, the kernel discards a child's status. */
	sighandler_t inherited = signal(SIGCHLD, SIG_DFL);
	sigset_t signals, mask;
	int ending = 0;

	if (shared == MAP_FAILED)
		return op_error_no_memory();
	choose_signals(&signals);
	sigprocmask(SIG_BLOCK, &signals, &mask);
	*repetition = NULL;
	for (uint64_t run = 1; run <= runs; run++) {
		*shared = (struct repetition){ run, runs, shared->totals, false };

		pid_t child = fork();

		if (child < 0)
			return op_error_from_errno(errno, "cannot start run %" PRIu64, run);
		if (!child) {
			signal(SIGCHLD, inherited);
			sigprocmask(SIG_SETMASK, &mask, NULL);
			*repetition = shared;
			return NULL;
		}
		if ((await_run(child, &signals, &ending) || !shared->goes_on) && run < runs) {
			cli_note("stopped after run %" PRIu64 " of %" PRIu64, run, runs);
			break;
		}
	}
	*status = WIFEXITED(ending) ? WEXITSTATUS(ending) : 128 + WTERMSIG(ending);
	return NULL;
}
