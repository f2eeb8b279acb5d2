/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Looks ahead in the rings of forks, execs and mappings, at records that have not been taken yet.
 */
#ifndef OP_DAEMON_SOURCE_PERF_SIDEBAND_H
#define OP_DAEMON_SOURCE_PERF_SIDEBAND_H

#include <limits.h>

#include "daemon/source/perf/counters.h"
#include "daemon/system/broker.h"
#include "libop/base/cursor.h"

/*
 * The earliest time from which such records are missing, or INT64_MAX. Each gap is told of once.
 * All records up to `taken_ns` have been taken. The kernel's own word of a loss comes only with the
 * ring's next record, which is too late for the samples in between.
 */
int64_t perf_sideband_find_gap(struct perf_counters *counters, int64_t taken_ns);

/* Reads a PERF_RECORD_MMAP2 from its address on. False if it is damaged. */
bool perf_sideband_read_mapping(struct op_cursor *fields, struct mapped_file *file,
				char path[PATH_MAX]);

/* A processes_change_finder, whose state is a struct perf_counters. */
bool perf_sideband_announces(void *counters, uint32_t tgid, const struct mapped_file *shown);

#endif
