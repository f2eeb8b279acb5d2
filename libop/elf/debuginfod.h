/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Downloads from the servers in DEBUGINFOD_URLS. A server that cannot be reached, or does not
 * answer, is given up for as long as the process lives.
 */
#ifndef OP_ELF_DEBUGINFOD_H
#define OP_ELF_DEBUGINFOD_H

#include "libop/elf/debug_file.h"

/* Whether DEBUGINFOD_URLS names a server. */
bool op_debuginfod_is_wanted(void);

/*
 * OP_ERROR_NOT_FOUND means that neither the cache nor a server that answers has the file. The
 * environment changes during the call, so the process must have no other thread.
 */
OP_MUST_CHECK op_downloader op_debuginfod_download;

/* Before fork(): a server that a child gives up is given up for this process and later children. */
void op_debuginfod_share_with_children(void);

/* Tells of a server that has been given up, once for each. NULL if there is none left to tell of.
 */
OP_MUST_CHECK struct op_error *op_debuginfod_take_warning(void);

#endif
