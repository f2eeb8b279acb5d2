/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The source that reads what 'perf record' has written. Its first read takes all of it. */
#ifndef OP_DAEMON_SOURCE_FILE_PERF_DATA_H
#define OP_DAEMON_SOURCE_FILE_PERF_DATA_H

#include "daemon/source/file/perf_kernel.h"
#include "daemon/source/file/perf_tasks.h"
#include "daemon/source/perf/convert.h"
#include "daemon/source/source.h"
#include "libop/perf/file.h"

struct perf_data {
	struct source source;
	struct op_perf_file *file;
	struct finder finder;
	struct perf_kernel kernel;
	struct perf_tasks tasks;

	/* The rest is private. */
	OP_VECTOR(int) fds;
	/* The place in the source's list for each of the file's events, or OP_NONE. */
	OP_VECTOR(uint32_t) event_of;
	/* The last value of each counter that samples read. */
	struct op_table counts;
	struct perf_stack_room room;
	bool has_kernel;
	bool was_throttled;
	bool has_ended;
	/* As the kernel's records say, and as the sums say that perf adds at the end. */
	uint64_t lost, lost_by_sums;
	int64_t latest_ns, progress_ns;
};

/* The path is a file, a directory of perf's, or "-" for the standard input. */
OP_MUST_CHECK struct op_error *perf_data_open(const struct source_options *options,
					      const char *path, const struct search_places *places,
					      struct source **source);

/* NULL for any other source. */
struct perf_data *perf_data_of(struct source *source);

/* perf_run.c: fills in the source's run and events, and what the finder and the tasks need. */
OP_MUST_CHECK struct op_error *perf_data_describe(struct perf_data *data);

/* perf_run.c: puts the notes on what the file lacks, and on what was passed over. */
OP_MUST_CHECK struct op_error *perf_data_put_notes(const struct perf_data *data);

#endif
