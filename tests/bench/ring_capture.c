// SPDX-License-Identifier: GPL-2.0-or-later
/*
 * Linked into a copy of operf, this writes each of perf_event's records to standard output as it is
 * taken, for ring_feed.c. That puts stacks' bytes on the disk, which no installed command does.
 */
#include "daemon/source/perf_records.h"
#include "libop/base/file.h"

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker's names. */
__typeof__(perf_records_take) __real_perf_records_take, __wrap_perf_records_take;

struct op_error *__wrap_perf_records_take(struct perf_records *records, struct perf_ring *ring,
					  const void *record)
{
	const struct perf_event_header *header = record;

	OP_TRY(op_file_write_fd(STDOUT_FILENO, "the capture", record, header->size));
	return __real_perf_records_take(records, ring, record);
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
