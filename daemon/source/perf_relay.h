/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * With copies of stacks, a ring holds only milliseconds, and meeting a large program for the first
 * time takes longer. So a thread that does nothing else moves the samples on into rings in plain
 * memory, without the unused part of each copy. When those fill up it leaves out the whole copy,
 * and so keeps the sample.
 */
#ifndef OP_DAEMON_SOURCE_PERF_RELAY_H
#define OP_DAEMON_SOURCE_PERF_RELAY_H

#include "daemon/source/perf_counters.h"

struct perf_relay;

/* Puts its own rings in the place of the counters' sample rings. Destroy it before those. */
OP_MUST_CHECK struct op_error *perf_relay_create(struct perf_counters *counters,
						 struct perf_relay **relay);
void perf_relay_destroy(struct perf_relay *relay);

/* Moves on all that the kernel has written. True if copies were left out since the last call. */
bool perf_relay_catch_up(struct perf_relay *relay);

/* As perf_ring_was_crowded(), for any of the kernel's rings. */
bool perf_relay_were_rings_crowded(struct perf_relay *relay);

/* Keeps it from the counters while they change. Accepts NULL. */
void perf_relay_hold(struct perf_relay *relay, bool holds);

/* For when the rings have been read: empty ones start over, and so touch little memory. */
void perf_relay_rewind(struct perf_relay *relay);

#endif
