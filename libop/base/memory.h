/* SPDX-License-Identifier: LGPL-2.1-or-later */
#ifndef OP_BASE_MEMORY_H
#define OP_BASE_MEMORY_H

#include <malloc.h>

/* Left alone, glibc raises these with each large block that is freed, and then keeps the next. */
static inline void op_memory_return_large_blocks(void)
{
#ifdef __GLIBC__
	mallopt(M_MMAP_THRESHOLD, 512 << 10);
	mallopt(M_TRIM_THRESHOLD, 512 << 10);
#endif
}

#endif
