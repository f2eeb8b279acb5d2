// SPDX-License-Identifier: LGPL-2.1-or-later
#include "libop/base/memory.h"

#include <malloc.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

/* MADV_POPULATE_WRITE, of Linux 5.14, which older headers lack. */
#define POPULATE_WRITE 23
#define SMALLEST_POPULATED (128 << 10)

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
void op_memory_return_large_blocks(void)
{
#ifdef __GLIBC__
	mallopt(M_MMAP_THRESHOLD, 512 << 10);
	mallopt(M_TRIM_THRESHOLD, 512 << 10);
#endif
}
