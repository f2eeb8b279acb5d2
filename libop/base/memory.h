/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Keeps a long-running process small, by making malloc() return freed memory to the system. */
#ifndef OP_BASE_MEMORY_H
#define OP_BASE_MEMORY_H

#include <stdint.h>

/* Limits the freed memory that malloc() keeps at the top of the heap to about `bytes`. */
void op_memory_keep_spare(int bytes);

/* Returns all the free pages now, including those between blocks. */
void op_memory_return_spare(void);

uint64_t op_memory_installed(void);

#endif
