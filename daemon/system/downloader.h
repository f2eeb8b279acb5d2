/* SPDX-License-Identifier: GPL-2.0-or-later */
/* A child without privilege that asks debuginfod for files, since the recorder has no network. */
#ifndef OP_DAEMON_SYSTEM_DOWNLOADER_H
#define OP_DAEMON_SYSTEM_DOWNLOADER_H

#include <sys/types.h>

#include "libop/base/error.h"

/* All zeros is one that has not been started, and finds nothing. */
struct downloader {
	pid_t pid;
	int socket;
};

/* Does nothing unless DEBUGINFOD_URLS names a server. Call it before split_privilege(). */
OP_MUST_CHECK struct op_error *downloader_start(struct downloader *downloader);
void downloader_deinit(struct downloader *downloader);

/* The executable of that identity, or else its debug file. OP_ERROR_NOT_FOUND if there is none. */
OP_MUST_CHECK struct op_error *downloader_get(struct downloader *downloader, const char *identity,
					      bool executable, int *fd);

#endif
