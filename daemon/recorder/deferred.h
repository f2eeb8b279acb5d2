/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * The records that cannot be taken yet, because they need a job's result. The sampling thread does
 * not wait for that. It keeps a copy of such a record, and of the same process's later records, and
 * goes on with other processes.
 *
 * A record that concerns all processes is a barrier. It waits for all that were deferred before it,
 * and all that come after it wait for it. A RECORD_FILE_END waits likewise, since a deferred sample
 * may be in that file, but nothing waits for it.
 *
 * The backlog has a limit. Near it samples are lost, and at it all other records too. A RECORD_GAP
 * then takes their place, as after an overflow of the kernel's rings.
 */
#ifndef OP_DAEMON_RECORDER_DEFERRED_H
#define OP_DAEMON_RECORDER_DEFERRED_H

#include <sys/queue.h>

#include "daemon/source/record.h"
#include "libop/base/table.h"

STAILQ_HEAD(deferred_queue, deferred_record);

/* A RECORD_FILE_END that waits for the deferred records up to that time. */
struct file_end {
	uint32_t number;
	int64_t after_ns;
};

struct deferred {
	/* Takes a record, or returns job_pending(). */
	struct record_sink handler;

	/* A process's queue is shared with the children that it has forked meanwhile. */
	OP_VECTOR(struct deferred_queue *) queues;
	struct op_table by_tgid;
	struct deferred_queue behind_barrier;
	size_t bytes;
	/* The latest time of any record that has been deferred. */
	int64_t latest_ns;
	OP_VECTOR(struct file_end) file_ends;
	/* While records are being lost: the gap so far, and whether a module was loaded in it. */
	bool is_in_gap;
	struct record gap;
	bool has_lost_module;
	struct op_buffer encoded;
	struct record_reader reader;
};

void deferred_init(struct deferred *deferred, struct record_sink handler);
void deferred_deinit(struct deferred *deferred);

/* Gives the record to the handler now if it can, and otherwise later. */
OP_MUST_CHECK struct op_error *deferred_take(struct deferred *deferred,
					     const struct record *record);

/* Tries again, for a short while. `*has_more` tells whether it stopped only for that reason. */
OP_MUST_CHECK struct op_error *deferred_retry(struct deferred *deferred, bool *has_more);

static inline bool deferred_is_empty(const struct deferred *deferred)
{
	return !deferred->bytes;
}

/* The time of the oldest record that waits, or INT64_MAX. */
int64_t deferred_oldest_ns(const struct deferred *deferred);

/* Whether the test holds for one of that process's deferred records, other than its samples. */
bool deferred_any(const struct deferred *deferred, uint32_t tgid,
		  bool (*test)(const struct record *record, const struct mapped_file *file),
		  const struct mapped_file *file);

#endif
