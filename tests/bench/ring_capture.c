// SPDX-License-Identifier: GPL-2.0-or-later
/*
 * Linked into a copy of operf, this writes each of perf_event's records to standard output as it is
 * taken, for ring_feed.c. That puts stacks' bytes on the disk, which no installed command does.
 */
#include "daemon/source/perf/records.h"
#include "libop/base/file.h"

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker's names. */
__typeof__(perf_records_take) __real_perf_records_take, __wrap_perf_records_take;

struct op_error *__wrap_perf_records_take(struct perf_records *records,
					  const struct perf_queued *queued, const void *record)
{
	const struct perf_ring *ring = queued->ring;
	struct perf_event_header header = queued->header;
	static uint64_t words[LARGEST_PERF_RECORD / sizeof(uint64_t)];
	struct perf_copy copy = { 0 };

	if (records->stacks.has_copies)
		copy = perf_stacks_find_copy(records->stacks.counters, ring, header);

	/* The unused part of a copy is left out, but for a word: an empty one has another form. */
	size_t kept = OP_MIN(OP_MAX(copy.used, sizeof(uint64_t)), copy.room);
	size_t gap = copy.offset + sizeof(uint64_t) + kept, size = header.size - (copy.room - kept);

	memcpy(words, record, OP_MIN(gap, size));
	memcpy((char *)words + gap, (const char *)record + gap + copy.room - kept, size - gap);
	if (copy.room)
		words[copy.offset / sizeof(uint64_t)] = kept;
	memcpy(words, &(struct perf_event_header){ header.type, header.misc, (uint16_t)size },
	       sizeof(header));
	OP_TRY(__real_perf_records_take(records, queued, record));
	/* Otherwise the relay has moved it, and it comes again. */
	if (ring->tail == queued->position || ring->holds_switches)
		return NULL;

	/* A sample has its process in its fourth word, and any other record in its third last. */
	size_t word = header.type == PERF_RECORD_SAMPLE ? PERF_TGID_OFFSET / sizeof(uint64_t) :
							  size / sizeof(uint64_t) - 3;
	uint32_t tgid;

	memcpy(&tgid, &words[word], sizeof(tgid));
	if (!processes_is_known(records->processes, tgid))
		return NULL;
	return op_file_write_fd(STDOUT_FILENO, "the capture", words, size);
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
