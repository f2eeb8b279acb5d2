// SPDX-License-Identifier: LGPL-2.1-or-later
#include "libop/base/memory.h"

#include <malloc.h>
#include <stdlib.h>
#include <unistd.h>

#include "libop/base/macros.h"

#define LARGEST_IN_HEAP (1 << 20)

/* Left alone, glibc raises both thresholds whenever a large block is freed, and keeps the next. */
void op_memory_keep_spare(int bytes)
{
	mallopt(M_MMAP_THRESHOLD, OP_MIN(bytes, LARGEST_IN_HEAP));
	mallopt(M_TRIM_THRESHOLD, bytes);
}

void op_memory_return_spare(void)
{
	malloc_trim(0);
}

uint64_t op_memory_installed(void)
{
	return (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)getpagesize();
}
