// SPDX-License-Identifier: GPL-2.0-or-later
/*
 * Spreads a fixed time of CPU evenly over processes, threads and functions.
 *
 *	spread MILLISECONDS PROCESSES THREADS FUNCTIONS
 */
#include <pthread.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define SPINS 200

/* clang-format off */
#define TEN(f, n) f(n##0) f(n##1) f(n##2) f(n##3) f(n##4) f(n##5) f(n##6) f(n##7) f(n##8) f(n##9)
#define HUNDRED(f, n) TEN(f, n##0) TEN(f, n##1) TEN(f, n##2) TEN(f, n##3) TEN(f, n##4) \
	TEN(f, n##5) TEN(f, n##6) TEN(f, n##7) TEN(f, n##8) TEN(f, n##9)
#define THOUSAND(f, n) HUNDRED(f, n##0) HUNDRED(f, n##1) HUNDRED(f, n##2) HUNDRED(f, n##3) \
	HUNDRED(f, n##4) HUNDRED(f, n##5) HUNDRED(f, n##6) HUNDRED(f, n##7) HUNDRED(f, n##8) \
	HUNDRED(f, n##9)
#define ALL(f) THOUSAND(f, 0) THOUSAND(f, 1) THOUSAND(f, 2) THOUSAND(f, 3) THOUSAND(f, 4)
/* clang-format on */

#define DEFINE(n)                                        \
	static void spin_##n(void)                       \
	{                                                \
		for (volatile int i = 0; i < SPINS; i++) \
			;                                \
	}
#define LIST(n) spin_##n,

ALL(DEFINE)
static void (*const functions[])(void) = { ALL(LIST) };

static long function_count, nanoseconds_each;

static void *work(void *unused)
{
	struct timespec used = { 0 };
	unsigned long next = (unsigned long)gettid();

	while (used.tv_sec * 1000000000LL + used.tv_nsec < nanoseconds_each) {
		for (int i = 0; i < 100; i++)
			functions[next++ * 7919 % (unsigned long)function_count]();
		clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
	}
	return unused;
}

static int run_threads(long count)
{
	pthread_t thread;

	while (count--)
		if (pthread_create(&thread, NULL, work, NULL) || pthread_join(thread, NULL))
			return 1;
	return 0;
}

int main(int argc, char **argv)
{
	if (argc != 5)
		return 2;

	long processes = strtol(argv[2], NULL, 10), threads = strtol(argv[3], NULL, 10);
	int status = 0;

	function_count = strtol(argv[4], NULL, 10);
	if (processes < 1 || threads < 1 || function_count < 1 ||
	    (size_t)function_count > sizeof(functions) / sizeof(*functions))
		return 2;
	nanoseconds_each = strtol(argv[1], NULL, 10) * (1000000 / processes / threads);
	while (processes-- && !status) {
		if (!fork())
			_exit(run_threads(threads));
		wait(&status);
	}
	return status != 0;
}
