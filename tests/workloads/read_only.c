// SPDX-License-Identifier: GPL-2.0-or-later
/* To be preloaded: SQLite's writes fail while the file "read-only" starts with a 1. */
#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/uio.h>
#include <unistd.h>

static const volatile char *state = MAP_FAILED;

__attribute__((constructor)) static void map_state(void)
{
	int fd = open("read-only", O_RDONLY);

	state = mmap(NULL, 1, PROT_READ, MAP_SHARED, fd, 0);
	close(fd);
}

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): glibc has reserved ones.
ssize_t pwrite64(int fd, const void *bytes, size_t size, off64_t offset)
{
	if (state == MAP_FAILED || *state != '1')
		return pwritev64(fd, &(struct iovec){ (void *)bytes, size }, 1, offset);
	errno = EROFS;
	return -1;
}
