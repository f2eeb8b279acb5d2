// SPDX-License-Identifier: GPL-2.0-or-later
#include "daemon/source/perf_sideband.h"

#include <limits.h>

/* A mapping with the longest path. */
#define LARGEST_RECORD (PATH_MAX + 128)
/* The process comes first in a mapping, a name and a fork. */
#define TGID_OFFSET 8
#define MAPPING_START_OFFSET 16
#define MAPPING_SIZE_OFFSET 24

static bool take_losses_of_cpu(struct perf_counters *counters, uint32_t cpu)
{
	bool any = false;

	op_table_for_each(struct perf_counter, counter, &counters->by_id)
		if (counter->kind == PERF_ACCOUNT && counter->cpu == cpu)
			any |= perf_counter_take_losses(counter) > 0;
	return any;
}

static int64_t find_gap_in_ring(struct perf_counters *counters, struct perf_ring ahead,
				int64_t taken_ns)
{
	bool seems_to_have_lost = ahead.head - ahead.tail + LARGEST_RECORD > ahead.size;
	struct perf_event_header header;
	int64_t last_ns = taken_ns;

	for (; perf_ring_peek(&ahead, &header); ahead.tail += header.size) {
		if (header.type == PERF_RECORD_LOST) {
			seems_to_have_lost = true;
			break;
		}
		last_ns = perf_ring_time(&ahead, &header);
	}
	if (counters->counts_losses ? take_losses_of_cpu(counters, ahead.cpu) : seems_to_have_lost)
		return last_ns;
	return INT64_MAX;
}

int64_t perf_sideband_find_gap(struct perf_counters *counters, int64_t taken_ns)
{
	int64_t gap_ns = INT64_MAX;

	for (size_t i = 0; i < counters->account_rings; i++) {
		struct perf_ring *ring = &counters->rings.items[i];

		if (!ring->holds_switches && perf_ring_was_crowded(ring)) {
			int64_t found_ns = find_gap_in_ring(counters, *ring, taken_ns);

			gap_ns = OP_MIN(gap_ns, found_ns);
		}
	}
	return gap_ns;
}

static bool changes_range(const struct perf_ring *ring, struct perf_event_header header,
			  uint32_t tgid, uint64_t start, uint64_t end)
{
	uint32_t subject;

	memcpy(&subject, &(uint64_t){ perf_ring_word(ring, TGID_OFFSET) }, sizeof(subject));
	if (subject != tgid)
		return false;
	if (header.type != PERF_RECORD_MMAP2)
		return header.type == PERF_RECORD_COMM &&
		       (header.misc & PERF_RECORD_MISC_COMM_EXEC);

	uint64_t mapped = perf_ring_word(ring, MAPPING_START_OFFSET);

	return mapped < end && mapped + perf_ring_word(ring, MAPPING_SIZE_OFFSET) > start;
}

bool perf_sideband_announces(void *state, uint32_t tgid, uint64_t start, uint64_t end)
{
	const struct perf_counters *counters = state;
	struct perf_event_header header;

	for (size_t i = 0; i < counters->account_rings; i++) {
		struct perf_ring ahead = counters->rings.items[i];

		if (ahead.holds_switches)
			continue;
		for (perf_ring_look(&ahead); perf_ring_peek(&ahead, &header);
		     ahead.tail += header.size)
			if (changes_range(&ahead, header, tgid, start, end))
				return true;
	}
	return false;
}
