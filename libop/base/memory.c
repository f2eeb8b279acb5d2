// SPDX-License-Identifier: LGPL-2.1-or-later
#include "libop/base/memory.h"

#include <malloc.h>
#include <sys/mman.h>
#include <unistd.h>

#include "libop/base/macros.h"

#define LARGEST_IN_HEAP (1 << 20)
#define HUGE_HEAP (32 << 20)

/* Left alone, glibc raises both thresholds whenever a large block is freed, and keeps the next. */
void op_memory_keep_spare(int bytes)
{
	mallopt(M_MMAP_THRESHOLD, OP_MIN(bytes, LARGEST_IN_HEAP));
	mallopt(M_TRIM_THRESHOLD, bytes);
}

void op_memory_use_huge_pages(void)
{
	char *start = sbrk(0);

	op_memory_keep_spare(HUGE_HEAP);
	mallopt(M_TOP_PAD, HUGE_HEAP);

	/* More than a new heap has free, so the heap grows by its pad now. */
	char *volatile block = malloc(LARGEST_IN_HEAP / 2);

	free(block);
	start -= (uintptr_t)start % (size_t)getpagesize();
	madvise(start, (size_t)((char *)sbrk(0) - start), MADV_HUGEPAGE);
}

void op_memory_return_spare(void)
{
	malloc_trim(0);
}

uint64_t op_memory_installed(void)
{
	return (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)getpagesize();
}
