// SPDX-License-Identifier: LGPL-2.1-or-later
#include "libop/base/memory.h"

#include <malloc.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "libop/base/macros.h"

/* MADV_POPULATE_WRITE, of Linux 5.14, which older headers lack. */
#define POPULATE_WRITE 23
#define SMALLEST_POPULATED (128 << 10)
#define LARGEST_IN_HEAP (1 << 20)

void op_memory_populate(void *bytes, size_t size)
{
	if (!bytes || size < SMALLEST_POPULATED)
		return;

	size_t before = (uintptr_t)bytes % (size_t)getpagesize();

	madvise((char *)bytes - before, size + before, POPULATE_WRITE);
}

void *op_memory_zeroed(size_t size)
{
	void *block = malloc(size);

	op_memory_populate(block, size);
	return block ? memset(block, 0, size) : NULL;
}

/* Left alone, glibc raises these with each large block that is freed, and then keeps the next. */
void op_memory_keep_spare(int bytes OP_UNUSED)
{
#ifdef __GLIBC__
	mallopt(M_MMAP_THRESHOLD, OP_MIN(bytes, LARGEST_IN_HEAP));
	mallopt(M_TRIM_THRESHOLD, bytes);
#endif
}

void op_memory_return_spare(void)
{
#ifdef __GLIBC__
	malloc_trim(0);
#endif
}

uint64_t op_memory_installed(void)
{
	return (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)getpagesize();
}
