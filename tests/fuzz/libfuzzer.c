// SPDX-License-Identifier: GPL-2.0-or-later
/*
 * libFuzzer's way in. OPSCOPE_FUZZ_TARGET names the target, and every path must be absolute.
 *
 * libFuzzer's own limits are in wall time, which says little on a busy machine. So an input is
 * judged by its CPU time here, and the run ends at the soft limit that `ulimit -t` sets.
 */
#include <signal.h>
#include <sys/time.h>

#include "tests/fuzz/fuzz.h"

#define MAX_CPU_SECONDS_PER_INPUT 5

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

static void fail_as_slow(int number)
{
	static const char verdict[] = "the input takes too much CPU time\n";

	(void)number;
	(void)!write(STDOUT_FILENO, verdict, sizeof(verdict) - 1);
	abort();
}

/* On SIGUSR1, libFuzzer prints its statistics after the current input, and exits with 0. */
static void end_run(int number)
{
	(void)number;
	raise(SIGUSR1);
}

static void allow_cpu_seconds(time_t seconds)
{
	setitimer(ITIMER_PROF, &(struct itimerval){ .it_value.tv_sec = seconds }, NULL);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
	static fuzz_target *target;

	if (!target) {
		target = fuzz_find_target(getenv("OPSCOPE_FUZZ_TARGET"));
		signal(SIGPROF, fail_as_slow);
		signal(SIGXCPU, end_run);
	}
	allow_cpu_seconds(MAX_CPU_SECONDS_PER_INPUT);
	target(op_cursor_over(bytes, size, false));
	allow_cpu_seconds(0);
	return 0;
}
