/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Gives counters to every thread of running processes and of their descendants. */
#ifndef OP_DAEMON_SOURCE_PERF_ATTACH_H
#define OP_DAEMON_SOURCE_PERF_ATTACH_H

#include "daemon/source/perf/counters.h"
#include "daemon/system/procfs.h"

/* Calls `open` once for each thread, and sets `may_overlap` and `closed_processes`. */
OP_MUST_CHECK struct op_error *perf_attach(struct perf_counters *counters,
					   const struct perf_target *target,
					   procfs_id_visitor *open, void *state);

#endif
