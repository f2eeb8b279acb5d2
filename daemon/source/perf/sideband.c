// SPDX-License-Identifier: GPL-2.0-or-later
#include "daemon/source/perf/sideband.h"

#include <stdio.h>
#include <sys/sysmacros.h>

#include "daemon/process/resync.h"

/* A mapping with the longest path. */
#define LARGEST_RECORD (PATH_MAX + 128)
/* The process comes first in a mapping, a name and a fork. */
#define TGID_OFFSET 8
#define MAPPING_START_OFFSET 16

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

bool perf_sideband_read_mapping(struct op_cursor *fields, struct mapped_file *file,
				char path[PATH_MAX])
{
	file->start = op_cursor_u64(fields);
	file->end = file->start + op_cursor_u64(fields);
	file->offset = op_cursor_u64(fields);

	uint32_t major_number = op_cursor_u32(fields);

	file->device = makedev(major_number, op_cursor_u32(fields));
	file->inode = op_cursor_u64(fields);
	file->generation = op_cursor_u64(fields);
	/* Protection and flags. */
	op_cursor_u64(fields);
	snprintf(path, PATH_MAX, "%s", op_cursor_string(fields));
	broker_trim_deleted_mark(path);
	file->path = path;
	return !fields->failed;
}

static bool explains(const struct perf_ring *ring, struct perf_event_header header, uint32_t tgid,
		     const struct mapped_file *shown)
{
	char scratch[LARGEST_RECORD], path[PATH_MAX];
	struct mapped_file file;
	uint32_t subject;

	memcpy(&subject, &(uint64_t){ perf_ring_word(ring, TGID_OFFSET) }, sizeof(subject));
	if (subject != tgid || header.size > sizeof(scratch))
		return false;
	if (header.type != PERF_RECORD_MMAP2)
		return header.type == PERF_RECORD_COMM &&
		       (header.misc & PERF_RECORD_MISC_COMM_EXEC);

	struct op_cursor fields = op_cursor_over(perf_ring_record(ring, header.size, scratch),
						 header.size, OP_HOST_BIG_ENDIAN);

	op_cursor_seek(&fields, MAPPING_START_OFFSET);
	/* Other code may have been moved over what the record tells of. */
	return perf_sideband_read_mapping(&fields, &file, path) && file.start < shown->end &&
	       file.end > shown->start && resync_files_agree(&file, shown);
}

bool perf_sideband_announces(void *state, uint32_t tgid, const struct mapped_file *shown)
{
	const struct perf_counters *counters = state;
	struct perf_event_header header;

	for (size_t i = 0; i < counters->account_rings; i++) {
		struct perf_ring ahead = counters->rings.items[i];

		if (ahead.holds_switches)
			continue;
		for (perf_ring_look(&ahead); perf_ring_peek(&ahead, &header);
		     ahead.tail += header.size)
			if (explains(&ahead, header, tgid, shown))
				return true;
	}
	return false;
}
