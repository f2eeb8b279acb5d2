// SPDX-License-Identifier: GPL-2.0-or-later
/*
 * Address spaces that do not stand still.
 *
 *	churn processes COUNT	runs that many processes of a few milliseconds
 *	churn mappings MS	burns that much time while a second thread maps and unmaps
 *	churn libraries A B	likewise, in two libraries that take turns at one address
 *	churn anonymous		burns time in code that it has put into anonymous memory
 *	churn real_time CPU	keeps that CPU to itself for up to a minute
 */
#include <dlfcn.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "support.h"

#define TURNS 200000
#define SCRATCH_BYTES 16384

typedef void loop_function(unsigned long turns);

__attribute__((noinline)) static void own_loop(unsigned long turns)
{
	BURN(turns);
}

static void repeat(loop_function *loop, long long milliseconds)
{
	struct budget budget = budget_of(milliseconds);

	while (budget_allows_step(&budget))
		loop(TURNS);
}

static void run_processes(const char *program, long count)
{
	int status;

	for (long i = 0; i < count; i++) {
		if (!fork())
			CHECK(execl(program, program, "brief", NULL) == 0);
		CHECK(wait(&status) > 0 && status == 0);
	}
}

/* Always at one address, so that it does not take the place of a library. */
static void *map_and_unmap(void *address)
{
	for (;;) {
		CHECK(mmap(address, SCRATCH_BYTES, PROT_READ | PROT_WRITE,
			   MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0) == address);
		CHECK(munmap(address, SCRATCH_BYTES) == 0);
	}
	return NULL;
}

static void start_mapping_thread(void)
{
	pthread_t thread;

	CHECK(pthread_create(&thread, NULL, map_and_unmap, (void *)0x30000000) == 0);
}

static void run_library(const char *path, const char *name)
{
	void *library = dlopen(path, RTLD_NOW);

	CHECK(library);
	printf("loaded at %p\n", dlsym(library, "first_loop"));
	repeat((loop_function *)dlsym(library, name), 5);
	dlclose(library);
}

static void run_anonymous_code(void)
{
	const size_t size = (size_t)getpagesize();
	char *code = mmap(NULL, size, PROT_READ | PROT_WRITE | PROT_EXEC,
			  MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	/* Set on Thumb code. */
	unsigned long mode = (unsigned long)own_loop & 1;

	CHECK(code != MAP_FAILED);
	memcpy(code, (char *)own_loop - mode, 128);
	__builtin___clear_cache(code, code + size);
	printf("code at %p\n", (void *)code);
	repeat((loop_function *)(code + mode), 300);
}

static void keep_cpu(long cpu)
{
	cpu_set_t only;

	CPU_ZERO(&only);
	CPU_SET(cpu, &only);
	CHECK(sched_setaffinity(0, sizeof(only), &only) == 0);
	CHECK(sched_setscheduler(0, SCHED_FIFO, &(struct sched_param){ 90 }) == 0);
	repeat(own_loop, 60000);
}

int main(int argc, char **argv)
{
	CHECK(argc > 1);
	if (!strcmp(argv[1], "brief")) {
		repeat(own_loop, 3);
	} else if (!strcmp(argv[1], "processes")) {
		run_processes(argv[0], strtol(argv[2], NULL, 0));
	} else if (!strcmp(argv[1], "mappings")) {
		start_mapping_thread();
		repeat(own_loop, strtol(argv[2], NULL, 0));
	} else if (!strcmp(argv[1], "libraries")) {
		start_mapping_thread();
		for (int round = 0; round < 100; round++) {
			run_library(argv[2], "first_loop");
			run_library(argv[3], "second_loop");
		}
	} else if (!strcmp(argv[1], "real_time")) {
		keep_cpu(strtol(argv[2], NULL, 0));
	} else {
		run_anonymous_code();
	}
	return 0;
}
