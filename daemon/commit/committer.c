// SPDX-License-Identifier: GPL-2.0-or-later
#include "daemon/commit/committer.h"

#include <pthread.h>
#include <signal.h>
#include <sys/queue.h>

#include "cli/message.h"
#include "libop/base/clock.h"
#include "libop/base/memory.h"

#define BRIEFLY_NS (20 * OP_NS_PER_MS)
#define COMMITS_PER_TIDYING 8

/* Has a run, an image or a slice. */
struct job {
	STAILQ_ENTRY(job) link;
	const struct run_plan *run;
	struct image *image;
	struct slice *slice;
};

struct committer {
	struct session *session;
	pthread_t thread;
	bool has_thread;
	atomic_bool is_failing;
	unsigned int commits;
	/* Why the run could not begin. Until it is taken, no job is done. */
	struct op_error *refusal;

	pthread_mutex_t lock;
	pthread_cond_t changed;
	/* Of the last commit. Only the thread changes it. */
	struct op_error *failure;
	/* A job stays at the head until it is done. */
	STAILQ_HEAD(, job) jobs;
	unsigned int backlog;
	bool is_beginning_run;
	bool closing;
};

static void commit(struct committer *committer, const struct slice *slice)
{
	struct op_error *error = session_commit(committer->session, slice);

	if (error && !committer->failure)
		cli_warn("%s", error->message);
	if (!error && committer->failure)
		cli_note("the session is being written again");
	/* Tables that have grown, and the store's compaction, leave gaps. */
	if (++committer->commits % COMMITS_PER_TIDYING == 0)
		op_memory_return_spare();
	pthread_mutex_lock(&committer->lock);
	op_error_destroy(committer->failure);
	committer->failure = error;
	committer->is_failing = error != NULL;
	pthread_mutex_unlock(&committer->lock);
}

static void carry_out(struct committer *committer, const struct job *job)
{
	if (committer->refusal)
		return;
	if (job->run)
		committer->refusal = session_begin_run(committer->session, &job->run->run,
						       job->run->events, job->run->event_count);
	else if (job->slice)
		commit(committer, job->slice);
	else
		session_prepare_image(committer->session, job->image);
}

static void *work(void *state)
{
	struct committer *committer = state;

	pthread_mutex_lock(&committer->lock);
	while (!STAILQ_EMPTY(&committer->jobs) || !committer->closing) {
		struct job *job = STAILQ_FIRST(&committer->jobs);

		if (!job) {
			pthread_cond_wait(&committer->changed, &committer->lock);
			continue;
		}
		pthread_mutex_unlock(&committer->lock);
		carry_out(committer, job);
		slice_destroy(job->slice);
		image_release(job->image);

		pthread_mutex_lock(&committer->lock);
		STAILQ_REMOVE_HEAD(&committer->jobs, link);
		committer->backlog -= job->slice != NULL;
		committer->is_beginning_run &= !job->run;
		free(job);
		pthread_cond_broadcast(&committer->changed);
	}
	pthread_mutex_unlock(&committer->lock);
	return NULL;
}

struct op_error *committer_create(struct session *session, struct committer **result)
{
	struct committer *committer = malloc(sizeof(*committer));

	if (!committer)
		return op_error_no_memory();
	*committer = (struct committer){ .session = session,
					 .lock = PTHREAD_MUTEX_INITIALIZER,
					 .changed = PTHREAD_COND_INITIALIZER };
	STAILQ_INIT(&committer->jobs);
	*result = committer;
	return NULL;
}

struct op_error *committer_start(struct committer *committer)
{
	sigset_t all, usual;

	/* Signals are the main thread's business. */
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &usual);

	int failure = pthread_create(&committer->thread, NULL, work, committer);

	pthread_sigmask(SIG_SETMASK, &usual, NULL);
	committer->has_thread = !failure;
	return failure ? op_error_from_errno(failure, "cannot start a thread") : NULL;
}

void committer_destroy(struct committer *committer)
{
	if (!committer)
		return;
	pthread_mutex_lock(&committer->lock);
	committer->closing = true;
	pthread_cond_broadcast(&committer->changed);
	pthread_mutex_unlock(&committer->lock);
	if (committer->has_thread)
		pthread_join(committer->thread, NULL);
	for (struct job *job; (job = STAILQ_FIRST(&committer->jobs)); free(job)) {
		STAILQ_REMOVE_HEAD(&committer->jobs, link);
		slice_destroy(job->slice);
		image_release(job->image);
	}
	op_error_destroy(committer->failure);
	free(committer);
}

static struct op_error *enqueue(struct committer *committer, const struct run_plan *run,
				struct image *image, struct slice *slice)
{
	struct job *job = malloc(sizeof(*job));

	if (!job) {
		slice_destroy(slice);
		return op_error_no_memory();
	}
	*job = (struct job){ .run = run, .image = image_hold(image), .slice = slice };
	pthread_mutex_lock(&committer->lock);
	STAILQ_INSERT_TAIL(&committer->jobs, job, link);
	committer->backlog += slice != NULL;
	committer->is_beginning_run |= run != NULL;
	pthread_cond_broadcast(&committer->changed);
	pthread_mutex_unlock(&committer->lock);
	return NULL;
}

typedef bool condition(const struct committer *committer);

static bool is_idle(const struct committer *committer)
{
	return STAILQ_EMPTY(&committer->jobs);
}

static bool has_begun_run(const struct committer *committer)
{
	return !committer->is_beginning_run;
}

/* `until` may be NULL. */
static bool wait_for(struct committer *committer, condition *holds, const struct timespec *until)
{
	int failure = 0;

	pthread_mutex_lock(&committer->lock);
	while (!holds(committer) && !failure)
		failure = until ? pthread_cond_clockwait(&committer->changed, &committer->lock,
							 CLOCK_MONOTONIC, until) :
				  pthread_cond_wait(&committer->changed, &committer->lock);

	bool has_come = holds(committer);

	pthread_mutex_unlock(&committer->lock);
	return has_come;
}

static bool wait_briefly_for(struct committer *committer, condition *holds)
{
	struct timespec until = op_ns_timespec(op_clock_ns(CLOCK_MONOTONIC) + BRIEFLY_NS);

	return wait_for(committer, holds, &until);
}

struct op_error *committer_begin_run(struct committer *committer, const struct run_plan *run)
{
	return enqueue(committer, run, NULL, NULL);
}

bool committer_await_run_briefly(struct committer *committer)
{
	return wait_briefly_for(committer, has_begun_run);
}

struct op_error *committer_await_run(struct committer *committer)
{
	wait_for(committer, has_begun_run, NULL);
	if (!committer->refusal)
		return NULL;
	committer_wait(committer);
	return op_steal(committer->refusal);
}

struct op_error *committer_prepare(struct committer *committer, struct image *image)
{
	return enqueue(committer, NULL, image, NULL);
}

struct op_error *committer_submit(struct committer *committer, struct slice *slice)
{
	return enqueue(committer, NULL, NULL, slice);
}

unsigned int committer_backlog(struct committer *committer)
{
	pthread_mutex_lock(&committer->lock);

	unsigned int backlog = committer->backlog;

	pthread_mutex_unlock(&committer->lock);
	return backlog;
}

bool committer_is_failing(const struct committer *committer)
{
	return committer->is_failing;
}

bool committer_wait_briefly(struct committer *committer)
{
	return wait_briefly_for(committer, is_idle);
}

void committer_wait(struct committer *committer)
{
	wait_for(committer, is_idle, NULL);
}

struct op_error *committer_last_failure(struct committer *committer)
{
	struct op_error *copy = NULL;

	pthread_mutex_lock(&committer->lock);
	if (committer->failure)
		copy = op_error_create(committer->failure->kind, "%s", committer->failure->message);
	pthread_mutex_unlock(&committer->lock);
	return copy;
}

struct op_error *committer_sync(struct committer *committer)
{
	committer_wait(committer);
	return committer_last_failure(committer);
}
