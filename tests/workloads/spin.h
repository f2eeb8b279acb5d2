/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Work that takes a known CPU time, however busy the machine is. */
#ifndef OP_TESTS_WORKLOADS_SPIN_H
#define OP_TESTS_WORKLOADS_SPIN_H

#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#define REQUIRE(condition)                  \
	do {                                \
		if (!(condition)) {         \
			perror(#condition); \
			exit(3);            \
		}                           \
	} while (0)

/* Threads that the caller starts later stay there too. */
static inline void stay_on_this_cpu(void)
{
	int cpu = sched_getcpu();
	cpu_set_t cpus;

	REQUIRE(cpu >= 0);
	CPU_ZERO(&cpus);
	CPU_SET((size_t)cpu, &cpus);
	REQUIRE(!sched_setaffinity(0, sizeof(cpus), &cpus));
}

static inline double used_ms(void)
{
	struct timespec now;

	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
	return (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
}

/* A virtual CPU that its host holds up is charged for the time, and is not sampled in it. */
#define LONGEST_ROUND_MS 1.0

/* The time is the calling function's own. */
static inline __attribute__((always_inline)) void spin_for(double milliseconds)
{
	for (double before = used_ms(); milliseconds > 0;) {
		for (volatile int turn = 0; turn < 20000; turn++)
			continue;

		double now = used_ms();

		milliseconds -= now - before < LONGEST_ROUND_MS ? now - before : LONGEST_ROUND_MS;
		before = now;
	}
}

#endif
