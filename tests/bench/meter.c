// SPDX-License-Identifier: GPL-2.0-or-later
/*
 * Runs a command and waits for all that it starts, daemons too.
 *
 *	meter FILE CPU HZ COMMAND...
 *
 * FILE gets the seconds of CPU, the seconds of wall time, and the bytes of the largest process. A
 * CPU other than -1 is the only one that they run on. With HZ other than 0, a timer interrupts them
 * at that rate and records nothing, which is the least that a profiler can cost.
 */
#include <err.h>
#include <errno.h>
#include <linux/perf_event.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "libop/base/clock.h"

static void pin(long cpu)
{
	cpu_set_t set;

	CPU_ZERO(&set);
	CPU_SET((size_t)cpu, &set);
	if (sched_setaffinity(0, sizeof(set), &set) < 0)
		err(1, "cannot move to CPU %ld", cpu);
}

static void start_timer(long hz)
{
	struct perf_event_attr attr = { .type = PERF_TYPE_SOFTWARE,
					.size = sizeof(attr),
					.config = PERF_COUNT_SW_CPU_CLOCK,
					.sample_period = (uint64_t)(OP_NS_PER_SECOND / hz),
					.inherit = 1 };

	if (syscall(SYS_perf_event_open, &attr, 0, -1, -1, PERF_FLAG_FD_CLOEXEC) < 0)
		err(1, "cannot start a timer");
}

static double seconds_of(struct timeval time)
{
	return (double)time.tv_sec + (double)time.tv_usec / 1e6;
}

int main(int argc, char **argv)
{
	if (argc < 5)
		errx(2, "usage: meter FILE CPU HZ COMMAND...");

	long cpu = strtol(argv[2], NULL, 10), hz = strtol(argv[3], NULL, 10);
	int status, outcome = 1;
	struct rusage usage;

	if (cpu >= 0)
		pin(cpu);
	if (hz > 0)
		start_timer(hz);
	prctl(PR_SET_CHILD_SUBREAPER, 1);

	int64_t start_ns = op_clock_ns(CLOCK_MONOTONIC);
	pid_t command = fork();

	if (!command) {
		execvp(argv[4], argv + 4);
		err(127, "cannot run %s", argv[4]);
	}
	for (pid_t ended; (ended = wait(&status)) > 0 || errno == EINTR;)
		if (ended == command && WIFEXITED(status))
			outcome = WEXITSTATUS(status);

	double wall = (double)(op_clock_ns(CLOCK_MONOTONIC) - start_ns) / OP_NS_PER_SECOND;
	FILE *file = fopen(argv[1], "we");

	getrusage(RUSAGE_CHILDREN, &usage);
	if (!file ||
	    fprintf(file, "%f %f %lld\n", seconds_of(usage.ru_utime) + seconds_of(usage.ru_stime),
		    wall, usage.ru_maxrss * 1024LL) < 0 ||
	    fclose(file) != 0)
		err(1, "cannot write %s", argv[1]);
	return outcome;
}
