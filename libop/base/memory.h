/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Advice on memory, which changes only speed and size. */
#ifndef OP_BASE_MEMORY_H
#define OP_BASE_MEMORY_H

#include <stddef.h>
#include <stdint.h>

#define OP_CACHE_LINE 64

/* Starts to fetch them into the cache. */
static inline void op_memory_prefetch(const void *bytes, size_t size)
{
	for (size_t offset = 0; offset < size + OP_CACHE_LINE - 1; offset += OP_CACHE_LINE)
		__builtin_prefetch((const char *)bytes + (offset < size ? offset : size - 1));
}

/* For bytes that are about to be written: one call for all their pages saves the faults. */
void op_memory_populate(void *bytes, size_t size);

/* As calloc(), for a block that is sure to be used. */
void *op_memory_zeroed(size_t size);

/* Makes malloc() give freed memory back to the system, but for about so many bytes. */
void op_memory_keep_spare(int bytes);

/* Gives back the gaps between blocks, too. */
void op_memory_return_spare(void);

uint64_t op_memory_installed(void);

#endif
