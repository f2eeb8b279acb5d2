// SPDX-License-Identifier: GPL-2.0-or-later
#include "daemon/source/perf/merge.h"

/* The first of a ring's records that has not been queued. */
struct perf_due {
	int64_t time_ns;
	struct perf_queued record;
};

struct pass {
	struct perf_merge *merge;
	struct perf_records *records;
	int64_t until_ns;
	/* The relay has moved records that were being read in place, so the pass starts over. */
	bool is_overtaken;
};

void perf_merge_deinit(struct perf_merge *merge)
{
	op_vector_deinit(&merge->due);
}

static bool find_due(struct pass *pass, struct perf_due *due)
{
	struct perf_ring ahead = perf_queued_view(&due->record);

	if (!perf_ring_peek(&ahead, &due->record.header)) {
		pass->is_overtaken |= !perf_ring_is_intact(due->record.ring);
		return false;
	}
	due->time_ns = perf_ring_time(&ahead, &due->record.header);
	if (due->time_ns > pass->until_ns)
		pass->is_overtaken |= !perf_ring_is_intact(due->record.ring);
	return due->time_ns <= pass->until_ns;
}

static void sift_down(struct perf_due *heap, size_t count, size_t index)
{
	struct perf_due moved = heap[index];

	for (size_t child; (child = 2 * index + 1) < count; index = child) {
		child += child + 1 < count && heap[child + 1].time_ns < heap[child].time_ns;
		if (moved.time_ns <= heap[child].time_ns)
			break;
		heap[index] = heap[child];
	}
	heap[index] = moved;
}

static struct op_error *gather(struct pass *pass)
{
	struct perf_merge *merge = pass->merge;

	merge->due.count = 0;
	op_vector_for_each(ring, &pass->records->counters->rings) {
		perf_ring_look(ring);

		struct perf_due due = { .record = { .ring = ring, .position = ring->tail } };

		if (find_due(pass, &due))
			OP_TRY(op_vector_push(&merge->due, due));
	}
	for (size_t i = merge->due.count / 2; i-- > 0;)
		sift_down(merge->due.items, merge->due.count, i);
	return NULL;
}

static size_t fill_queue(struct pass *pass, struct perf_queued *queue)
{
	struct perf_due *heap = pass->merge->due.items;
	size_t length = 0;

	for (size_t *count = &pass->merge->due.count; *count && length < PERF_QUEUE_LENGTH;) {
		struct perf_queued *next = &heap->record;
		size_t ahead = OP_MAX(PERF_QUEUE_LENGTH / 2 / *count, 1);

		queue[length++] = *next;
		next->position += next->header.size;
		/* Records that follow each other are mostly of one size. */
		perf_ring_prefetch(next->ring, next->position + ahead * next->header.size);
		if (!find_due(pass, heap))
			*heap = heap[--*count];
		sift_down(heap, *count, 0);
	}
	return length;
}

/* A record that was moved while it was ordered may have misled the order of the others. */
static bool is_order_sure(const struct pass *pass, const struct perf_queued *queue, size_t length)
{
	bool is_sure = !pass->is_overtaken;

	op_vector_for_each(due, &pass->merge->due)
		is_sure = is_sure && perf_ring_is_intact(due->record.ring);
	for (size_t i = 0; i < length; i++)
		is_sure = is_sure && perf_ring_is_intact(queue[i].ring);
	return is_sure;
}

static struct op_error *take_queue(struct pass *pass, struct perf_queued *queue, size_t length)
{
	for (size_t i = 0; i < length && !pass->is_overtaken; i++) {
		struct perf_ring *ring = queue[i].ring;

		OP_TRY(perf_records_take(
			pass->records, &queue[i],
			perf_ring_record(ring, queue[i].header.size, pass->merge->scratch)));
		pass->is_overtaken = ring->tail == queue[i].position;
	}
	return NULL;
}

struct op_error *perf_merge_until(struct perf_merge *merge, struct perf_records *records,
				  struct perf_relay *relay, int64_t until_ns)
{
	struct pass pass = { merge, records, until_ns, false };

	do {
		pass.is_overtaken = false;
		if (relay)
			perf_relay_present(relay, until_ns);
		OP_TRY(gather(&pass));
		while (merge->due.count && !pass.is_overtaken) {
			struct perf_queued queue[PERF_QUEUE_LENGTH];
			size_t length = fill_queue(&pass, queue);

			pass.is_overtaken = relay && !is_order_sure(&pass, queue, length);
			if (!pass.is_overtaken)
				OP_TRY(take_queue(&pass, queue, length));
		}
	} while (pass.is_overtaken);
	return NULL;
}
