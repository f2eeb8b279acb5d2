// SPDX-License-Identifier: GPL-2.0-or-later
/*
 * One thread sleeps in first_nap() until it is told, and then in second_nap() until it is told
 * again. Between the two, the main thread fills their CPU's ring with switches. Each step waits for
 * a line.
 */
#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>
#include <unistd.h>

#include "spin.h"

static sem_t told;
static volatile int naps;

__attribute__((noinline)) static void first_nap(void)
{
	sem_wait(&told);
	naps += 1;
}

__attribute__((noinline)) static void second_nap(void)
{
	sem_wait(&told);
	naps += 2;
}

static void *sleeper(void *unused)
{
	first_nap();
	second_nap();
	return unused;
}

static void step(void)
{
	puts("done");
	fflush(stdout);
	getchar();
}

int main(void)
{
	pthread_t thread;

	stay_on_this_cpu();
	sem_init(&told, 0, 0);
	pthread_create(&thread, NULL, sleeper, NULL);
	step();
	for (int i = 0; i < 6000; i++) {
		if (i == 5000)
			sem_post(&told);
		usleep(10);
	}
	step();
	sem_post(&told);
	return pthread_join(thread, NULL);
}
