// SPDX-License-Identifier: GPL-2.0-or-later
/* To be preloaded: kills the process in its write number KILL_AT_WRITE. */
#include <signal.h>
#include <stdlib.h>
#include <sys/uio.h>
#include <unistd.h>

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): glibc has reserved ones.
ssize_t pwrite64(int fd, const void *bytes, size_t size, off64_t offset)
{
	static long writes;
	const char *fatal = getenv("KILL_AT_WRITE");

	if (fatal && ++writes == strtol(fatal, NULL, 10)) {
		/* The kernel copies a page at a time, so a kill cannot tear a write inside one. */
		off64_t to_page_end = 4096 - offset % 4096;

		if ((off64_t)size > to_page_end &&
		    pwritev(fd, &(struct iovec){ (void *)bytes, (size_t)to_page_end }, 1, offset) <
			    0)
			abort();
		raise(SIGKILL);
	}
	return pwritev(fd, &(struct iovec){ (void *)bytes, size }, 1, offset);
}
