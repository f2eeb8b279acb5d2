/* SPDX-License-Identifier: GPL-2.0-or-later */
#ifndef OP_ELF_MEMORY_FILE_H
#define OP_ELF_MEMORY_FILE_H

#include <stdbool.h>

#include "libop/base/error.h"

#define OP_XZ_MAGIC_SIZE 6

bool op_is_xz(const void *bytes, size_t size);

/*
 * A nameless file that holds `bytes`, unpacked if they are in xz format. Whoever has its descriptor
 * can also open it by its /proc path. `name` is for messages.
 */
OP_MUST_CHECK struct op_error *op_memory_file_create(const void *bytes, size_t size,
						     const char *name, int *fd);

#endif
