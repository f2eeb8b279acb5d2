// SPDX-License-Identifier: GPL-2.0-or-later
/*
 * A thread plays the kernel, and writes over whatever has been consumed. The merge reads in place,
 * and dawdles in the middle of records, so that the relay takes them from under it.
 */
#include <pthread.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/mman.h>

#include "daemon/source/perf/merge.h"
#include "libop/base/clock.h"
#include "libop/base/file.h"
#include "tests/unit/unit.h"

#define RINGS 3
#define RING_SIZE ((size_t)1 << 16)
#define SAMPLES 20000
#define FIRST_POSITION ((UINT64_C(1) << 32) - 16 * RING_SIZE)
#define ROOM_WORDS 200
#define TIME_WORD 4
#define ABI_WORD 6

static struct perf_ring kernels[RINGS];
static struct perf_counters counters;
static uint64_t head_bits = UINT64_MAX;
/* The kernel has published all samples up to this one. A sample's time is its number. */
static _Atomic int64_t published;
static int64_t taken;
static unsigned int overtaken, from_backlog;

static size_t room_word(void)
{
	return ABI_WORD + 1 + (size_t)__builtin_popcountll(perf_stacks_register_mask());
}

static uint64_t used_words(int64_t number)
{
	return 1 + (uint64_t)number * 7 % ROOM_WORDS;
}

static void write_sample(struct perf_ring *ring, int64_t number)
{
	uint64_t words[ROOM_WORDS + 64] = {
		[TIME_WORD] = (uint64_t)number, [ABI_WORD] = PERF_SAMPLE_REGS_ABI_64
	};
	/* Some are no whole number of words, and leave the next ones at any byte. */
	size_t room = ROOM_WORDS * sizeof(*words) + (number % 5 ? 0 : (size_t)number % 7);
	size_t size = (room_word() + 2) * sizeof(*words) + room;

	memcpy(words, &(struct perf_event_header){ PERF_RECORD_SAMPLE, 0, (uint16_t)size }, 8);
	words[room_word()] = room;
	for (size_t i = 1; i <= ROOM_WORDS; i++)
		words[room_word() + i] = (uint64_t)number + i;
	memcpy((char *)words + size - 8, &(uint64_t){ used_words(number) * 8 }, 8);
	while (ring->head + size - __atomic_load_n(&ring->control->data_tail, __ATOMIC_ACQUIRE) >
	       ring->size)
		usleep(100);
	for (size_t i = 0; i < size; i++)
		*(char *)perf_ring_at(ring, ring->head++) = ((char *)words)[i];
	__atomic_store_n(&ring->control->data_head, ring->head & head_bits, __ATOMIC_RELEASE);
	if (ring->head % (ring->size / 4) < size)
		eventfd_write(ring->fd, 1);
}

static void *play_kernel(void *unused OP_UNUSED)
{
	unsigned int seed = 3;

	for (int64_t number = 1; number <= SAMPLES; published = number++) {
		write_sample(&kernels[rand_r(&seed) % RINGS], number);
		/* No backlog is to fill up, which would cost copies. */
		while (number - __atomic_load_n(&taken, __ATOMIC_RELAXED) > 1000 ||
		       rand_r(&seed) % 16 == 0)
			usleep(20);
	}
	return NULL;
}

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker's names. */
__typeof__(perf_records_take) __wrap_perf_records_take;

struct op_error *__wrap_perf_records_take(struct perf_records *records OP_UNUSED,
					  const struct perf_queued *queued, const void *record)
{
	static unsigned int seed;
	uint64_t words[ROOM_WORDS + 64] = { 0 };

	if (rand_r(&seed) % 200 == 0)
		usleep(2000);
	memcpy(words, record, OP_MIN(queued->header.size, sizeof(words)));
	if (!perf_ring_consume(queued->ring, queued->header.size)) {
		overtaken++;
		return NULL;
	}

	int64_t number = __atomic_add_fetch(&taken, 1, __ATOMIC_RELAXED);

	from_backlog += !queued->ring->is_shared;
	assert_int_equal(words[TIME_WORD], number);
	assert_memory_equal((char *)words + queued->header.size - 8,
			    &(uint64_t){ used_words(number) * 8 }, 8);
	for (size_t i = 1; i <= used_words(number); i++)
		assert_int_equal(words[room_word() + i], (uint64_t)number + i);
	return NULL;
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

static void make_rings(struct perf_sizes sizes)
{
	size_t page = (size_t)getpagesize();

	counters = (struct perf_counters){ .epoll = epoll_create1(EPOLL_CLOEXEC), .sizes = sizes };
	published = taken = overtaken = from_backlog = 0;
	for (struct perf_ring *ring = kernels; ring < kernels + RINGS; ring++) {
		char *memory = mmap(NULL, page + RING_SIZE, PROT_READ | PROT_WRITE,
				    MAP_SHARED | MAP_ANONYMOUS, -1, 0);

		assert_ptr_not_equal(memory, MAP_FAILED);
		*ring = (struct perf_ring){ eventfd(0, EFD_CLOEXEC), 0, (void *)memory,
					    memory + page, .size = RING_SIZE };
		ring->control->data_head = ring->control->data_tail = FIRST_POSITION;
		ring->head = ring->tail = FIRST_POSITION;
		assert_ok(op_vector_push(&counters.rings, *ring));
	}
}

static void take_all(struct perf_sizes sizes)
{
	static struct perf_records records = { .counters = &counters };
	static struct perf_merge merge;
	struct perf_relay *relay;
	pthread_t kernel;

	make_rings(sizes);
	assert_ok(perf_relay_create(&counters, &relay));
	assert_int_equal(pthread_create(&kernel, NULL, play_kernel, NULL), 0);
	while (taken < SAMPLES) {
		int64_t until = published;

		assert_ok(perf_merge_until(&merge, &records, relay, until));
		assert_int_equal(taken, until);
		perf_relay_finish_pass(relay, op_clock_ns(CLOCK_MONOTONIC));
		usleep(50);
	}
	pthread_join(kernel, NULL);
	assert_false(perf_relay_left_out_copies(relay));
	assert_in_range(overtaken, 1, SAMPLES);
	assert_in_range(from_backlog, 1, SAMPLES - 1);
	perf_relay_destroy(relay);
	perf_merge_deinit(&merge);
	op_vector_for_each(ring, &counters.rings)
		close(ring->fd);
	op_vector_deinit(&counters.rings);
	op_close(&counters.epoll);
}

UNIT_TEST(a_relay_that_always_moves_leaves_each_sample_once_and_in_order)
{
	take_all((struct perf_sizes){ .sample_ring = RING_SIZE });
}

UNIT_TEST(so_does_one_that_waits_for_the_reader)
{
	take_all((struct perf_sizes){ .sample_ring = RING_SIZE, .ring_ns = OP_NS_PER_SECOND });
}

UNIT_TEST(a_32_bit_kernels_head_starts_again_at_4_gb)
{
	head_bits = UINT32_MAX;
	take_all((struct perf_sizes){ .sample_ring = RING_SIZE });
	head_bits = UINT64_MAX;
}

/* The relay is deaf to the rings then, and the kernel waits here where it would lose samples. */
UNIT_TEST(the_alarm_calls_the_relay_when_the_reader_stays_away)
{
	struct perf_relay *relay;

	make_rings((struct perf_sizes){
		.sample_ring = RING_SIZE, .ring_ns = 200 * OP_NS_PER_MS, .is_rate_sure = true });
	assert_ok(perf_relay_create(&counters, &relay));
	perf_relay_finish_pass(relay, op_clock_ns(CLOCK_MONOTONIC));
	for (int64_t number = 1, due_ns = 0; !due_ns; number += 100) {
		int64_t now_ns = op_clock_ns(CLOCK_MONOTONIC);

		for (int i = 0; i < 100; i++)
			write_sample(kernels, number + i);
		due_ns = perf_relay_finish_pass(relay, now_ns);
		assert_in_range(number, 1, 2000);
	}
	alarm(60);
	for (int i = 0; i < 1000; i++)
		write_sample(kernels, i);
	alarm(0);
	assert_in_range(kernels->head - FIRST_POSITION, 10 * RING_SIZE, INT64_MAX);
	perf_relay_destroy(relay);
	op_vector_deinit(&counters.rings);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_relay_that_always_moves_leaves_each_sample_once_and_in_order),
		cmocka_unit_test(so_does_one_that_waits_for_the_reader),
		cmocka_unit_test(a_32_bit_kernels_head_starts_again_at_4_gb),
		cmocka_unit_test(the_alarm_calls_the_relay_when_the_reader_stays_away),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
