// SPDX-License-Identifier: GPL-2.0-or-later
#include "daemon/system/jobs.h"

#include <errno.h>
#include <signal.h>
#include <sys/eventfd.h>

#include "daemon/system/broker.h"

#define HOST_WORKERS 2
#define MOST_UNFINISHED 16384

STAILQ_HEAD(job_list, job);

struct queue {
	struct jobs *jobs;
	/* Workers are started when they are first needed. */
	pthread_t workers[HOST_WORKERS];
	size_t worker_count;

	/* Under the lock. */
	struct job_list waiting;
	size_t idle_workers;
	pthread_cond_t has_work;
};

struct jobs {
	bool has_workers;
	size_t unfinished;
	int wake_fd;
	struct queue queues[JOB_QUEUES];

	pthread_mutex_t lock;
	struct job_list done;
	bool is_closing;
};

struct op_error *job_pending(void)
{
	static struct op_error pending = { OP_ERROR_BUSY, 0, "a job has not finished yet" };

	return &pending;
}

struct op_error *thread_start(const char *name, void *(*run)(void *state), void *state,
			      pthread_t *thread)
{
	sigset_t all, usual;

	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &usual);

	int failure = pthread_create(thread, NULL, run, state);

	pthread_sigmask(SIG_SETMASK, &usual, NULL);
	return failure ? op_error_from_errno(failure, "cannot start the %s thread", name) : NULL;
}

struct op_error *jobs_create(bool has_workers, struct jobs **result)
{
	OP_AUTO_FREE struct jobs *jobs = malloc(sizeof(*jobs));

	if (!jobs)
		return op_error_no_memory();
	*jobs = (struct jobs){ .has_workers = has_workers,
			       .wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
			       .lock = PTHREAD_MUTEX_INITIALIZER };
	if (jobs->wake_fd < 0)
		return op_error_from_errno(errno, "cannot set up the worker threads");
	STAILQ_INIT(&jobs->done);
	for (struct queue *queue = jobs->queues; queue < jobs->queues + JOB_QUEUES; queue++) {
		*queue = (struct queue){ .jobs = jobs, .has_work = PTHREAD_COND_INITIALIZER };
		STAILQ_INIT(&queue->waiting);
	}
	*result = op_steal(jobs);
	return NULL;
}

static struct job *pop(struct job_list *list)
{
	struct job *job = STAILQ_FIRST(list);

	if (job)
		STAILQ_REMOVE_HEAD(list, link);
	return job;
}

static void job_destroy(struct job *job)
{
	if (job->ops->deinit)
		job->ops->deinit(job);
	op_error_destroy(job->error);
	free(job);
}

void jobs_destroy(struct jobs *jobs)
{
	if (!jobs)
		return;
	pthread_mutex_lock(&jobs->lock);
	jobs->is_closing = true;
	pthread_mutex_unlock(&jobs->lock);
	for (struct queue *queue = jobs->queues; queue < jobs->queues + JOB_QUEUES; queue++) {
		pthread_cond_broadcast(&queue->has_work);
		for (size_t i = 0; i < queue->worker_count; i++)
			pthread_join(queue->workers[i], NULL);
		for (struct job *job; (job = pop(&queue->waiting));)
			job_destroy(job);
	}
	for (struct job *job; (job = pop(&jobs->done));)
		job_destroy(job);
	close(jobs->wake_fd);
	free(jobs);
}

static void run(struct jobs *jobs, struct job *job)
{
	job->ops->run(job);
	pthread_mutex_lock(&jobs->lock);

	bool is_first = STAILQ_EMPTY(&jobs->done);

	STAILQ_INSERT_TAIL(&jobs->done, job, link);
	pthread_mutex_unlock(&jobs->lock);
	if (is_first)
		eventfd_write(jobs->wake_fd, 1);
}

/* NULL when the worker is to end. */
static struct job *await_job(struct queue *queue)
{
	struct jobs *jobs = queue->jobs;
	struct job *job = NULL;

	pthread_mutex_lock(&jobs->lock);
	queue->idle_workers++;
	while (!jobs->is_closing && !(job = pop(&queue->waiting)))
		pthread_cond_wait(&queue->has_work, &jobs->lock);
	queue->idle_workers--;
	pthread_mutex_unlock(&jobs->lock);
	return job;
}

static void *work(void *state)
{
	struct queue *queue = state;

	for (struct job *job; (job = await_job(queue));)
		run(queue->jobs, job);
	split_leave_thread();
	return NULL;
}

struct op_error *jobs_submit(struct jobs *jobs, enum job_queue index, const struct job_ops *ops,
			     void *model)
{
	struct queue *queue = &jobs->queues[index];
	struct job *job = malloc(ops->size);

	if (!job) {
		if (ops->deinit)
			ops->deinit(model);
		return op_error_no_memory();
	}
	memcpy(job, model, ops->size);
	job->ops = ops;
	jobs->unfinished++;
	if (!jobs->has_workers) {
		run(jobs, job);
		return NULL;
	}
	pthread_mutex_lock(&jobs->lock);

	bool lacks_worker = !queue->idle_workers || !STAILQ_EMPTY(&queue->waiting);

	STAILQ_INSERT_TAIL(&queue->waiting, job, link);
	pthread_mutex_unlock(&jobs->lock);
	pthread_cond_signal(&queue->has_work);
	if (lacks_worker && queue->worker_count < (index == JOBS_HOST ? HOST_WORKERS : 1)) {
		OP_TRY(thread_start("worker", work, queue, &queue->workers[queue->worker_count]));
		queue->worker_count++;
	}
	return NULL;
}

struct op_error *jobs_finish(struct jobs *jobs)
{
	struct job_list done = STAILQ_HEAD_INITIALIZER(done);
	struct op_error *error = NULL;

	if (!jobs->unfinished)
		return NULL;
	/* First, so that a job which is added to the emptied list wakes us again. */
	eventfd_read(jobs->wake_fd, &(eventfd_t){ 0 });
	pthread_mutex_lock(&jobs->lock);
	STAILQ_CONCAT(&done, &jobs->done);
	pthread_mutex_unlock(&jobs->lock);
	for (struct job *job; (job = pop(&done)); job_destroy(job)) {
		jobs->unfinished--;
		if (job->ops->finish)
			error = op_error_first(error, job->ops->finish(job));
	}
	return error;
}

int jobs_poll_fd(const struct jobs *jobs)
{
	return jobs->unfinished ? jobs->wake_fd : -1;
}

bool jobs_are_congested(const struct jobs *jobs)
{
	return jobs->unfinished >= MOST_UNFINISHED;
}

bool jobs_are_idle(const struct jobs *jobs)
{
	return !jobs->unfinished;
}
