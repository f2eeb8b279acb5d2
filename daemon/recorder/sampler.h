/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * The sampling thread. It reads the source and drives the pipeline from the start of sampling to
 * its stop, and waits only in poll(): never for a disk, another process or the main thread.
 */
#ifndef OP_DAEMON_RECORDER_SAMPLER_H
#define OP_DAEMON_RECORDER_SAMPLER_H

#include "daemon/recorder/pipeline.h"

struct sampler;

/* Returns once the source's samples have been started. The pipeline is the thread's from now on. */
OP_MUST_CHECK struct op_error *sampler_start(struct pipeline *pipeline, struct sampler **sampler);

/* Stops the source, ends the thread and frees it. Returns what the thread had failed with. */
OP_MUST_CHECK struct op_error *sampler_stop(struct sampler *sampler);

/* Has the thread read everything and call pipeline_flush(). It does not wait for that. */
void sampler_flush(struct sampler *sampler, uint64_t flush, int64_t wall_offset_ns);

/* Readable once the thread has failed. sampler_stop() then says why. */
int sampler_failure_fd(const struct sampler *sampler);

#endif
