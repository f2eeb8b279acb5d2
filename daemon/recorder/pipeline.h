/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * The one way from a source's records to slices: track processes, unwind, locate, name generated
 * code, and count. One thread at a time drives it. That is the sampling thread while there is one,
 * and otherwise the main thread. Only pipeline_finish() ever waits.
 */
#ifndef OP_DAEMON_RECORDER_PIPELINE_H
#define OP_DAEMON_RECORDER_PIPELINE_H

#include "daemon/aggregate/aggregator.h"
#include "daemon/recorder/capture.h"
#include "daemon/recorder/deferred.h"
#include "daemon/runtime/jits.h"
#include "daemon/stack/unwinder.h"
#include "daemon/stack/waits.h"

struct pipeline {
	struct source *source;
	struct jobs *jobs;
	/* Or NULL. */
	struct capture *capture;
	struct deferred deferred;

	struct images images;
	struct tracker tracker;
	struct unwinder unwinder;
	struct jits jits;
	struct waits waits;
	struct aggregator aggregator;

	/* The source has yielded all records up to the first time, and we have taken all to the
	 * second. */
	int64_t source_ns;
	int64_t taken_ns;
	/* What the aggregator's `wall_offset_ns` becomes at the next flush. */
	int64_t next_wall_offset_ns;
	struct location frames[MAX_STACK_DEPTH];
};

/* Becomes the source's sink. The source, the host and the capture must outlive the pipeline. */
OP_MUST_CHECK struct op_error *pipeline_create(struct source *source, struct host *host,
					       struct capture *capture,
					       struct aggregator_options options,
					       struct slice_sink sink, struct pipeline **pipeline);
void pipeline_destroy(struct pipeline *pipeline);

/* Starts the source's sideband records, and learns from the host what is running already. */
OP_MUST_CHECK struct op_error *pipeline_start(struct pipeline *pipeline);

/*
 * Goes on with what finished jobs have made possible. Call it after each read of the source, when
 * jobs_poll_fd() is readable, and at once again if `*has_more`.
 */
OP_MUST_CHECK struct op_error *pipeline_work(struct pipeline *pipeline, bool *has_more);

/* With the source stopped: waits until every record has been taken and every job has finished. */
OP_MUST_CHECK struct op_error *pipeline_finish(struct pipeline *pipeline);

/* Once the records so far have been taken, all slices are handed on, the last with this number. */
OP_MUST_CHECK struct op_error *pipeline_flush(struct pipeline *pipeline, uint64_t flush,
					      int64_t wall_offset_ns);

#endif
