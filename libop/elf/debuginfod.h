/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Downloads from the servers in DEBUGINFOD_URLS. The client library brings libcurl, so it is loaded
 * only when that is set. OP_ERROR_NOT_FOUND means no server, or none that has the file.
 */
#ifndef OP_ELF_DEBUGINFOD_H
#define OP_ELF_DEBUGINFOD_H

#include "libop/base/buffer.h"

/*
 * Gets the debug file of a build id in hex, or else its executable. `path` gets the file's place in
 * the cache, and stays empty if the download is not kept.
 */
typedef struct op_error *op_downloader(const char *build_id, bool executable, int *fd,
				       struct op_buffer *path);

OP_MUST_CHECK op_downloader op_debuginfod_download;

/* Whether DEBUGINFOD_URLS names a server. */
bool op_debuginfod_is_wanted(void);

#endif
