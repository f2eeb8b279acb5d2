/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Work that can wait for a disk or for another process, and that the sampling thread therefore
 * hands to worker threads.
 *
 * A function that needs a job's result submits the job and returns job_pending(), having changed
 * nothing that a second call would repeat. The pipeline then defers the record at hand, goes on
 * with those of other processes, and calls the function again once jobs have finished.
 */
#ifndef OP_DAEMON_SYSTEM_JOBS_H
#define OP_DAEMON_SYSTEM_JOBS_H

#include <pthread.h>
#include <stdbool.h>
#include <sys/queue.h>

#include "libop/base/error.h"

enum job_queue {
	/* Files. Several workers serve it, so one file that hangs holds up no other. */
	JOBS_HOST,
	/* These have one worker each, so their jobs run one at a time and in order. */
	JOBS_QUESTIONS,
	JOBS_SYMBOLIZER,
	JOBS_CAPTURE,
	JOB_QUEUES
};

struct job;

struct job_ops {
	/* Of the structure that starts with the struct job. */
	size_t size;
	/* On a worker. */
	void (*run)(struct job *job);
	/* Later, on the thread that calls jobs_finish(). Optional. */
	struct op_error *(*finish)(struct job *job);
	/* Frees what the job holds, whether or not it has run. Optional. */
	void (*deinit)(struct job *job);
};

/* The first member of each kind of job. */
struct job {
	const struct job_ops *ops;
	STAILQ_ENTRY(job) link;
	/* For `run` to set and `finish` to look at. It is destroyed with the job. */
	struct op_error *error;
};

/* One thread at a time uses it. */
struct jobs;

/* Without `has_workers`, a job runs when it is submitted, which makes a replay deterministic. */
OP_MUST_CHECK struct op_error *jobs_create(bool has_workers, struct jobs **jobs);

/* Waits for the jobs that are running, and drops the others. */
void jobs_destroy(struct jobs *jobs);

/* Makes a copy of `model`, and takes over what that holds, even on failure. */
OP_MUST_CHECK struct op_error *jobs_submit(struct jobs *jobs, enum job_queue queue,
					   const struct job_ops *ops, void *model);

/* Finishes and frees the jobs that have run. It does not wait. */
OP_MUST_CHECK struct op_error *jobs_finish(struct jobs *jobs);

/* Readable when jobs_finish() has work. */
int jobs_poll_fd(const struct jobs *jobs);

/* Whether all jobs have been finished. */
bool jobs_are_idle(const struct jobs *jobs);

/* Whether so many jobs wait, as behind a file that hangs, that no more should be submitted. */
bool jobs_are_congested(const struct jobs *jobs);

/* Not a failure, but it travels up through OP_TRY() like one. It must not be destroyed. */
OP_NEW_ERROR struct op_error *job_pending(void);

static inline bool job_is_pending(const struct op_error *error)
{
	return error && error == job_pending();
}

/* Starts a thread that takes no signals, since those are the main thread's business. */
OP_MUST_CHECK struct op_error *thread_start(const char *name, void *(*run)(void *state),
					    void *state, pthread_t *thread);

#endif
