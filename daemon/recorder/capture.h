/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Saves a recording's input in the form that a replay reads: the module's stream or perf_event's
 * records, and the host's part of the story. A capture that cannot be written says so once and
 * ends, and the recording goes on. All functions but the first two accept NULL.
 */
#ifndef OP_DAEMON_RECORDER_CAPTURE_H
#define OP_DAEMON_RECORDER_CAPTURE_H

#include "daemon/commit/session.h"
#include "daemon/process/host.h"

/* A capture ends once this much waits to be written. */
#define CAPTURE_MOST_UNWRITTEN_BYTES ((size_t)128 << 20)

struct capture;

/*
 * In a folder that must not hold a capture yet. It takes over `*host`, and puts there a host that
 * does the same and also writes down what it finds. Destroying that host destroys the capture.
 */
OP_MUST_CHECK struct op_error *capture_create(const char *path, struct source *source,
					      struct host **host, struct capture **capture);

/* Once the grants are in force: has the session copy the sampled files into the capture. */
OP_MUST_CHECK struct op_error *capture_attach(struct capture *capture, struct session *session,
					      const struct access *access);

/* The rest is for the sampling thread. */

/* Keeps the record for the next write, if it is of the kind that this capture holds. */
void capture_add(struct capture *capture, const struct record *record);

/* Call it often. It has a job write what has been added. */
OP_MUST_CHECK struct op_error *capture_write(struct capture *capture, struct jobs *jobs);

/* Adds a flush's record once, and returns job_pending() until all up to that is written. */
OP_MUST_CHECK struct op_error *capture_sync(struct capture *capture, const struct record *flush);

#endif
