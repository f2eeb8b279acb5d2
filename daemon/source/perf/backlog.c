// SPDX-License-Identifier: GPL-2.0-or-later
#include "daemon/source/perf/backlog.h"

#include <errno.h>
#include <sys/mman.h>

#include "daemon/source/perf/stacks.h"

#define WORD sizeof(uint64_t)
#define RESIDENT_BYTES ((size_t)2 << 20)

struct op_error *perf_backlog_init(struct perf_backlog *backlog, size_t size)
{
	size_t page = (size_t)getpagesize();
	char *memory = mmap(NULL, page + size, PROT_READ | PROT_WRITE,
			    MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

	if (memory == MAP_FAILED)
		return op_error_from_errno(errno, "cannot make room for the samples' stacks");
	/* Other users' stacks have no place in a core file. */
	madvise(memory, page + size, MADV_DONTDUMP);
	madvise(memory, page + size, MADV_NOHUGEPAGE);
	*backlog = (struct perf_backlog){
		.ring = { .control = (void *)memory, .data = memory + page, .size = size }
	};
	return NULL;
}

void perf_backlog_deinit(struct perf_backlog *backlog)
{
	perf_ring_unmap(&backlog->ring);
}

uint64_t perf_backlog_length(const struct perf_backlog *backlog)
{
	/* Pairs with perf_ring_consume(). */
	return backlog->written -
	       __atomic_load_n(&backlog->ring.control->data_tail, __ATOMIC_ACQUIRE);
}

static void put(struct perf_backlog *backlog, const void *bytes, size_t size)
{
	char *data = (char *)backlog->ring.data;
	size_t start = (size_t)backlog->written & (backlog->ring.size - 1);
	size_t before_wrap = OP_MIN(size, backlog->ring.size - start);

	memcpy(data + start, bytes, before_wrap);
	memcpy(data, (const char *)bytes + before_wrap, size - before_wrap);
	backlog->written += size;
}

/* Part of the ring's next record. */
static void put_part(struct perf_backlog *backlog, const struct perf_ring *ring, size_t offset,
		     size_t size)
{
	const char *start = perf_ring_at(ring, ring->tail + offset);
	size_t before_wrap = OP_MIN(size, (size_t)(ring->data + ring->size - start));

	put(backlog, start, before_wrap);
	put(backlog, ring->data, size - before_wrap);
}

static void put_sample(struct perf_backlog *backlog, const struct perf_ring *ring,
		       struct perf_event_header header, struct perf_copy copy)
{
	size_t rest = copy.offset + copy.room + 2 * WORD, rest_size = header.size - rest;
	uint64_t used = copy.used;

	header.size = (uint16_t)(copy.offset + WORD + (used ? used + WORD : 0) + rest_size);
	put(backlog, &header, sizeof(header));
	put_part(backlog, ring, sizeof(header), copy.offset - sizeof(header));
	put(backlog, &used, WORD);
	if (used) {
		put_part(backlog, ring, copy.offset + WORD, copy.used);
		put(backlog, &used, WORD);
	}
	put_part(backlog, ring, rest, rest_size);
}

static bool is_of_other_program(const struct perf_members *members, const struct perf_ring *ring,
				struct perf_event_header header)
{
	uint32_t tgid;

	memcpy(&tgid, &(uint64_t){ perf_ring_word(ring, PERF_TGID_OFFSET) }, sizeof(tgid));
	return perf_members_exclude(members, tgid, perf_ring_time(ring, &header));
}

/* False if the other reader has been quicker. */
static bool move_record(struct perf_backlog *backlog, struct perf_ring *ring,
			const struct perf_counters *counters, struct perf_event_header header)
{
	struct perf_copy copy = perf_stacks_find_copy(&counters->by_id, ring, header);
	bool is_wanted = copy.room && !is_of_other_program(&counters->members, ring, header);
	bool leaves_out = is_wanted && perf_backlog_length(backlog) >= backlog->ring.size / 8 * 7;
	uint64_t start = backlog->written;

	if (leaves_out || !is_wanted)
		copy.used = 0;
	if (copy.room)
		put_sample(backlog, ring, header, copy);
	else
		put_part(backlog, ring, 0, header.size);
	if (!perf_ring_consume(ring, header.size)) {
		backlog->written = start;
		return false;
	}
	backlog->left_out_copies |= leaves_out;
	return true;
}

void perf_backlog_take(struct perf_backlog *backlog, struct perf_ring *ring,
		       const struct perf_counters *counters, int64_t until_ns)
{
	struct perf_event_header header;

	perf_ring_rejoin(ring);
	while (perf_backlog_length(backlog) <= backlog->ring.size - LARGEST_PERF_RECORD) {
		bool is_due =
			perf_ring_peek(ring, &header) && perf_ring_time(ring, &header) <= until_ns;

		if (!is_due && perf_ring_is_intact(ring))
			break;
		if (!is_due || !move_record(backlog, ring, counters, header))
			perf_ring_rejoin(ring);
	}
	/* Pairs with perf_ring_look(). */
	__atomic_store_n(&backlog->ring.control->data_head, backlog->written, __ATOMIC_RELEASE);
}

void perf_backlog_rewind(struct perf_backlog *backlog)
{
	struct perf_ring *ring = &backlog->ring;

	if (perf_backlog_length(backlog))
		return;
	if (backlog->written > RESIDENT_BYTES)
		madvise((char *)ring->data + RESIDENT_BYTES, ring->size - RESIDENT_BYTES,
			MADV_DONTNEED);
	ring->control->data_head = ring->control->data_tail = backlog->written = 0;
}
