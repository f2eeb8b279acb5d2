// SPDX-License-Identifier: GPL-2.0-or-later
#include "daemon/recorder/sampler.h"

#include <errno.h>
#include <poll.h>
#include <semaphore.h>
#include <sys/eventfd.h>
#include <sys/syscall.h>

#include "daemon/system/broker.h"
#include "libop/base/clock.h"

/* The source is read at least this often, which is how soon a finished second is committed. */
#define TICK_NS (100 * OP_NS_PER_MS)
#define SHORTEST_SLICE_NS 100000

struct sampler {
	struct pipeline *pipeline;
	pthread_t thread;
	sem_t started;
	/* The thread's, until it has posted `started` or has ended. */
	bool has_started;
	struct op_error *error;
	int failure_fd;

	/* The main thread's requests. It writes to `wake_fd` after each. */
	int wake_fd;
	_Atomic uint64_t flush;
	_Atomic int64_t wall_offset_ns;
	atomic_bool is_stopping;
};

/* Without the right to real time, a short slice lets Linux 6.12 and later run us first. */
static void ask_for_prompt_turns(void)
{
	struct {
		uint32_t size, policy;
		uint64_t flags;
		int32_t nice;
		uint32_t priority;
		uint64_t runtime, deadline, period;
	} attr = { .size = sizeof(attr), .nice = nice(0), .runtime = SHORTEST_SLICE_NS };

	if (!broker_real_time())
		syscall(SYS_sched_setattr, 0, &attr, 0);
}

static int milliseconds_until(int64_t time_ns, int64_t now_ns)
{
	return (int)((OP_MAX(time_ns - now_ns, 0) + OP_NS_PER_MS - 1) / OP_NS_PER_MS);
}

/*
 * If a record has to wait for a job, the later ones cost less in the rings than as deferred copies.
 * So during the source's rest, a read may pause until the job has finished.
 */
static struct op_error *read_source(struct pipeline *pipeline, bool flushes, bool rests,
				    bool *is_paused)
{
	enum read_extent usual =
		rests && !pipeline->tracker.wants_records ? READ_UNTIL_BACKLOG : READ_AT_HAND;

	pipeline->tracker.wants_records = false;

	struct op_error *error =
		pipeline->source->ops->read(pipeline->source, flushes ? READ_EVERYTHING : usual);

	*is_paused = job_is_pending(error);
	return *is_paused ? NULL : error;
}

static struct op_error *sample(struct sampler *sampler)
{
	struct pipeline *pipeline = sampler->pipeline;
	struct source *source = pipeline->source;
	int64_t read_ns = 0, rests_until_ns = 0;
	bool has_more = false, is_paused = false;

	while (!sampler->is_stopping) {
		int64_t now_ns = op_clock_ns(CLOCK_MONOTONIC);
		bool rests = now_ns < rests_until_ns;
		bool must_read = pipeline->tracker.wants_records ||
				 (is_paused && (!rests || deferred_is_empty(&pipeline->deferred)));
		struct pollfd fds[] = { { rests ? -1 : source->poll_fd, POLLIN, 0 },
					{ sampler->wake_fd, POLLIN, 0 },
					{ jobs_poll_fd(pipeline->jobs), POLLIN, 0 } };
		int timeout_ms =
			milliseconds_until(rests ? rests_until_ns : read_ns + TICK_NS, now_ns);

		if (poll(fds, OP_COUNT_OF(fds), has_more || must_read ? 0 : timeout_ms) < 0 &&
		    errno != EINTR)
			return op_error_from_errno(errno, "cannot wait for samples");
		if (fds[1].revents)
			eventfd_read(sampler->wake_fd, &(eventfd_t){ 0 });

		uint64_t flush = atomic_exchange(&sampler->flush, 0);

		now_ns = op_clock_ns(CLOCK_MONOTONIC);

		bool is_due = fds[0].revents || now_ns >= read_ns + TICK_NS;

		if (is_due && !is_paused)
			rests_until_ns = now_ns + source->rest_ms * OP_NS_PER_MS;
		if (flush || must_read || is_due) {
			read_ns = now_ns;
			OP_TRY(read_source(pipeline, flush, now_ns < rests_until_ns, &is_paused));
		}
		if (flush)
			OP_TRY(pipeline_flush(pipeline, flush, sampler->wall_offset_ns));
		OP_TRY(pipeline_work(pipeline, &has_more));
	}
	return NULL;
}

static void *run(void *state)
{
	struct sampler *sampler = state;
	struct source *source = sampler->pipeline->source;

	pthread_setname_np(pthread_self(), "opscope-sampler");
	if (source->is_urgent)
		ask_for_prompt_turns();

	struct op_error *error = source->ops->start(source);

	sampler->has_started = !error;
	sem_post(&sampler->started);
	if (!error)
		error = sample(sampler);
	sampler->error = op_error_first(error, source->ops->stop(source));
	eventfd_write(sampler->failure_fd, 1);
	split_leave_thread();
	return NULL;
}

static void sampler_destroy(struct sampler *sampler)
{
	op_close(&sampler->wake_fd);
	op_close(&sampler->failure_fd);
	sem_destroy(&sampler->started);
	free(sampler);
}

OP_DEFINE_AUTO(struct sampler, sampler_destroy)

struct op_error *sampler_start(struct pipeline *pipeline, struct sampler **result)
{
	OP_AUTO(sampler_destroy) struct sampler *sampler = calloc(1, sizeof(*sampler));

	if (!sampler)
		return op_error_no_memory();
	sampler->pipeline = pipeline;
	sem_init(&sampler->started, 0, 0);
	sampler->wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	sampler->failure_fd = eventfd(0, EFD_CLOEXEC);
	if (sampler->wake_fd < 0 || sampler->failure_fd < 0)
		return op_error_from_errno(errno, "cannot set up the sampling thread");
	OP_TRY(thread_start("sampling", run, sampler, &sampler->thread));
	TEMP_FAILURE_RETRY(sem_wait(&sampler->started));
	if (!sampler->has_started)
		return sampler_stop(op_steal(sampler));
	*result = op_steal(sampler);
	return NULL;
}

struct op_error *sampler_stop(struct sampler *sampler)
{
	sampler->is_stopping = true;
	eventfd_write(sampler->wake_fd, 1);
	pthread_join(sampler->thread, NULL);

	struct op_error *error = sampler->error;

	sampler_destroy(sampler);
	return error;
}

void sampler_flush(struct sampler *sampler, uint64_t flush, int64_t wall_offset_ns)
{
	sampler->wall_offset_ns = wall_offset_ns;
	sampler->flush = flush;
	eventfd_write(sampler->wake_fd, 1);
}

int sampler_failure_fd(const struct sampler *sampler)
{
	return sampler->failure_fd;
}
