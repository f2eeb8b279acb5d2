/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Which processes may belong to the recording, for the relay, which runs ahead of the sampling
 * thread and its table of processes. Any thread may use it. It can take another program for a
 * member, since pids share marks and no mark is ever taken back.
 */
#ifndef OP_DAEMON_SOURCE_PERF_MEMBERS_H
#define OP_DAEMON_SOURCE_PERF_MEMBERS_H

#include <stdatomic.h>

#include "daemon/source/perf/ring.h"

#define PERF_MEMBER_MARKS 32768

/* All zeros excludes nobody. */
struct perf_members {
	atomic_bool marks[PERF_MEMBER_MARKS];
	atomic_uint mark_count;
	/* Every fork up to this time has been followed. */
	_Atomic int64_t followed_ns;
};

void perf_members_add(struct perf_members *members, uint32_t tgid);

/* For the ring's next record, a fork. Its reader calls this before it consumes the record. */
void perf_members_follow_fork(struct perf_members *members, const struct perf_ring *ring);

/* Follows the forks that nobody has consumed yet, in the caller's own views of the rings. */
void perf_members_catch_up(struct perf_members *members, struct perf_ring *views, size_t count);

/* Whether a sample of that process and time is sure to be another program's. */
bool perf_members_exclude(const struct perf_members *members, uint32_t tgid, int64_t time_ns);

#endif
