// SPDX-License-Identifier: GPL-2.0-or-later
#include "daemon/source/perf/ring.h"

#include <errno.h>
#include <sys/mman.h>

struct op_error *perf_ring_map(struct perf_ring *ring, size_t size)
{
	size_t page = (size_t)getpagesize();
	char *memory = mmap(NULL, page + size, PROT_READ | PROT_WRITE, MAP_SHARED, ring->fd, 0);

	if (memory == MAP_FAILED)
		return op_error_from_errno(errno, "cannot map a ring of %zu KB for CPU %u",
					   size / 1024, ring->cpu);
	ring->control = (void *)memory;
	ring->data = memory + page;
	ring->size = size;
	return NULL;
}

void perf_ring_unmap(struct perf_ring *ring)
{
	munmap(ring->control, (size_t)getpagesize() + ring->size);
	free(ring->unwrapped);
}

void perf_ring_look(struct perf_ring *ring)
{
	/* Pairs with the kernel's write barrier before it publishes the head. */
	uint64_t head = __atomic_load_n(&ring->control->data_head, __ATOMIC_ACQUIRE);

	/* A 32-bit kernel's head starts again at 4 GB, and it reads only 32 bits of our tail. */
	ring->head = ring->tail + (uint32_t)(head - ring->tail);
	/* The ring may have filled up before anything since the last look was consumed. */
	ring->was_crowded |= ring->head - ring->tail_at_look > ring->size / 4 * 3;
	ring->tail_at_look = ring->tail;
}

bool perf_ring_was_crowded(struct perf_ring *ring)
{
	perf_ring_look(ring);

	bool was_crowded = ring->was_crowded;

	ring->was_crowded = false;
	return was_crowded;
}

/*
 * Even a header can wrap, as records need not be whole words: near the top of a process's memory,
 * the kernel cuts a stack's copy to whatever is left above the stack pointer.
 */
static void copy_out(const struct perf_ring *ring, size_t start, void *to, size_t size)
{
	size_t before_wrap = OP_MIN(size, ring->size - start);

	memcpy(to, ring->data + start, before_wrap);
	memcpy((char *)to + before_wrap, ring->data, size - before_wrap);
}

bool perf_ring_peek(struct perf_ring *ring, uint64_t position, struct op_cursor *record)
{
	size_t start = (size_t)position & (ring->size - 1);
	const char *bytes = ring->data + start;
	struct perf_event_header header;

	if (position == ring->head)
		return false;
	copy_out(ring, start, &header, sizeof(header));
	if (header.size < sizeof(header) || header.size > ring->head - position ||
	    header.size > ring->size)
		return false;
	if (header.size > ring->size - start) {
		if (!ring->unwrapped && !(ring->unwrapped = malloc(OP_PERF_LARGEST_RECORD)))
			return false;
		copy_out(ring, start, ring->unwrapped, header.size);
		bytes = ring->unwrapped;
	}
	*record = op_cursor_over(bytes, header.size, OP_HOST_BIG_ENDIAN);
	return true;
}

void perf_ring_consume(struct perf_ring *ring, size_t size)
{
	ring->tail += size;
	/* Pairs with the kernel's read of the tail before it overwrites. */
	__atomic_store_n(&ring->control->data_tail, ring->tail, __ATOMIC_RELEASE);
}
