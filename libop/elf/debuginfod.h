/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Downloads from the servers in DEBUGINFOD_URLS. The client library brings libcurl, so it is loaded
 * only when that is set. OP_ERROR_NOT_FOUND means no server, or none that has the file.
 */
#ifndef OP_ELF_DEBUGINFOD_H
#define OP_ELF_DEBUGINFOD_H

#include "libop/elf/elf_file.h"

/* `build_id` is in hex. */
OP_MUST_CHECK struct op_error *op_debuginfod_debug_file(const char *build_id, struct op_elf **elf);
OP_MUST_CHECK struct op_error *op_debuginfod_executable(const char *build_id, struct op_elf **elf);

#endif
