/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * With copies of stacks, a ring holds only milliseconds, and meeting a large program for the first
 * time takes longer. So when the sampling thread is late, a thread that does nothing else moves the
 * samples on into a backlog in plain memory, without the unused part of each copy. When that fills
 * up it leaves out the whole copy, and so keeps the sample. Otherwise samples are read in place.
 */
#ifndef OP_DAEMON_SOURCE_PERF_RELAY_H
#define OP_DAEMON_SOURCE_PERF_RELAY_H

#include "daemon/source/perf/counters.h"

struct perf_relay;

/* Takes over the counters' sample rings, which become views. Destroy it before those. */
OP_MUST_CHECK struct op_error *perf_relay_create(struct perf_counters *counters,
						 struct perf_relay **relay);
void perf_relay_destroy(struct perf_relay *relay);

/* Turns each view to where its records up to that time are: the kernel's ring, or the backlog. */
void perf_relay_present(struct perf_relay *relay, int64_t until_ns);

/*
 * For when the views have been read up to that time. Empty backlogs start over, and so touch little
 * memory. Returns when to read again without being woken, or 0.
 */
int64_t perf_relay_finish_pass(struct perf_relay *relay, int64_t until_ns);

/* Whether it has left out copies since the last call. */
bool perf_relay_left_out_copies(struct perf_relay *relay);

/* As perf_ring_was_crowded(), for any of the kernel's rings. */
bool perf_relay_were_rings_crowded(struct perf_relay *relay);

/* Keeps it from the counters while they change. Accepts NULL. */
void perf_relay_hold(struct perf_relay *relay, bool holds);

#endif
