/* SPDX-License-Identifier: GPL-2.0-or-later */
/* From the FILE of uprobe:FILE:FUNCTION to a path. */
#ifndef OP_DAEMON_SOURCE_PERF_UPROBE_FILE_H
#define OP_DAEMON_SOURCE_PERF_UPROBE_FILE_H

#include "daemon/source/source.h"

/*
 * A name without a slash is sought among the files that the target's processes have mapped, on the
 * PATH, and then among the libraries. The caller frees `*path`, which is absolute.
 */
OP_MUST_CHECK struct op_error *uprobe_file_find(const struct source_target *target,
						const char *name, char **path);

#endif
