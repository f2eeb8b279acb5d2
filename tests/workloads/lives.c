// SPDX-License-Identifier: GPL-2.0-or-later
/*
 * Usage: lives STORY [FILE...]. Each story changes its mappings in a way of its own, and spends
 * 300 ms in a first function and 100 ms in a second. The files are builds of spinner.c.
 */
#include <dlfcn.h>
#include <fcntl.h>
#include <linux/sched.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/sendfile.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "spin.h"

#define CANNOT_HERE 77

static char **files;

__attribute__((noinline)) static void first(double milliseconds)
{
	spin_for(milliseconds);
}

__attribute__((noinline)) static void second(double milliseconds)
{
	spin_for(milliseconds + 1e-9);
}

static void wait_for(pid_t child)
{
	int status;

	REQUIRE(child > 0 && waitpid(child, &status, 0) == child && status == 0);
}

static pid_t then_exec(pid_t child, const char *program, const char *milliseconds)
{
	if (!child)
		REQUIRE(execl(program, program, milliseconds, NULL) == 0);
	wait_for(child);
	return child;
}

static void move_to_next_cpu(void)
{
	static cpu_set_t allowed;
	int cpu = sched_getcpu();
	cpu_set_t next;

	if (!CPU_COUNT(&allowed))
		REQUIRE(sched_getaffinity(0, sizeof(allowed), &allowed) == 0);
	do
		cpu = (cpu + 1) % CPU_SETSIZE;
	while (!CPU_ISSET(cpu, &allowed));
	CPU_ZERO(&next);
	CPU_SET(cpu, &next);
	REQUIRE(sched_setaffinity(0, sizeof(next), &next) == 0);
}

/* Returns where the library's code was. */
static uintptr_t run_library(const char *path, double milliseconds)
{
	void *library = dlopen(path, RTLD_NOW);

	REQUIRE(library);

	void (*run)(double) = (void (*)(double))dlsym(library, "run");

	/* So that the mapping and its samples are in different CPUs' rings. */
	move_to_next_cpu();
	run(milliseconds);
	dlclose(library);
	return (uintptr_t)run;
}

static void story_fork(void)
{
	pid_t child = fork();

	if (!child) {
		first(300);
		_exit(0);
	}
	wait_for(child);
	second(100);
}

static void story_exec(void)
{
	first(300);
	then_exec(0, files[0], "100");
}

static void *exec_from_thread(void *unused)
{
	story_exec();
	return unused;
}

static void story_thread_exec(void)
{
	pthread_t thread;

	REQUIRE(pthread_create(&thread, NULL, exec_from_thread, NULL) == 0);
	pthread_join(thread, NULL);
}

static void *outlive(void *leader)
{
	pthread_join(*(pthread_t *)leader, NULL);
	first(300);
	run_library(files[0], 100);
	return NULL;
}

static void story_leader_exit(void)
{
	static pthread_t leader, thread;

	leader = pthread_self();
	REQUIRE(pthread_create(&thread, NULL, outlive, &leader) == 0);
	pthread_exit(NULL);
}

static void story_reload(void)
{
	for (int round = 0; round < 50; round++) {
		uintptr_t address = run_library(files[0], 6);

		REQUIRE(run_library(files[1], 2) == address);
	}
}

static void story_storm(void)
{
	for (int round = 0; round < 400; round++)
		then_exec(fork(), files[round % 4 == 3], "1");
}

static void story_pid_reuse(void)
{
	pid_t pid = then_exec(fork(), files[0], "300");
	struct clone_args same_pid = { .exit_signal = SIGCHLD,
				       .set_tid = (uintptr_t)&pid,
				       .set_tid_size = 1 };
	pid_t child = (pid_t)syscall(SYS_clone3, &same_pid, sizeof(same_pid));

	if (child < 0)
		exit(CANNOT_HERE);
	/* Without an exec, only the fork says that the earlier mappings are gone. */
	if (!child) {
		second(100);
		_exit(0);
	}
	wait_for(child);
}

static void run_from_memory(const char *program, const char *milliseconds)
{
	int memory = memfd_create("program", 0);
	char path[32];

	REQUIRE(sendfile(memory, open(program, O_RDONLY), NULL, 1 << 30) > 0);
	snprintf(path, sizeof(path), "/proc/self/fd/%d", memory);
	then_exec(fork(), path, milliseconds);
	close(memory);
}

static void story_memfd(void)
{
	run_from_memory(files[0], "300");
	run_from_memory(files[1], "100");
}

static void *when_told(void *unused)
{
	puts("ready");
	fflush(stdout);
	getchar();
	first(300);
	return unused;
}

static void story_attach(void)
{
	pthread_t thread;

	REQUIRE(pthread_create(&thread, NULL, when_told, NULL) == 0);
	pthread_join(thread, NULL);
	then_exec(fork(), files[0], "100");
}

static void story_rename(void)
{
	prctl(PR_SET_NAME, files[0]);
	first(300);
	prctl(PR_SET_NAME, files[1]);
	second(100);
}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		void (*tell)(void);
	} stories[] = {
		{ "fork", story_fork },
		{ "exec", story_exec },
		{ "thread-exec", story_thread_exec },
		{ "leader-exit", story_leader_exit },
		{ "reload", story_reload },
		{ "storm", story_storm },
		{ "pid-reuse", story_pid_reuse },
		{ "memfd", story_memfd },
		{ "attach", story_attach },
		{ "rename", story_rename },
	};

	files = argv + 2;
	for (size_t i = 0; argc > 1 && i < sizeof(stories) / sizeof(*stories); i++) {
		if (strcmp(argv[1], stories[i].name) == 0) {
			stories[i].tell();
			return 0;
		}
	}
	return 2;
}
