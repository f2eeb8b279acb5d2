/* SPDX-License-Identifier: LGPL-2.1-or-later */
#ifndef OP_BASE_MEMORY_H
#define OP_BASE_MEMORY_H

#include <malloc.h>
#include <string.h>

/*
 * As calloc(), for a block that is read all over before it is written. Fresh pages would fault
 * twice: for the shared page of zeros, and again for a copy of it.
 */
static inline void *op_memory_zeroed(size_t size)
{
	void *block = malloc(size);

	if (block)
		explicit_bzero(block, size);
	return block;
}

/* Left alone, glibc raises these with each large block that is freed, and then keeps the next. */
static inline void op_memory_return_large_blocks(void)
{
#ifdef __GLIBC__
	mallopt(M_MMAP_THRESHOLD, 512 << 10);
	mallopt(M_TRIM_THRESHOLD, 512 << 10);
#endif
}

#endif
