/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * The sideband records of a perf.data file, as a live ring would have had them. perf describes the
 * tasks that were running already in records of its own making, old kernels do not mark an exec,
 * and nothing marks a kernel thread.
 */
#ifndef OP_DAEMON_SOURCE_FILE_PERF_TASKS_H
#define OP_DAEMON_SOURCE_FILE_PERF_TASKS_H

#include "daemon/source/record.h"
#include "libop/perf/header.h"

/* A file that was mapped. A RECORD_MAPPING has the key in place of the inode. */
struct perf_mapped_file {
	uint64_t key;
	uint64_t device, inode, generation;
	struct op_perf_build_id build_id;
};

struct perf_tasks {
	/* Its user sets these, and then calls perf_tasks_init(). */
	const struct op_perf_header *header;
	int64_t start_ns;
	/* The wall clock less the samples' clock. */
	int64_t wall_offset_ns;

	/* Of struct perf_mapped_file. */
	struct op_table files;
	/* Has all bits that any mapping's addresses have needed. */
	uint64_t address_bits;

	/* The rest is private. */
	bool marks_execs;
	bool has_command;
	/* The running process whose program perf has listed last. */
	uint32_t last_listed;
	struct op_table unmapped;
};

void perf_tasks_init(struct perf_tasks *tasks);
void perf_tasks_deinit(struct perf_tasks *tasks);

/* Takes any record of user space that is no sample. */
OP_MUST_CHECK struct op_error *perf_tasks_put(struct perf_tasks *tasks, struct record_sink sink,
					      const struct op_perf_record *decoded);

/* Puts what has to come before that sample. */
OP_MUST_CHECK struct op_error *perf_tasks_prepare(struct perf_tasks *tasks, struct record_sink sink,
						  const struct record *sample);

#endif
