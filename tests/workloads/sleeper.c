// SPDX-License-Identifier: GPL-2.0-or-later
/*
 * Usage: sleeper [forever]
 *
 * Sleeps 300 ms in one function and 100 ms in another, and computes in a third, in competition for
 * one CPU. A second thread sleeps all the while. Prints the nanoseconds that each really took.
 */
#include <pthread.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

#include "spin.h"

#define OWN_FRAME __attribute__((noipa))

static long long now(clockid_t clock)
{
	struct timespec time;

	clock_gettime(clock, &time);
	return time.tv_sec * 1000000000LL + time.tv_nsec;
}

OWN_FRAME static void long_nap(void)
{
	for (int i = 0; i < 3; i++)
		usleep(100000);
}

OWN_FRAME static void short_nap(void)
{
	usleep(100000);
}

OWN_FRAME static void compute(void)
{
	for (long long end = now(CLOCK_THREAD_CPUTIME_ID) + 100000000;
	     now(CLOCK_THREAD_CPUTIME_ID) < end;)
		;
}

OWN_FRAME static void *never_wakes(void *argument)
{
	pause();
	return argument;
}

static void *compete(void *argument)
{
	compute();
	return argument;
}

static void timed(const char *name, void (*function)(void))
{
	long long start = now(CLOCK_MONOTONIC);

	function();
	printf("%s %lld\n", name, now(CLOCK_MONOTONIC) - start);
}

int main(int argc, char **argv)
{
	pthread_t sleeping, competing;

	(void)argv;
	pthread_create(&sleeping, NULL, never_wakes, NULL);
	if (argc > 1)
		return pthread_join(sleeping, NULL);
	timed("long_nap", long_nap);
	timed("short_nap", short_nap);
	stay_on_this_cpu();
	pthread_create(&competing, NULL, compete, NULL);
	timed("compute", compute);
	return pthread_join(competing, NULL);
}
