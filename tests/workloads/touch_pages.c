// SPDX-License-Identifier: GPL-2.0-or-later
/*
 * touch_pages [-w] PAGES...: takes one page fault for each page, with a thread for each argument.
 * With -w it prints the threads' ids, and they wait for the end of standard input.
 */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define MAX_THREADS 16

static struct job {
	pthread_t thread;
	pid_t id;
	size_t pages;
} jobs[MAX_THREADS];

static pthread_barrier_t step;

__attribute__((noinline)) static void touch(size_t pages)
{
	size_t page = (size_t)sysconf(_SC_PAGESIZE), size = (pages + 1) * page;
	char *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (memory == MAP_FAILED)
		abort();
	madvise(memory, size, MADV_NOHUGEPAGE);
	for (size_t i = 0; i < pages; i++)
		((volatile char *)memory)[i * page] = 1;
}

static void *work(void *argument)
{
	struct job *job = argument;

	job->id = gettid();
	pthread_barrier_wait(&step);
	pthread_barrier_wait(&step);
	touch(job->pages);
	return NULL;
}

int main(int argc, char **argv)
{
	int waits = argc > 1 && strcmp(argv[1], "-w") == 0;
	int count = argc - 1 - waits;

	if (count > MAX_THREADS)
		return EXIT_FAILURE;
	pthread_barrier_init(&step, NULL, (unsigned int)count + 1);
	for (int i = 0; i < count; i++) {
		jobs[i].pages = strtoul(argv[1 + waits + i], NULL, 10);
		pthread_create(&jobs[i].thread, NULL, work, &jobs[i]);
	}
	pthread_barrier_wait(&step);
	for (int i = 0; waits && i < count; i++)
		printf("%d%c", jobs[i].id, i + 1 < count ? ' ' : '\n');
	fflush(stdout);
	while (waits && getchar() != EOF)
		continue;
	pthread_barrier_wait(&step);
	for (int i = 0; i < count; i++)
		pthread_join(jobs[i].thread, NULL);
	return EXIT_SUCCESS;
}
