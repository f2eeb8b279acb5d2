// SPDX-License-Identifier: GPL-2.0-or-later
/*
 * Usage: ticker FILE. Takes one page fault in tick() every 5 ms, for as long as its parent lives.
 * Before each it writes the time to FILE, as a line of nanoseconds on CLOCK_MONOTONIC.
 */
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "spin.h"

__attribute__((noinline)) static void tick(volatile char *page)
{
	*page = 1;
}

int main(int argc, char **argv)
{
	size_t size = (size_t)getpagesize();
	char *page = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	int times = argc == 2 ? open(argv[1], O_WRONLY | O_CREAT | O_APPEND, 0644) : -1;
	struct timespec now;

	REQUIRE(page != MAP_FAILED && times >= 0);
	for (pid_t parent = getppid(); getppid() == parent && parent != 1; usleep(5000)) {
		clock_gettime(CLOCK_MONOTONIC, &now);
		dprintf(times, "%lld%09ld\n", (long long)now.tv_sec, now.tv_nsec);
		tick(page);
		REQUIRE(madvise(page, size, MADV_DONTNEED) == 0);
	}
	return 0;
}
