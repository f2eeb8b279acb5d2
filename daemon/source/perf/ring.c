// SPDX-License-Identifier: GPL-2.0-or-later
#include "daemon/source/perf/ring.h"

#include <errno.h>
#include <sys/mman.h>

/* A sample starts with its header, id, address and thread. Any other record ends with time and id.
 */
#define SAMPLE_TIME_OFFSET 32
#define TRAILER_TIME_DISTANCE 16
/* 146 years. Sums and differences of such times cannot overflow. */
#define LATEST_TIME_NS (UINT64_C(1) << 62)

struct op_error *perf_ring_map(struct perf_ring *ring, int fd, uint32_t cpu, size_t size)
{
	size_t page = (size_t)getpagesize();
	char *memory = mmap(NULL, page + size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);

	if (memory == MAP_FAILED)
		return op_error_from_errno(errno, "cannot map a ring of %zu KB for CPU %u",
					   size / 1024, cpu);
	*ring = (struct perf_ring){ fd, cpu, (void *)memory, memory + page, .size = size };
	return NULL;
}

void perf_ring_unmap(struct perf_ring *ring)
{
	if (ring->control)
		munmap(ring->control, (size_t)getpagesize() + ring->size);
	ring->control = NULL;
}

void perf_ring_look(struct perf_ring *ring)
{
	/* Pairs with the kernel's write barrier before it publishes the head. */
	uint64_t head = __atomic_load_n(&ring->control->data_head, __ATOMIC_ACQUIRE);

	/* A 32-bit kernel's starts again at 4 GB, and it takes only that much of our tail. */
	ring->head = ring->tail + (uint32_t)(head - ring->tail);
	/* It may have filled up before anything was consumed. */
	ring->was_crowded |= ring->head - ring->tail_at_look > ring->size / 4 * 3;
	ring->tail_at_look = ring->tail;
}

void perf_ring_rejoin(struct perf_ring *ring)
{
	/* First, so that it is never past the head. */
	ring->tail = __atomic_load_n(&ring->control->data_tail, __ATOMIC_ACQUIRE);
	perf_ring_look(ring);
}

bool perf_ring_was_crowded(struct perf_ring *ring)
{
	perf_ring_rejoin(ring);

	bool was_crowded = ring->was_crowded;

	ring->was_crowded = false;
	return was_crowded;
}

int64_t perf_ring_time(const struct perf_ring *ring, const struct perf_event_header *header)
{
	uint64_t time_ns =
		perf_ring_word(ring, header->type == PERF_RECORD_SAMPLE ?
					     SAMPLE_TIME_OFFSET :
					     (size_t)header->size - TRAILER_TIME_DISTANCE);

	return (int64_t)OP_MIN(time_ns, LATEST_TIME_NS);
}

const void *perf_ring_record(const struct perf_ring *ring, size_t size, void *scratch)
{
	const char *start = perf_ring_at(ring, ring->tail);
	size_t before_wrap = (size_t)(ring->data + ring->size - start);

	if (size <= before_wrap)
		return start;
	if (!scratch)
		return NULL;
	memcpy(scratch, start, before_wrap);
	memcpy((char *)scratch + before_wrap, ring->data, size - before_wrap);
	return scratch;
}

bool perf_ring_consume(struct perf_ring *ring, size_t size)
{
	__u64 *tail = &ring->control->data_tail, ours = ring->tail;

	/* Both pair with the kernel's read of the tail before it overwrites. */
	if (!ring->is_shared)
		__atomic_store_n(tail, ours + size, __ATOMIC_RELEASE);
	else if (!__atomic_compare_exchange_n(tail, &ours, ours + size, false, __ATOMIC_RELEASE,
					      __ATOMIC_RELAXED))
		return false;
	ring->tail += size;
	return true;
}
