/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The paths of the cgroups whose ids perf_event reports. All zeros knows none yet. */
#ifndef OP_DAEMON_PROCESS_CGROUPS_H
#define OP_DAEMON_PROCESS_CGROUPS_H

#include "libop/base/arena.h"
#include "libop/base/table.h"

struct cgroups {
	struct op_table by_id;
	struct op_arena paths;
	/* How many there were when they were last listed. */
	size_t listed;
};

void cgroups_deinit(struct cgroups *cgroups);

/* Most of them have gone, so it is time to start over. */
bool cgroups_are_stale(const struct cgroups *cgroups);

OP_MUST_CHECK struct op_error *cgroups_add(struct cgroups *cgroups, uint64_t id, const char *path);

/* The path lives as long as `cgroups`. It is empty for one that has gone unseen. */
OP_MUST_CHECK struct op_error *cgroups_find(struct cgroups *cgroups, uint64_t id,
					    const char **path);

#endif
