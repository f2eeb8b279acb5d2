/* SPDX-License-Identifier: GPL-2.0-or-later */
/* One of perf_event's rings, which is read in place. */
#ifndef OP_DAEMON_SOURCE_PERF_RING_H
#define OP_DAEMON_SOURCE_PERF_RING_H

#include "libop/base/error.h"
#include "libop/perf/decoder.h"

/* What a counter is for, and so what its ring holds. */
enum perf_role {
	PERF_SAMPLES,
	/* Forks, execs, mappings and exits. */
	PERF_SIDEBAND,
	/* When tasks go on and off their CPUs, where that is needed to place unsampled work. */
	PERF_SWITCHES,
};

struct perf_ring {
	/* The event that owns the ring, which is closed by whoever opened it. */
	int fd;
	uint32_t cpu;
	enum perf_role role;
	struct perf_event_mmap_page *control;
	const char *data;
	size_t size;
	/* How far the kernel had written at the last look, and how far we have read. */
	uint64_t head;
	uint64_t tail;
	uint64_t tail_at_look;
	bool was_crowded;
	/* For a record that wraps around the ring's end. Allocated when the first one does. */
	char *unwrapped;
};

/* `size` is a power of two, and at least a page. `ring` has its descriptor, CPU and role. */
OP_MUST_CHECK struct op_error *perf_ring_map(struct perf_ring *ring, size_t size);
void perf_ring_unmap(struct perf_ring *ring);

/* Takes in what the kernel has written since the last look. */
void perf_ring_look(struct perf_ring *ring);

/* Whether the ring may have been nearly full since the last call. */
bool perf_ring_was_crowded(struct perf_ring *ring);

/* The record at that position, until the next call. False at the head. */
bool perf_ring_peek(struct perf_ring *ring, uint64_t position, struct op_cursor *record);

/* Gives the room of the record at the tail back to the kernel. */
void perf_ring_consume(struct perf_ring *ring, size_t size);

#endif
