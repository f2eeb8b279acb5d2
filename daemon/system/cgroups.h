/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The cgroup hierarchy that perf_event follows. Paths start at its root, with a slash. */
#ifndef OP_DAEMON_SYSTEM_CGROUPS_H
#define OP_DAEMON_SYSTEM_CGROUPS_H

#include <stdbool.h>
#include <stdint.h>

#include "libop/base/error.h"

/* Where it is mounted, for the caller to free, or NULL. */
char *cgroups_find_mount(void);

/* The id of a thread's cgroup, as samples have it, or 0 if that cannot be read. */
uint64_t cgroups_id_of(uint32_t tid);

/* Takes a cgroup's path, or its folder below the mount. The caller frees `*path`. */
OP_MUST_CHECK struct op_error *cgroups_resolve(const char *given, char **path);

/* Whether `path` is the cgroup `top`, or one below it. */
bool cgroups_contain(const char *top, const char *path);

#endif
