// SPDX-License-Identifier: GPL-2.0-or-later
/* To be preloaded: adds to the wall clock the seconds in the file "step", a native 64-bit number.
 */
#include <fcntl.h>
#include <stdint.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

static const volatile int64_t *step = MAP_FAILED;

__attribute__((constructor)) static void map_step(void)
{
	int fd = open("step", O_RDONLY);

	step = mmap(NULL, sizeof(*step), PROT_READ, MAP_SHARED, fd, 0);
	close(fd);
}

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): glibc has reserved ones.
int clock_gettime(clockid_t clock, struct timespec *time)
{
	int result = (int)syscall(SYS_clock_gettime, clock, time);

	if (clock == CLOCK_REALTIME && step != MAP_FAILED)
		time->tv_sec += *step;
	return result;
}
