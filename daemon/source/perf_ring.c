// SPDX-License-Identifier: GPL-2.0-or-later
#include "daemon/source/perf_ring.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>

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
	ring->head = __atomic_load_n(&ring->control->data_head, __ATOMIC_ACQUIRE);
	ring->was_crowded |= ring->head - ring->tail > ring->size / 2;
}

bool perf_ring_was_crowded(struct perf_ring *ring)
{
	perf_ring_look(ring);

	bool was_crowded = ring->was_crowded;

	ring->was_crowded = false;
	return was_crowded;
}

static const char *at(const struct perf_ring *ring, size_t offset)
{
	return ring->data + ((ring->tail + offset) & (ring->size - 1));
}

/* Records are multiples of eight bytes, so neither a header nor a word ever wraps. */
bool perf_ring_peek(const struct perf_ring *ring, struct perf_event_header *header)
{
	if (ring->tail == ring->head)
		return false;
	memcpy(header, at(ring, 0), sizeof(*header));
	return header->size >= sizeof(*header) && header->size <= ring->head - ring->tail;
}

uint64_t perf_ring_word(const struct perf_ring *ring, size_t offset)
{
	uint64_t word;

	memcpy(&word, at(ring, offset & ~(size_t)7), sizeof(word));
	return word;
}

const void *perf_ring_record(const struct perf_ring *ring, size_t size, void *scratch)
{
	const char *start = at(ring, 0);
	size_t before_wrap = (size_t)(ring->data + ring->size - start);

	if (size <= before_wrap)
		return start;
	if (!scratch)
		return NULL;
	memcpy(scratch, start, before_wrap);
	memcpy((char *)scratch + before_wrap, ring->data, size - before_wrap);
	return scratch;
}

void perf_ring_consume(struct perf_ring *ring, size_t size)
{
	ring->tail += size;
	/* Pairs with the kernel's read of the tail before it overwrites. */
	__atomic_store_n(&ring->control->data_tail, ring->tail, __ATOMIC_RELEASE);
}
