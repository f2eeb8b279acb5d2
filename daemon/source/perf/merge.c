// SPDX-License-Identifier: GPL-2.0-or-later
/* Puts the records of all rings into the order of their times. */
#include "daemon/source/perf/records.h"

#include <limits.h>

/* A mapping with the longest path. */
#define LARGEST_SIDEBAND_RECORD (PATH_MAX + 128)

/* False at the ring's head. */
static bool decode_at(const struct perf_counters *counters, uint64_t position,
		      struct perf_head *head)
{
	/* For the records that a counter wrote before it was replaced. */
	static const struct perf_event_attr common = { .sample_type = PERF_COMMON_FIELDS,
						       .sample_id_all = 1 };
	struct op_cursor bytes;

	if (!perf_ring_peek(head->ring, position, &bytes))
		return false;
	head->counter = op_table_find(&counters->by_id, &(uint64_t){ op_perf_identifier(bytes) });
	if (!op_perf_decode(bytes,
			    head->counter ?
				    &counters->attrs.items[head->counter->attr].opened.attr :
				    &common,
			    &head->record)) {
		head->counter = NULL;
		if (head->record.header.type != PERF_RECORD_SAMPLE)
			head->record.header.type = 0;
	}
	head->record.time_ns = OP_MIN(head->record.time_ns, (uint64_t)LATEST_TIME_NS);
	return true;
}

static bool has_record_due(const struct perf_records *records, struct perf_head *head,
			   int64_t until_ns)
{
	return decode_at(records->counters, head->ring->tail, head) &&
	       (int64_t)head->record.time_ns <= until_ns;
}

static void sift_down(struct perf_head **heap, size_t count, size_t index)
{
	struct perf_head *moved = heap[index];

	for (size_t child; (child = 2 * index + 1) < count; index = child) {
		if (child + 1 < count &&
		    heap[child + 1]->record.time_ns < heap[child]->record.time_ns)
			child++;
		if (moved->record.time_ns <= heap[child]->record.time_ns)
			break;
		heap[index] = heap[child];
	}
	heap[index] = moved;
}

static struct op_error *gather(struct perf_records *records, int64_t until_ns)
{
	records->heads.count = records->due.count = 0;
	OP_TRY(op_vector_reserve(&records->heads, records->counters->rings.count));
	op_vector_for_each(ring, &records->counters->rings) {
		struct perf_head *head = &records->heads.items[records->heads.count++];

		head->ring = ring;
		perf_ring_look(ring);
		if (has_record_due(records, head, until_ns))
			OP_TRY(op_vector_push(&records->due, head));
	}
	for (size_t i = records->due.count / 2; i-- > 0;)
		sift_down(records->due.items, records->due.count, i);
	return NULL;
}

/* A ring wakes us when it is a quarter full, so one that is half full fills faster than we work. */
static bool is_behind(const struct source *source, struct perf_ring *ring)
{
	if (!source->is_urgent)
		return false;
	perf_ring_look(ring);
	return ring->head - ring->tail > ring->size / 2;
}

/* Sideband records are not left to wait: a mapped file is best opened while its process lives. */
static bool can_leave_rest(const struct perf_records *records)
{
	op_vector_for_each(head, &records->due)
		if ((*head)->ring->role == PERF_SIDEBAND ||
		    is_behind(records->source, (*head)->ring))
			return false;
	return true;
}

struct op_error *perf_records_take_until(struct perf_records *records, int64_t until_ns,
					 bool may_pause)
{
	struct source *source = records->source;

	OP_TRY(gather(records, until_ns));
	for (struct perf_head **heap = records->due.items; records->due.count;) {
		struct perf_head *head = *heap;

		if (may_pause && source->has_backlog(source->sink.state) && can_leave_rest(records))
			return job_pending();
		source->is_behind = is_behind(source, head->ring);

		struct op_error *error = perf_records_put(records, head);

		source->is_behind = false;
		perf_ring_consume(head->ring, head->record.header.size);
		OP_TRY(error);
		if (!has_record_due(records, head, until_ns))
			*heap = heap[--records->due.count];
		sift_down(heap, records->due.count, 0);
	}
	return NULL;
}

static bool take_sideband_losses(struct perf_counters *counters, uint32_t cpu)
{
	bool any = false;

	op_table_for_each(struct perf_counter, counter, &counters->by_id)
		if (counter->role == PERF_SIDEBAND && counter->cpu == cpu)
			any |= perf_counter_take_losses(counter) > 0;
	return any;
}

static int64_t find_gap_in_ring(struct perf_counters *counters, struct perf_ring *ring,
				int64_t taken_ns)
{
	bool seems_to_have_lost = ring->head - ring->tail + LARGEST_SIDEBAND_RECORD > ring->size;
	struct perf_head ahead = { .ring = ring };
	int64_t last_ns = taken_ns;

	for (uint64_t position = ring->tail; decode_at(counters, position, &ahead);
	     position += ahead.record.header.size) {
		if (ahead.record.header.type == PERF_RECORD_LOST) {
			seems_to_have_lost = true;
			break;
		}
		last_ns = (int64_t)ahead.record.time_ns;
	}
	if (counters->counts_losses ? take_sideband_losses(counters, ring->cpu) :
				      seems_to_have_lost)
		return last_ns;
	return INT64_MAX;
}

int64_t perf_records_find_gap(struct perf_records *records, int64_t taken_ns)
{
	int64_t gap_ns = INT64_MAX;

	op_vector_for_each(ring, &records->counters->rings) {
		if (ring->role != PERF_SIDEBAND || !perf_ring_was_crowded(ring))
			continue;

		int64_t found_ns = find_gap_in_ring(records->counters, ring, taken_ns);

		gap_ns = OP_MIN(gap_ns, found_ns);
	}
	return gap_ns;
}
