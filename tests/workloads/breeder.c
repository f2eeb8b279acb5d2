// SPDX-License-Identifier: GPL-2.0-or-later
/*
 * Usage: breeder IDLE. A server to attach to: IDLE sleeping threads, and after them one that starts
 * workers without pause. A line of input ends that, and lets each worker touch PAGES fresh pages.
 * It prints how many pages that was.
 */
#include <pthread.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <unistd.h>

#include "spin.h"

#define PAGES 10
#define MOST_WORKERS 600

static pthread_rwlock_t gate = PTHREAD_RWLOCK_INITIALIZER;
static pthread_t workers[MOST_WORKERS];
static int worker_count;
static atomic_bool is_told;

__attribute__((noinline)) static void touch(volatile char *pages, size_t page)
{
	for (size_t i = 0; i < PAGES; i++)
		pages[i * page] = 1;
}

static void *work(void *unused)
{
	size_t page = (size_t)getpagesize();
	char *pages =
		mmap(NULL, PAGES * page, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);

	REQUIRE(pages != MAP_FAILED);
	pthread_rwlock_rdlock(&gate);
	touch(pages, page);
	return unused;
}

static void start(pthread_t *thread, void *(*run)(void *))
{
	pthread_attr_t small;

	pthread_attr_init(&small);
	pthread_attr_setstacksize(&small, 1 << 18);
	REQUIRE(pthread_create(thread, &small, run, NULL) == 0);
}

static void *breed(void *unused)
{
	while (!is_told && worker_count < MOST_WORKERS) {
		start(&workers[worker_count++], work);
		usleep(2000);
	}
	return unused;
}

static void *sleep_on(void *unused)
{
	pause();
	return unused;
}

int main(int argc, char **argv)
{
	pthread_t breeder;

	REQUIRE(argc == 2);
	pthread_rwlock_wrlock(&gate);
	for (long idle = strtol(argv[1], NULL, 10); idle > 0; idle--)
		start(&breeder, sleep_on);
	start(&breeder, breed);
	setlinebuf(stdout);
	puts("ready");
	getchar();
	is_told = 1;
	pthread_join(breeder, NULL);
	pthread_rwlock_unlock(&gate);
	for (int i = 0; i < worker_count; i++)
		pthread_join(workers[i], NULL);
	printf("%d\n", worker_count * PAGES);
	return 0;
}
