// SPDX-License-Identifier: GPL-2.0-or-later
/*
 * Does a fixed amount of work, and prints how long that took: in its own CPU time, which includes
 * the interrupts that hit it, and by the clock. Under -icount, nanoseconds are instructions.
 *
 *	cost loop	only computes
 *	cost deep	the same, 8 KB down the stack
 *	cost faults	takes page faults in several threads, and also prints their number
 */
#include <pthread.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include "support.h"

#define THREADS 4
#define PAGES 256
#define ROUNDS 100

static void *take_faults(void *unused)
{
	const size_t page = (size_t)getpagesize();
	volatile char *memory = mmap(NULL, PAGES * page, PROT_READ | PROT_WRITE,
				     MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	CHECK(memory != MAP_FAILED);
	for (int round = 0; round < ROUNDS; round++) {
		for (size_t i = 0; i < PAGES; i++)
			memory[i * page] = 1;
		madvise((void *)memory, PAGES * page, MADV_DONTNEED);
	}
	return unused;
}

/* A frame is 128 bytes: a return address, and pointers to the stack and to data. */
// NOLINTNEXTLINE(misc-no-recursion): depth is what it is for.
__attribute__((noinline)) static void compute(int levels)
{
	const void *volatile words[120 / sizeof(void *)];

	for (size_t i = 0; i < sizeof(words) / sizeof(*words); i++)
		words[i] = i % 4 == 0 ? (const void *)words : i % 4 == 1 ? stdout : NULL;
	if (levels)
		compute(levels - 1);
	else
		BURN(1000000000);
	(void)words[0];
}

int main(int argc, char **argv)
{
	long long own = nanoseconds(CLOCK_PROCESS_CPUTIME_ID);
	long long all = nanoseconds(CLOCK_MONOTONIC);
	pthread_t threads[THREADS];
	struct rusage usage;

	CHECK(argc == 2);
	if (strcmp(argv[1], "faults") != 0) {
		compute(strcmp(argv[1], "deep") ? 0 : 60);
	} else {
		for (int i = 0; i < THREADS; i++)
			CHECK(pthread_create(&threads[i], NULL, take_faults, NULL) == 0);
		for (int i = 0; i < THREADS; i++)
			pthread_join(threads[i], NULL);
	}
	own = nanoseconds(CLOCK_PROCESS_CPUTIME_ID) - own;
	all = nanoseconds(CLOCK_MONOTONIC) - all;
	getrusage(RUSAGE_SELF, &usage);
	printf("cost %lld %lld %ld\n", own, all, usage.ru_minflt);
	return 0;
}
