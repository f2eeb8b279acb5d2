/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The perf_event source. */
#ifndef OP_DAEMON_SOURCE_PERF_PERF_H
#define OP_DAEMON_SOURCE_PERF_PERF_H

#include "daemon/source/source.h"

OP_MUST_CHECK struct op_error *perf_source_open(const struct source_options *options,
						const struct source_target *target,
						struct source **source);

/* Tells the source what wait4() gave for its command. Call it before the source is stopped. */
void perf_source_set_command_time(struct source *source, int64_t cpu_ns);

#endif
