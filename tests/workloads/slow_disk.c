// SPDX-License-Identifier: GPL-2.0-or-later
/* To be preloaded: the first wait for the disk takes four seconds, and later ones 1.2. */
#include <sys/syscall.h>
#include <unistd.h>

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): glibc has reserved ones.
int fdatasync(int fd)
{
	static int calls;

	usleep(calls++ ? 1200000 : 4000000);
	return (int)syscall(SYS_fdatasync, fd);
}
