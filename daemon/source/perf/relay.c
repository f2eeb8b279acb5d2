// SPDX-License-Identifier: GPL-2.0-or-later
#include "daemon/source/perf/relay.h"

#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/syscall.h>
#include <sys/timerfd.h>

#include "daemon/source/perf/backlog.h"
#include "daemon/system/broker.h"
#include "libop/base/clock.h"

#define ALL_BACKLOGS ((size_t)(sizeof(long) == 8 ? 64 : 32) << 20)
#define SMALLEST_BACKLOG ((size_t)4 << 20)
#define WAKING_BACKLOG ((size_t)1 << 20)
#define SHORTEST_SLICE_NS 100000
/* A ring that holds less is emptied whenever it wakes us. */
#define SHORTEST_PATIENT_RING_NS (12 * OP_NS_PER_MS)

struct lane {
	struct perf_ring kernel;
	struct perf_backlog backlog;
	/* The sampling thread's. It shows one of the two. */
	struct perf_ring *view;
};

struct perf_relay {
	struct perf_counters *counters;
	OP_VECTOR(struct lane) lanes;
	/* Our own views of the rings that tell of forks, if other programs are sampled too. */
	OP_VECTOR(struct perf_ring) sidebands;
	/* Held by whoever moves records. */
	pthread_mutex_t lock;
	int epoll;
	int wake_reader;
	int stop;
	atomic_bool is_stopping;
	pthread_t thread;
	bool has_thread;
	/* Passed once the thread is sure of prompt turns. */
	pthread_barrier_t ready;

	/*
	 * A ring that wakes a thread does so on the sampled one's time. Where the rate is sure, the
	 * sampling thread reads by the clock instead, and we listen only to an alarm that it keeps
	 * putting off. This is when that rings.
	 */
	_Atomic int64_t alarm_ns;
	int alarm;
	/* The sampling thread's: the last pass, and the sum of the rings' tails after it. */
	int64_t passed_ns;
	uint64_t passed_bytes;
	int64_t due_ns;
};

static bool is_patient(const struct perf_relay *relay)
{
	return relay->counters->sizes.ring_ns >= SHORTEST_PATIENT_RING_NS;
}

static void show(struct perf_ring *view, const struct perf_ring *ring)
{
	if (view->control != ring->control || !ring->is_shared)
		view->foreseen = 0;
	view->control = ring->control;
	view->data = ring->data;
	view->size = ring->size;
	view->is_shared = ring->is_shared;
	perf_ring_rejoin(view);
}

void perf_relay_present(struct perf_relay *relay, int64_t until_ns)
{
	pthread_mutex_lock(&relay->lock);
	op_vector_for_each(lane, &relay->lanes) {
		bool is_behind = perf_backlog_length(&lane->backlog);

		if (is_behind)
			perf_backlog_take(&lane->backlog, &lane->kernel, relay->counters, until_ns);
		show(lane->view, is_behind ? &lane->backlog.ring : &lane->kernel);
	}
	pthread_mutex_unlock(&relay->lock);
}

/* Below a quarter of the full rate, the rings wake us less often than the clock would. */
static bool is_worth_pacing(const struct perf_relay *relay, uint64_t bytes, int64_t elapsed_ns)
{
	struct perf_sizes sizes = relay->counters->sizes;

	return sizes.is_rate_sure && is_patient(relay) &&
	       (double)bytes / (double)sizes.sample_ring >
		       (double)elapsed_ns / (double)sizes.ring_ns / 4;
}

/* The next pass is to end with the rings half full, and the alarm leaves them a quarter. */
static void put_off_alarm(struct perf_relay *relay, int64_t until_ns, int64_t now_ns)
{
	int64_t ring_ns = relay->counters->sizes.ring_ns, alarm_ns = until_ns + ring_ns / 4 * 3;

	if (timerfd_settime(relay->alarm, TFD_TIMER_ABSTIME,
			    &(struct itimerspec){ .it_value = op_ns_timespec(alarm_ns) }, NULL) < 0)
		return;
	relay->alarm_ns = alarm_ns;
	relay->due_ns = until_ns + OP_MAX(ring_ns / 2 - (now_ns - until_ns), ring_ns / 4);
}

int64_t perf_relay_finish_pass(struct perf_relay *relay, int64_t until_ns)
{
	uint64_t bytes = 0;

	pthread_mutex_lock(&relay->lock);
	op_vector_for_each(lane, &relay->lanes) {
		perf_backlog_rewind(&lane->backlog);
		perf_ring_rejoin(&lane->kernel);
		bytes += lane->kernel.tail;
	}
	pthread_mutex_unlock(&relay->lock);
	if (is_worth_pacing(relay, bytes - relay->passed_bytes, until_ns - relay->passed_ns))
		put_off_alarm(relay, until_ns, op_clock_ns(CLOCK_MONOTONIC));
	relay->passed_bytes = bytes;
	relay->passed_ns = until_ns;
	return relay->due_ns > until_ns ? relay->due_ns : 0;
}

bool perf_relay_left_out_copies(struct perf_relay *relay)
{
	bool any = false;

	pthread_mutex_lock(&relay->lock);
	op_vector_for_each(lane, &relay->lanes) {
		any |= lane->backlog.left_out_copies;
		lane->backlog.left_out_copies = false;
	}
	pthread_mutex_unlock(&relay->lock);
	return any;
}

bool perf_relay_were_rings_crowded(struct perf_relay *relay)
{
	bool any = false;

	pthread_mutex_lock(&relay->lock);
	op_vector_for_each(lane, &relay->lanes)
		any |= perf_ring_was_crowded(&lane->kernel);
	pthread_mutex_unlock(&relay->lock);
	return any;
}

void perf_relay_hold(struct perf_relay *relay, bool holds)
{
	if (relay && holds)
		pthread_mutex_lock(&relay->lock);
	else if (relay)
		pthread_mutex_unlock(&relay->lock);
}

/* Without the right to real time, a short slice lets Linux 6.12 and later run us first. */
static void ask_for_prompt_turns(void)
{
	struct {
		uint32_t size, policy;
		uint64_t flags;
		int32_t nice;
		uint32_t priority;
		uint64_t runtime, deadline, period;
	} wish = { .size = sizeof(wish), .nice = nice(0), .runtime = SHORTEST_SLICE_NS };

	if (!broker_hurry_thread())
		syscall(SYS_sched_setattr, 0, &wish, 0);
}

/*
 * A ring wakes us at each quarter, so the sampling thread has one quarter's time to come. Returns
 * whether to call it.
 */
static bool tend(struct perf_relay *relay, struct lane *lane)
{
	struct perf_ring *ring = &lane->kernel;

	pthread_mutex_lock(&relay->lock);
	perf_ring_rejoin(ring);
	if (!is_patient(relay) || ring->head - ring->tail >= ring->size / 8 * 3) {
		if (relay->sidebands.count)
			perf_members_catch_up(&relay->counters->members, relay->sidebands.items,
					      relay->sidebands.count);
		perf_backlog_take(&lane->backlog, ring, relay->counters, INT64_MAX);
	}

	bool calls =
		ring->head != ring->tail || perf_backlog_length(&lane->backlog) >= WAKING_BACKLOG;

	pthread_mutex_unlock(&relay->lock);
	return calls;
}

static bool is_paced(const struct perf_relay *relay)
{
	return op_clock_ns(CLOCK_MONOTONIC) < relay->alarm_ns;
}

/* The lane that has woken us, or NULL for the alarm. */
static struct lane *await_work(struct perf_relay *relay)
{
	struct pollfd signals[] = { { relay->stop, POLLIN, 0 }, { relay->alarm, POLLIN, 0 } };
	struct epoll_event woken = { 0 };

	do {
		woken.data.ptr = NULL;
		if (is_paced(relay))
			poll(signals, OP_COUNT_OF(signals), -1);
		else
			epoll_wait(relay->epoll, &woken, 1, -1);
	} while (is_paced(relay) && !relay->is_stopping);
	return woken.data.ptr;
}

static void *run(void *state)
{
	struct perf_relay *relay = state;

	pthread_setname_np(pthread_self(), "opscope-relay");
	ask_for_prompt_turns();
	pthread_barrier_wait(&relay->ready);
	while (!relay->is_stopping) {
		const struct lane *woken = await_work(relay);
		bool calls = false;

		op_vector_for_each(lane, &relay->lanes)
			if (!woken || lane == woken)
				calls |= tend(relay, lane);
		if (calls)
			eventfd_write(relay->wake_reader, 1);
	}
	return NULL;
}

static struct op_error *watch(int epoll, int fd, void *meaning)
{
	struct epoll_event event = { .events = EPOLLIN | EPOLLET, .data.ptr = meaning };

	if (epoll_ctl(epoll, EPOLL_CTL_ADD, fd, &event) < 0)
		return op_error_from_errno(errno, "cannot watch the rings");
	return NULL;
}

static struct op_error *add_lane(struct perf_relay *relay, struct perf_ring *ring, size_t size)
{
	struct lane *lane = &relay->lanes.items[relay->lanes.count];

	*lane = (struct lane){ .kernel = *ring, .view = ring };
	OP_TRY(perf_backlog_init(&lane->backlog, size));
	lane->kernel.is_shared = ring->is_shared = true;
	relay->lanes.count++;
	return watch(relay->epoll, ring->fd, lane);
}

static struct op_error *start(struct perf_relay *relay, struct perf_counters *counters)
{
	size_t count = counters->rings.count - counters->account_rings;
	size_t size = ALL_BACKLOGS;
	sigset_t all, former;

	if (relay->epoll < 0 || relay->wake_reader < 0 || relay->stop < 0 || relay->alarm < 0)
		return op_error_from_errno(errno, "cannot watch the rings");
	while (size > SMALLEST_BACKLOG && size > ALL_BACKLOGS / OP_MAX(count, 1))
		size /= 2;
	OP_TRY(op_vector_reserve(&relay->lanes, count));
	for (size_t i = 0; counters->sees_strangers && i < counters->account_rings; i++)
		if (!counters->rings.items[i].holds_switches)
			OP_TRY(op_vector_push(&relay->sidebands, counters->rings.items[i]));
	for (size_t i = counters->account_rings; i < counters->rings.count; i++) {
		epoll_ctl(counters->epoll, EPOLL_CTL_DEL, counters->rings.items[i].fd, NULL);
		OP_TRY(add_lane(relay, &counters->rings.items[i], size));
	}
	OP_TRY(watch(relay->epoll, relay->stop, NULL));
	OP_TRY(watch(relay->epoll, relay->alarm, NULL));
	OP_TRY(watch(counters->epoll, relay->wake_reader, NULL));
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &former);

	int failure = pthread_create(&relay->thread, NULL, run, relay);

	pthread_sigmask(SIG_SETMASK, &former, NULL);
	relay->has_thread = !failure;
	if (relay->has_thread)
		pthread_barrier_wait(&relay->ready);
	return failure ? op_error_from_errno(failure, "cannot start a thread") : NULL;
}

struct op_error *perf_relay_create(struct perf_counters *counters, struct perf_relay **result)
{
	struct perf_relay *relay = calloc(1, sizeof(*relay));
	pthread_mutexattr_t inherits;

	if (!relay)
		return op_error_no_memory();
	pthread_mutexattr_init(&inherits);
	pthread_mutexattr_setprotocol(&inherits, PTHREAD_PRIO_INHERIT);
	if (pthread_mutex_init(&relay->lock, &inherits) != 0)
		pthread_mutex_init(&relay->lock, NULL);
	pthread_mutexattr_destroy(&inherits);
	pthread_barrier_init(&relay->ready, NULL, 2);
	relay->counters = counters;
	relay->alarm = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC);
	relay->epoll = epoll_create1(EPOLL_CLOEXEC);
	relay->wake_reader = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	relay->stop = eventfd(0, EFD_CLOEXEC);

	struct op_error *error = start(relay, counters);

	if (error)
		perf_relay_destroy(relay);
	else
		*result = relay;
	return error;
}

void perf_relay_destroy(struct perf_relay *relay)
{
	if (!relay)
		return;
	if (relay->has_thread) {
		relay->is_stopping = true;
		eventfd_write(relay->stop, 1);
		pthread_join(relay->thread, NULL);
	}
	op_vector_for_each(lane, &relay->lanes) {
		perf_ring_unmap(&lane->kernel);
		perf_backlog_deinit(&lane->backlog);
		lane->view->control = NULL;
	}
	op_vector_deinit(&relay->lanes);
	op_vector_deinit(&relay->sidebands);
	op_close(&relay->epoll);
	op_close(&relay->wake_reader);
	op_close(&relay->stop);
	op_close(&relay->alarm);
	pthread_barrier_destroy(&relay->ready);
	pthread_mutex_destroy(&relay->lock);
	free(relay);
}
