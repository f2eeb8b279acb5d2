/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Looks ahead in the rings of forks, execs and mappings, at records that have not been taken yet.
 */
#ifndef OP_DAEMON_SOURCE_PERF_SIDEBAND_H
#define OP_DAEMON_SOURCE_PERF_SIDEBAND_H

#include "daemon/source/perf_counters.h"

/*
 * The earliest time from which such records are missing, or INT64_MAX. Each gap is told of once.
 * All records up to `taken_ns` have been taken. The kernel's own word of a loss comes only with the
 * ring's next record, which is too late for the samples in between.
 */
int64_t perf_sideband_find_gap(struct perf_counters *counters, int64_t taken_ns);

/* A processes_change_finder, whose state is a struct perf_counters. */
bool perf_sideband_announces(void *counters, uint32_t tgid, uint64_t start, uint64_t end);

#endif
