/* SPDX-License-Identifier: GPL-2.0-or-later */
/* One of perf_event's rings, read in place. */
#ifndef OP_DAEMON_SOURCE_PERF_RING_H
#define OP_DAEMON_SOURCE_PERF_RING_H

#include <linux/perf_event.h>
#include <stdbool.h>
#include <stdint.h>

#include "libop/base/error.h"

#define LARGEST_PERF_RECORD 65536

struct perf_ring {
	/* The event that owns it, which is closed by whoever opened it. */
	int fd;
	uint32_t cpu;
	struct perf_event_mmap_page *control;
	const char *data;
	size_t size;
	/* What perf_ring_look() saw, and how far we have come. */
	uint64_t head;
	uint64_t tail;
	/* How far the reader has looked ahead. */
	uint64_t foreseen;
	bool was_crowded;
};

/* `size` is a power of two, and at least a page. */
OP_MUST_CHECK struct op_error *perf_ring_map(struct perf_ring *ring, int fd, uint32_t cpu,
					     size_t size);
void perf_ring_unmap(struct perf_ring *ring);

/* Takes in what the kernel has written since the last look. */
void perf_ring_look(struct perf_ring *ring);

/* Whether it is more than half full, or has been at a look since the last call. */
bool perf_ring_was_crowded(struct perf_ring *ring);

/* The next record's header. False at the end. */
bool perf_ring_peek(const struct perf_ring *ring, struct perf_event_header *header);

/* The aligned word at `offset` in the next record. */
uint64_t perf_ring_word(const struct perf_ring *ring, size_t offset);

/* The next record: in place, or copied to `scratch` when it wraps around. That may be NULL. */
const void *perf_ring_record(const struct perf_ring *ring, size_t size, void *scratch);

/* Gives the next record's room back to the kernel. */
void perf_ring_consume(struct perf_ring *ring, size_t size);

#endif
