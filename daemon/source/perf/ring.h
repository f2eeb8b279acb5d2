/* SPDX-License-Identifier: GPL-2.0-or-later */
/* One of perf_event's rings, read in place. */
#ifndef OP_DAEMON_SOURCE_PERF_RING_H
#define OP_DAEMON_SOURCE_PERF_RING_H

#include <linux/perf_event.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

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
	uint64_t tail_at_look;
	bool was_crowded;
	/* It is for PERF_SWITCHES. */
	bool holds_switches;
	/*
	 * Another thread reads it too, and a record belongs to the one that consumes it. Until
	 * then its bytes can turn into any others.
	 */
	bool is_shared;
};

/* `size` is a power of two, and at least a page. */
OP_MUST_CHECK struct op_error *perf_ring_map(struct perf_ring *ring, int fd, uint32_t cpu,
					     size_t size);
void perf_ring_unmap(struct perf_ring *ring);

/* Takes in what the kernel has written since the last look. */
void perf_ring_look(struct perf_ring *ring);

/* The same, and what another reader has consumed. */
void perf_ring_rejoin(struct perf_ring *ring);

/* Whether it may have been nearly full since the last call. */
bool perf_ring_was_crowded(struct perf_ring *ring);

static inline const char *perf_ring_at(const struct perf_ring *ring, uint64_t position)
{
	return ring->data + (position & (ring->size - 1));
}

static inline void perf_ring_prefetch(const struct perf_ring *ring, uint64_t position)
{
	if (position < ring->head)
		__builtin_prefetch(perf_ring_at(ring, position));
}

/*
 * The word at `offset` in the next record. It can lie at any byte: near the top of a process's
 * memory, the kernel cuts a copy to whatever is left above the stack pointer.
 */
static inline uint64_t perf_ring_word(const struct perf_ring *ring, size_t offset)
{
	const char *bytes = perf_ring_at(ring, ring->tail + offset);
	size_t before_wrap = (size_t)(ring->data + ring->size - bytes);
	uint64_t word;

	if (before_wrap >= sizeof(word))
		return *(const volatile op_unaligned_u64 *)bytes;
	memcpy(&word, bytes, before_wrap);
	memcpy((char *)&word + before_wrap, ring->data, sizeof(word) - before_wrap);
	return word;
}

/* The next record's header. False at the end. */
static inline bool perf_ring_peek(const struct perf_ring *ring, struct perf_event_header *header)
{
	if (ring->tail == ring->head)
		return false;
	memcpy(header, &(uint64_t){ perf_ring_word(ring, 0) }, sizeof(*header));
	return header->size >= sizeof(*header) && header->size <= ring->head - ring->tail &&
	       header->size <= ring->size;
}

/* When the next record was written. */
int64_t perf_ring_time(const struct perf_ring *ring, const struct perf_event_header *header);

/* The next record: in place, or copied to `scratch` when it wraps around. That may be NULL. */
const void *perf_ring_record(const struct perf_ring *ring, size_t size, void *scratch);

/* Whether no other reader has consumed the next record, so that all that was read of it is true. */
static inline bool perf_ring_is_intact(const struct perf_ring *ring)
{
	/* The record's bytes are read first. Pairs with perf_ring_consume(). */
	__atomic_thread_fence(__ATOMIC_ACQUIRE);
	return !ring->is_shared ||
	       __atomic_load_n(&ring->control->data_tail, __ATOMIC_RELAXED) == ring->tail;
}

/* Gives the next record's room back to the kernel. False if another reader has done that. */
bool perf_ring_consume(struct perf_ring *ring, size_t size);

#endif
