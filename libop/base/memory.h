/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Tunes malloc(), so that a long-running process stays small and a short one is quick. */
#ifndef OP_BASE_MEMORY_H
#define OP_BASE_MEMORY_H

#include <stdint.h>

/* Limits the freed memory that malloc() keeps at the top of the heap to about `bytes`. */
void op_memory_keep_spare(int bytes);

/* For the heap's first megabytes, whose page faults take a sixth of a flat report's time. */
void op_memory_use_huge_pages(void);

/* Returns all the free pages now, including those between blocks. */
void op_memory_return_spare(void);

uint64_t op_memory_installed(void);

#endif
