// SPDX-License-Identifier: GPL-2.0-or-later
/*
 * Usage: uneven STORY. Work that naive sampling gets wrong. Each story prints the nanoseconds of
 * CPU time that `one` and `other` took, and then those of the whole process and its children.
 */
#include <pthread.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "spin.h"

static double in_one, in_other;
/* Between two readings of the clock, whose time is measured as the caller's but sampled apart. */
static int turns = 50000;

static inline __attribute__((always_inline)) double spin_until(double end_ms)
{
	double start = used_ms(), now = start;

	while (now < end_ms) {
		for (volatile int turn = 0; turn < turns; turn++)
			continue;
		now = used_ms();
	}
	return now - start;
}

__attribute__((noinline)) static void one(double end_ms)
{
	in_one += spin_until(end_ms);
}

__attribute__((noinline)) static void other(double end_ms)
{
	in_other += spin_until(end_ms);
}

static void *live_briefly(void *unused)
{
	one(used_ms() + 0.3);
	return unused;
}

static void story_threads(void)
{
	for (int i = 0; i < 2500; i++) {
		pthread_t thread;

		REQUIRE(pthread_create(&thread, NULL, live_briefly, NULL) == 0);
		pthread_join(thread, NULL);
	}
	other(used_ms() + 750);
}

static void story_processes(void)
{
	for (int i = 0; i < 1000; i++) {
		pid_t child = fork();

		if (child == 0)
			_exit(execl("/bin/true", "true", NULL));
		REQUIRE(child > 0 && waitpid(child, NULL, 0) == child);
	}
}

/* Each has half of every millisecond. */
static void story_lockstep(void)
{
	double start = used_ms();

	/* The halves must end on time, and they read the clock equally often. */
	turns = 10000;
	for (int i = 0; i < 1000; i++) {
		one(start + i + 0.5);
		other(start + i + 1);
	}
}

static double cpu_ns(int who)
{
	struct rusage usage;

	getrusage(who, &usage);
	return (double)(usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) * 1e9 +
	       (double)(usage.ru_utime.tv_usec + usage.ru_stime.tv_usec) * 1e3;
}

int main(int argc, char **argv)
{
	REQUIRE(argc == 2);
	if (strcmp(argv[1], "threads") == 0)
		story_threads();
	else if (strcmp(argv[1], "processes") == 0)
		story_processes();
	else
		story_lockstep();
	printf("%.0f %.0f %.0f\n", in_one * 1e6, in_other * 1e6,
	       cpu_ns(RUSAGE_SELF) + cpu_ns(RUSAGE_CHILDREN));
	return 0;
}
