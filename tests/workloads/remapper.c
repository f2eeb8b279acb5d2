// SPDX-License-Identifier: GPL-2.0-or-later
/*
 * Usage: remapper STORY RUNS IDLE. RUNS and IDLE are two builds of spinner.c as a library. Code of
 * the first comes to run where that of the second was, with no record that says so.
 */
#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "spin.h"

#define BURST 20000

typedef void runner(double milliseconds);

struct library {
	void *handle;
	char *base;
	runner *run;
};

static struct library load(const char *path)
{
	struct library library = { .handle = dlopen(path, RTLD_NOW) };
	Dl_info place;

	REQUIRE(library.handle);
	library.run = (runner *)dlsym(library.handle, "run");
	REQUIRE(dladdr((void *)library.run, &place));
	library.base = place.dli_fbase;
	return library;
}

/* Both libraries have one layout, so the page of code works in either. */
static runner *move(const char *runs, const char *idle, useconds_t pause)
{
	struct library from = load(runs), to = load(idle);
	size_t page = (size_t)getpagesize();
	size_t offset = (size_t)((char *)from.run - from.base) / page * page;

	REQUIRE((char *)from.run - from.base == (char *)to.run - to.base);
	usleep(pause);
	REQUIRE(mremap(from.base + offset, page, page, MREMAP_MAYMOVE | MREMAP_FIXED,
		       to.base + offset) != MAP_FAILED);
	return to.run;
}

/* The test holds up the recorder from the first line that this prints until the second. */
static void move_unwatched(const char *runs, const char *idle)
{
	printf("%d\n", getpid());
	getchar();
	load(runs).run(100);

	runner *run = move(runs, idle, 0);

	run(100);
	puts("replaced");
	getchar();
	run(600);
}

/* The recorder is held up in the same way. */
static void burst(const char *runs, const char *idle)
{
	struct library former = load(idle);
	int program = open("/proc/self/exe", O_RDONLY);
	void *scratch = mmap(NULL, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	printf("%d\n", getpid());
	getchar();
	/* Each CPU has a ring of its own, and the library's record must meet the full one. */
	stay_on_this_cpu();
	for (int i = 0; i < BURST; i++)
		REQUIRE(mmap(scratch, 1, PROT_READ | PROT_EXEC, MAP_PRIVATE | MAP_FIXED, program,
			     0) != MAP_FAILED);
	dlclose(former.handle);

	struct library latter = load(runs);

	REQUIRE(latter.base == former.base);
	latter.run(100);
	puts("replaced");
	getchar();
	latter.run(400);
}

int main(int argc, char **argv)
{
	REQUIRE(argc == 4);
	setlinebuf(stdout);
	/* After the pause, the recorder has seen both where they were, and is due to look again. */
	if (strcmp(argv[1], "move") == 0)
		move(argv[2], argv[3], 400000)(600);
	else
		(strcmp(argv[1], "burst") == 0 ? burst : move_unwatched)(argv[2], argv[3]);
	/* The library that lost its code cannot run its destructors. */
	_exit(0);
}
