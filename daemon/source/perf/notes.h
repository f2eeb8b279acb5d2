/* SPDX-License-Identifier: GPL-2.0-or-later */
/* What a perf_event recording tells its user that it cannot see. */
#ifndef OP_DAEMON_SOURCE_PERF_NOTES_H
#define OP_DAEMON_SOURCE_PERF_NOTES_H

#include "daemon/process/processes.h"
#include "daemon/source/perf/counters.h"

OP_MUST_CHECK struct op_error *perf_notes_on_start(const struct source *source,
						   const struct perf_counters *counters,
						   bool kernel_left_out);

/* Once the target has ended: the descendants that are still running. */
OP_MUST_CHECK struct op_error *
perf_notes_on_survivors(struct tally *tally, const struct processes *processes, bool was_command);

#endif
