// SPDX-License-Identifier: GPL-2.0-or-later
#include "daemon/source/perf_relay.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "daemon/opener.h"
#include "daemon/source/perf_stacks.h"

#define WORD sizeof(uint64_t)
/* Address space: it is touched only as far as the recorder falls behind. */
#define ALL_BACKLOGS ((size_t)(sizeof(long) == 8 ? 64 : 32) << 20)
#define SMALLEST_BACKLOG ((size_t)4 << 20)
#define WAKING_BACKLOG ((size_t)1 << 20)
#define RESIDENT_BACKLOG ((size_t)3 << 20)
#define SHORTEST_SLICE_NS 100000

struct lane {
	struct perf_ring kernel;
	/* The sampling thread reads it, and owns all of it but the head and the free bytes. */
	struct perf_ring *backlog;
	uint64_t written;
};

struct perf_relay {
	const struct op_table *counters;
	OP_VECTOR(struct lane) lanes;
	/* Held by whoever moves records. */
	pthread_mutex_t lock;
	bool left_out_copies;
	int epoll;
	int wake_reader;
	int stop;
	pthread_t thread;
	bool has_thread;
	/* Passed once the thread is sure of prompt turns. */
	pthread_barrier_t ready;
};

static void put(struct lane *lane, const void *bytes, size_t size)
{
	char *data = (char *)lane->backlog->data;
	size_t start = (size_t)lane->written & (lane->backlog->size - 1);
	size_t before_wrap = OP_MIN(size, lane->backlog->size - start);

	memcpy(data + start, bytes, before_wrap);
	memcpy(data, (const char *)bytes + before_wrap, size - before_wrap);
	lane->written += size;
}

/* Part of the kernel's next record. */
static void put_part(struct lane *lane, size_t offset, size_t size)
{
	const struct perf_ring *ring = &lane->kernel;
	size_t start = (size_t)(ring->tail + offset) & (ring->size - 1);
	size_t before_wrap = OP_MIN(size, ring->size - start);

	put(lane, ring->data + start, before_wrap);
	put(lane, ring->data, size - before_wrap);
}

/* Where a sample's copy starts, or 0 if it has none. */
static size_t find_copy(const struct perf_relay *relay, const struct perf_ring *ring)
{
	size_t offset = perf_stacks_registers_offset(relay->counters, ring);

	if (perf_ring_word(ring, offset) == PERF_SAMPLE_REGS_ABI_NONE)
		return 0;
	offset += WORD * (1 + (size_t)__builtin_popcountll(perf_stacks_register_mask()));
	return perf_ring_word(ring, offset) ? offset : 0;
}

/* A copy is its size, that many bytes, and how many of them the kernel could fill. */
static void put_sample(struct lane *lane, struct perf_event_header header, size_t copy,
		       bool with_copy)
{
	size_t room = (size_t)perf_ring_word(&lane->kernel, copy);
	size_t rest = copy + room + 2 * WORD, rest_size = header.size - rest;
	uint64_t used = with_copy ? perf_ring_word(&lane->kernel, rest - WORD) : 0;

	used = OP_MIN(used, room) / WORD * WORD;
	header.size = (uint16_t)(copy + WORD + (used ? used + WORD : 0) + rest_size);
	put(lane, &header, sizeof(header));
	put_part(lane, sizeof(header), copy - sizeof(header));
	put(lane, &used, WORD);
	if (used) {
		put_part(lane, copy + WORD, (size_t)used);
		put(lane, &used, WORD);
	}
	put_part(lane, rest, rest_size);
}

/* Returns the size of the backlog. */
static uint64_t move_records(struct perf_relay *relay, struct lane *lane)
{
	struct perf_event_mmap_page *control = lane->backlog->control;
	/* Pairs with perf_ring_consume(). */
	uint64_t tail = __atomic_load_n(&control->data_tail, __ATOMIC_ACQUIRE);
	size_t size = lane->backlog->size;
	struct perf_event_header header;

	perf_ring_look(&lane->kernel);
	while (lane->written - tail <= size - LARGEST_PERF_RECORD &&
	       perf_ring_peek(&lane->kernel, &header)) {
		size_t copy =
			header.type == PERF_RECORD_SAMPLE ? find_copy(relay, &lane->kernel) : 0;
		bool has_room = lane->written - tail < size / 8 * 7;

		if (copy) {
			put_sample(lane, header, copy, has_room);
			relay->left_out_copies |= !has_room;
		} else {
			put_part(lane, 0, header.size);
		}
		perf_ring_consume(&lane->kernel, header.size);
	}
	/* Pairs with perf_ring_look(). */
	__atomic_store_n(&control->data_head, lane->written, __ATOMIC_RELEASE);
	return lane->written - tail;
}

bool perf_relay_catch_up(struct perf_relay *relay)
{
	pthread_mutex_lock(&relay->lock);
	op_vector_for_each(lane, &relay->lanes)
		move_records(relay, lane);

	bool left_out_copies = relay->left_out_copies;

	relay->left_out_copies = false;
	pthread_mutex_unlock(&relay->lock);
	return left_out_copies;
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

void perf_relay_rewind(struct perf_relay *relay)
{
	pthread_mutex_lock(&relay->lock);
	op_vector_for_each(lane, &relay->lanes) {
		struct perf_ring *ring = lane->backlog;

		if (ring->tail != lane->written)
			continue;
		if (lane->written > RESIDENT_BACKLOG)
			madvise((char *)ring->data + RESIDENT_BACKLOG,
				ring->size - RESIDENT_BACKLOG, MADV_DONTNEED);
		ring->control->data_head = ring->control->data_tail = 0;
		ring->head = ring->tail = ring->foreseen = lane->written = 0;
	}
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

	if (!opener_hurry_thread())
		syscall(SYS_sched_setattr, 0, &wish, 0);
}

static void *run(void *state)
{
	struct perf_relay *relay = state;
	struct epoll_event woken;

	pthread_setname_np(pthread_self(), "opscope-relay");
	ask_for_prompt_turns();
	pthread_barrier_wait(&relay->ready);
	for (;;) {
		if (epoll_wait(relay->epoll, &woken, 1, -1) != 1)
			continue;
		if (!woken.data.ptr)
			return NULL;
		pthread_mutex_lock(&relay->lock);

		uint64_t backlog = move_records(relay, woken.data.ptr);

		pthread_mutex_unlock(&relay->lock);
		if (backlog >= WAKING_BACKLOG)
			eventfd_write(relay->wake_reader, 1);
	}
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
	size_t page = (size_t)getpagesize();
	char *memory = mmap(NULL, page + size, PROT_READ | PROT_WRITE,
			    MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

	if (memory == MAP_FAILED)
		return op_error_from_errno(errno, "cannot make room for the samples' stacks");
	/* Other users' stacks have no place in a core file. */
	madvise(memory, page + size, MADV_DONTDUMP);
	madvise(memory, page + size, MADV_NOHUGEPAGE);

	struct lane *lane = &relay->lanes.items[relay->lanes.count++];

	*lane = (struct lane){ .kernel = *ring, .backlog = ring };
	ring->control = (void *)memory;
	ring->data = memory + page;
	ring->size = size;
	return watch(relay->epoll, ring->fd, lane);
}

static struct op_error *start(struct perf_relay *relay, struct perf_counters *counters)
{
	size_t count = counters->rings.count - counters->account_rings;
	size_t size = ALL_BACKLOGS;
	sigset_t all, former;

	if (relay->epoll < 0 || relay->wake_reader < 0 || relay->stop < 0)
		return op_error_from_errno(errno, "cannot watch the rings");
	while (size > SMALLEST_BACKLOG && size > ALL_BACKLOGS / OP_MAX(count, 1))
		size /= 2;
	OP_TRY(op_vector_reserve(&relay->lanes, count));
	for (size_t i = counters->account_rings; i < counters->rings.count; i++) {
		epoll_ctl(counters->epoll, EPOLL_CTL_DEL, counters->rings.items[i].fd, NULL);
		OP_TRY(add_lane(relay, &counters->rings.items[i], size));
	}
	OP_TRY(watch(relay->epoll, relay->stop, NULL));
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
	relay->counters = &counters->by_id;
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
		eventfd_write(relay->stop, 1);
		pthread_join(relay->thread, NULL);
	}
	op_vector_for_each(lane, &relay->lanes)
		perf_ring_unmap(&lane->kernel);
	op_vector_deinit(&relay->lanes);
	op_close(&relay->epoll);
	op_close(&relay->wake_reader);
	op_close(&relay->stop);
	pthread_barrier_destroy(&relay->ready);
	pthread_mutex_destroy(&relay->lock);
	free(relay);
}
