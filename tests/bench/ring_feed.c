// SPDX-License-Identifier: GPL-2.0-or-later
/*
 * Plays the kernel of a large machine to the recorder.
 *
 *	ring_feed flat|stacks CPUS PASSES CAPTURE SESSION_DIR
 *
 * The records of ring_capture.c are dealt in order to the rings of CPUS CPUs, at up to 997 Hz each,
 * with the kernel's sizes and wake-ups. All that follows is the real thing. A ring that is full is
 * waited for, so a busy host makes the run longer and costs no sample.
 *
 * Prints for each pass the samples counted, and the nanoseconds of CPU that went into feeding, into
 * the rest of the sampling thread, and into the other threads. The first pass meets every address
 * for the first time, and later ones none.
 */
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/mman.h>

#include "cli/message.h"
#include "cli/options.h"
#include "daemon/recorder/recorder.h"
#include "daemon/source/perf/perf.h"
#include "daemon/source/perf/records.h"
#include "libop/base/clock.h"
#include "libop/base/file.h"

#define WORD sizeof(uint64_t)
#define COUNTER_ID 1
#define SAMPLE_TIME_WORD 4
#define CHAIN_WORD 6
/* The recorder is given a turn after this many samples a CPU, if it has been woken by then. */
#define ROUNDS_PER_LOOK 4
#define TICK_ROUNDS 100

struct fed_ring {
	struct perf_event_mmap_page *control;
	char *data;
	size_t size;
	int wake;
	uint64_t head;
	uint64_t woken_at;
	uint64_t watermark;
};

static size_t cpus;
static uint32_t copy_size;
/* Each CPU's account, and then each CPU's samples. */
static struct fed_ring *rings;
static uint32_t own_pid;

static struct op_error *add_ring(struct perf_counters *counters, size_t index)
{
	bool is_account = index < cpus;
	size_t size = is_account ? counters->sizes.account_ring : counters->sizes.sample_ring;
	size_t page = (size_t)getpagesize();
	char *memory = mmap(NULL, page + size, PROT_READ | PROT_WRITE,
			    MAP_SHARED | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
	int wake = eventfd(0, EFD_CLOEXEC);

	if (memory == MAP_FAILED || wake < 0 ||
	    epoll_ctl(counters->epoll, EPOLL_CTL_ADD, wake,
		      &(struct epoll_event){ .events = EPOLLIN | EPOLLET }) < 0)
		return op_error_from_errno(errno, "cannot make a ring");
	rings[index] = (struct fed_ring){ (void *)memory, memory + page, size, wake,
					  .watermark = is_account ? 1 : size / 4 };
	return op_vector_push(
		&counters->rings,
		(struct perf_ring){ .fd = wake,
				    .cpu = (uint32_t)(is_account ? index : index - cpus),
				    .control = (void *)memory,
				    .data = memory + page,
				    .size = size });
}

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker's names. */
__typeof__(perf_counters_open) __real_perf_counters_open, __wrap_perf_counters_open;

/* The real ones are opened to learn their sizes and fields. */
struct op_error *__wrap_perf_counters_open(struct perf_counters *counters, struct source *source,
					   const struct perf_target *target)
{
	OP_TRY(__real_perf_counters_open(counters, source, target));

	struct perf_counters fed = { .by_id = OP_TABLE_INIT_KEYED(struct perf_counter, id),
				     .account_rings = cpus,
				     .epoll = epoll_create1(EPOLL_CLOEXEC),
				     .has_cgroups = counters->has_cgroups,
				     .stack_limit = counters->stack_limit,
				     .sizes = perf_sizes_choose(source, false, cpus,
								counters->stack_limit, 0) };
	struct perf_counter *counter = op_table_insert(&fed.by_id, &(uint64_t){ COUNTER_ID }, NULL);

	perf_counters_close(counters);
	*counters = fed;
	copy_size = fed.sizes.copy;
	rings = calloc(2 * cpus, sizeof(*rings));
	if (!counter || !rings)
		return op_error_no_memory();
	*counter =
		(struct perf_counter){ COUNTER_ID, .fd = -1, .cpu = OP_NONE, .gives_period = true };
	for (size_t i = 0; i < 2 * cpus; i++)
		OP_TRY(add_ring(counters, i));
	return NULL;
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

static void put(struct fed_ring *ring, size_t offset, const void *bytes, size_t size)
{
	size_t start = (size_t)(ring->head + offset) & (ring->size - 1);
	size_t before_wrap = OP_MIN(size, ring->size - start);

	memcpy(ring->data + start, bytes, before_wrap);
	memcpy(ring->data, (const char *)bytes + before_wrap, size - before_wrap);
}

static void put_word(struct fed_ring *ring, size_t index, uint64_t word)
{
	put(ring, index * WORD, &word, WORD);
}

/* A capture has only the used part of a stack's copy. Returns the size that the kernel gave it. */
static size_t put_sample(struct fed_ring *ring, const uint64_t *words, size_t size)
{
	size_t at = copy_size ? CHAIN_WORD + 1 + (size_t)words[CHAIN_WORD] : 0;

	if (at && words[at] != PERF_SAMPLE_REGS_ABI_NONE)
		at += 1 + (size_t)__builtin_popcountll(perf_stacks_register_mask());
	if (!at || !words[at]) {
		put(ring, 0, words, size);
		return size;
	}

	size_t used = (size_t)words[at], end = (at + 1) * WORD + used;
	size_t room = OP_MIN(copy_size, (UINT16_MAX - (size - used)) / WORD * WORD);

	put(ring, 0, words, end);
	put_word(ring, at, room);
	put(ring, end + room - used, (const char *)words + end, size - end);
	return size + room - used;
}

/* False if the ring has no room. */
static bool feed(const uint64_t *words, size_t cpu)
{
	struct perf_event_header header = *(const struct perf_event_header *)words;
	bool is_sample = header.type == PERF_RECORD_SAMPLE;
	struct fed_ring *ring = &rings[cpu + (is_sample ? cpus : 0)];

	if (ring->head - __atomic_load_n(&ring->control->data_tail, __ATOMIC_ACQUIRE) >
	    ring->size - LARGEST_PERF_RECORD)
		return false;
	if (is_sample) {
		header.size = (uint16_t)put_sample(ring, words, header.size);
		put(ring, 0, &header, sizeof(header));
		put_word(ring, 1, COUNTER_ID);
	} else {
		put(ring, 0, words, header.size);
	}
	put_word(ring, is_sample ? SAMPLE_TIME_WORD : header.size / WORD - 2,
		 (uint64_t)op_clock_ns(CLOCK_MONOTONIC));
	ring->head += header.size;
	__atomic_store_n(&ring->control->data_head, ring->head, __ATOMIC_RELEASE);
	if (ring->head - ring->woken_at >= ring->watermark) {
		ring->woken_at += (ring->head - ring->woken_at) / ring->watermark * ring->watermark;
		eventfd_write(ring->wake, 1);
	}
	return true;
}

struct pass {
	const char *next, *end;
	uint64_t fed;
	int64_t feeding_ns;
};

static bool feed_rounds(struct pass *pass)
{
	int64_t before_ns = op_clock_ns(CLOCK_THREAD_CPUTIME_ID);
	uint64_t goal = pass->fed + ROUNDS_PER_LOOK * cpus;

	while (pass->next < pass->end && pass->fed < goal &&
	       feed((const void *)pass->next, pass->fed % cpus)) {
		const struct perf_event_header *header = (const void *)pass->next;

		pass->fed += header->type == PERF_RECORD_SAMPLE;
		pass->next += header->size;
	}
	pass->feeding_ns += op_clock_ns(CLOCK_THREAD_CPUTIME_ID) - before_ns;
	return pass->fed == goal;
}

static struct op_error *play(struct recorder *recorder, struct pass pass)
{
	struct source *source = recorder->source;
	int64_t process_ns = op_clock_ns(CLOCK_PROCESS_CPUTIME_ID);
	int64_t thread_ns = op_clock_ns(CLOCK_THREAD_CPUTIME_ID);
	int64_t start_ns = op_clock_ns(CLOCK_MONOTONIC);
	uint64_t counted = recorder->tally.counted;

	for (uint64_t read_at = 0, rounds = TICK_ROUNDS; pass.next < pass.end;) {
		if (feed_rounds(&pass) && pass.fed - read_at < rounds * cpus &&
		    poll(&(struct pollfd){ source->poll_fd, POLLIN, 0 }, 1, 0) == 0)
			continue;

		int64_t due_ns =
			(int64_t)(pass.fed * OP_NS_PER_SECOND / (cpus * DEFAULT_FREQUENCY));
		int64_t early_ns = start_ns + due_ns - op_clock_ns(CLOCK_MONOTONIC);

		if (early_ns > 0)
			usleep((useconds_t)(early_ns / 1000));

		int64_t read_ns = op_clock_ns(CLOCK_MONOTONIC);

		OP_TRY(source->ops->read(source, READ_AT_HAND));
		read_at = pass.fed;
		rounds = TICK_ROUNDS;
		if (source->due_ns)
			rounds = (uint64_t)((source->due_ns - read_ns) * DEFAULT_FREQUENCY /
					    OP_NS_PER_SECOND);
	}
	OP_TRY(recorder_dump(recorder));
	process_ns = op_clock_ns(CLOCK_PROCESS_CPUTIME_ID) - process_ns;
	thread_ns = op_clock_ns(CLOCK_THREAD_CPUTIME_ID) - thread_ns;
	printf("%" PRIu64 " %" PRId64 " %" PRId64 " %" PRId64 "\n",
	       recorder->tally.counted - counted, pass.feeding_ns, thread_ns - pass.feeding_ns,
	       process_ns - thread_ns);
	return NULL;
}

static struct op_error *load(const char *path, struct pass *pass)
{
	OP_AUTO_CLOSE int fd = -1;
	struct stat status = { 0 };

	OP_TRY(op_file_open_regular(AT_FDCWD, path, &fd));
	fstat(fd, &status);
	pass->next =
		mmap(NULL, (size_t)status.st_size, PROT_READ, MAP_SHARED | MAP_POPULATE, fd, 0);
	if (pass->next == MAP_FAILED)
		return op_error_from_errno(errno, "cannot map %s", path);
	pass->end = pass->next + status.st_size;
	return NULL;
}

static struct op_error *run(char **words)
{
	OP_SCOPED(settings_deinit)
	struct settings settings = { .callgraph = strcmp(words[0], "flat") ? DEEPEST_CALL_GRAPH : 0,
				     .separation = OP_SEPARATE_LIB | OP_SEPARATE_KERNEL };
	OP_AUTO(recorder_destroy) struct recorder *recorder = NULL;
	struct pass pass = { 0 };
	uint64_t number, passes;

	OP_TRY(cli_parse_number("CPUS", words[1], 1, 4096, &number));
	cpus = (size_t)number;
	OP_TRY(cli_parse_number("PASSES", words[2], 1, 1000, &passes));
	OP_TRY(load(words[3], &pass));
	OP_TRY(settings_apply(&settings, SET_SESSION_DIR, words[4]));
	OP_TRY(settings_apply(&settings, SET_EVENT, "CPU_CLOCK"));
	own_pid = (uint32_t)getpid();
	OP_TRY(recorder_create(&settings, "operf.log", false, &recorder));
	OP_TRY(perf_source_open(
		&recorder->tally,
		&(struct perf_target){ PERF_TARGET_COMMAND, &own_pid, .pid_count = 1 },
		&recorder->source));
	OP_TRY(recorder_confine(recorder));
	OP_TRY(recorder_start(recorder));
	/* Up to here, the time is neither the samples' nor the feeding's. */
	printf("0 %" PRId64 " 0 0\n", op_clock_ns(CLOCK_PROCESS_CPUTIME_ID));
	while (passes--)
		OP_TRY(play(recorder, pass));
	OP_TRY(recorder_finish(recorder));

	int64_t before_ns = op_clock_ns(CLOCK_PROCESS_CPUTIME_ID);

	munmap((void *)pass.next, (size_t)(pass.end - pass.next));
	printf("0 %" PRId64 " 0 0\n", op_clock_ns(CLOCK_PROCESS_CPUTIME_ID) - before_ns);
	return NULL;
}

int main(int argc, char **argv)
{
	return cli_finish(
		argc == 6 ? run(argv + 1) :
			    op_error_create(
				    OP_ERROR_INVALID,
				    "usage: ring_feed flat|stacks CPUS PASSES CAPTURE SESSION_DIR"),
		1);
}
