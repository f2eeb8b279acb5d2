// SPDX-License-Identifier: GPL-2.0-or-later
/* How large the rings and the copies of stacks are. */
#include "daemon/source/perf/counters.h"

#include "libop/base/clock.h"
#include "libop/base/memory.h"

#define KB ((uint64_t)1 << 10)
/* A sample's size has 16 bits, and the kernel takes its other fields out of this. */
#define LARGEST_STACK_COPY 65528
#define LARGEST_RING (256 * KB * KB)
#define FLAT_SAMPLE_SIZE 56
#define USUAL_CHAIN_SIZE 320
/* Of a sample: its fields, the marks in its chain, and the registers. */
#define MOST_OTHER_WORDS 56
/* Enough for the frames that have not set their frame pointer yet, or never do: the leaves. */
#define LEAF_COPY 512
/* Of an event whose rate cannot be known beforehand. */
#define ASSUMED_HZ 2000
/* A tracepoint can be hit a million times a second, and this holds 75 ms of that. */
#define EACH_HIT_RING (4 * KB * KB)
/* How many copies, and how many milliseconds of them, a ring should hold. */
#define COPIES_WANTED 32
#define COPIES_WANTED_MS 15
/* A machine with few CPUs can afford rings that hold out this long, within this memory. */
#define COPIES_AMPLE_MS 60
#define AMPLE_MEMORY (32 * KB * KB)
#define AMPLE_PART_OF_MEMORY 128
/* Where locked memory is short, the copies shrink so that a ring still holds this much. */
#define COPIES_LEAST 8
#define COPIES_LEAST_MS 7

static uint64_t samples_a_second(const struct source *source)
{
	uint64_t rate = 0;

	op_vector_for_each(event, &source->requested)
		rate += !event->count	   ? source->frequency :
			event->nanoseconds ? OP_NS_PER_SECOND / event->count + 1 :
					     ASSUMED_HZ;
	return rate;
}

static void time_ring(const struct source *source, uint64_t rate, uint32_t stack_limit,
		      struct perf_sizes *sizes)
{
	uint64_t record = OP_MIN(sizes->copy + sizeof(uint64_t) * (stack_limit + MOST_OTHER_WORDS),
				 OP_PERF_LARGEST_RECORD);
	bool is_rate_known = true;

	op_vector_for_each(event, &source->requested)
		is_rate_known &= event->nanoseconds || !event->count;
	if (is_rate_known && rate)
		sizes->ring_ns =
			(int64_t)(sizes->rings[PERF_SAMPLES] / record * OP_NS_PER_SECOND / rate);
}

static uint64_t ample_ring(size_t cpus)
{
	uint64_t all = OP_MIN(AMPLE_MEMORY, op_memory_installed() / AMPLE_PART_OF_MEMORY);

	return UINT64_C(1) << (63 - __builtin_clzll(all / OP_MAX(cpus, 1) | 1));
}

static size_t ring_of(uint64_t wanted, unsigned int halvings)
{
	size_t size = (size_t)getpagesize();

	while (size < OP_MIN(wanted, LARGEST_RING) >> halvings)
		size *= 2;
	return size;
}

uint32_t perf_sizes_wanted_copy(const struct source_options *options)
{
	const struct op_arch *arch = op_arch_of_program();
	uint32_t size = options->trusts_frame_pointers ? LEAF_COPY : LARGEST_STACK_COPY;

	if (!source_callgraph(options) || !arch || !arch->perf_register_mask ||
	    (options->trusts_frame_pointers && !arch->chain_continues_copy))
		return 0;
	if (options->stack_size)
		size = OP_MIN(options->stack_size, LARGEST_STACK_COPY);
	return OP_MAX(size / 8, 1) * 8;
}

struct perf_sizes perf_sizes_choose(const struct source *source, bool is_cpu_wide, size_t cpus,
				    uint32_t stack_limit, unsigned int halvings)
{
	const struct source_options *options = source->options;
	struct perf_sizes sizes = { .copy = perf_sizes_wanted_copy(options) };
	uint64_t rate = samples_a_second(source);
	uint64_t sample = source_callgraph(options) ? USUAL_CHAIN_SIZE : FLAT_SAMPLE_SIZE;
	uint64_t least = OP_MAX(COPIES_LEAST, rate * COPIES_LEAST_MS / 1000);
	/* A ring holds a second of plain samples. With copies, that would take too much memory. */
	uint64_t wanted = OP_MAX(256 * KB, rate * sample);

	wanted = OP_MAX(wanted, OP_MAX(COPIES_WANTED, rate * COPIES_WANTED_MS / 1000) * sizes.copy);
	wanted = OP_MAX(wanted,
			OP_MIN(rate * COPIES_AMPLE_MS / 1000 * sizes.copy, ample_ring(cpus)));
	op_vector_for_each(event, &source->requested)
		if (event->uprobe)
			wanted = OP_MAX(wanted, ample_ring(cpus));
		else if (event->kind == OP_EVENT_TRACEPOINT && perf_period_is_each_hit(event))
			wanted = OP_MAX(wanted, OP_MIN(EACH_HIT_RING, ample_ring(cpus)));
	if (options->cpu_buffer_size)
		wanted = (uint64_t)OP_MAX(options->cpu_buffer_size, sizes.copy ? COPIES_LEAST : 1) *
			 OP_MAX(sample, sizes.copy);
	sizes.rings[PERF_SAMPLES] = ring_of(wanted, halvings);
	if (halvings)
		sizes.copy = (uint32_t)OP_MIN(sizes.copy,
					      OP_MAX(sizes.rings[PERF_SAMPLES] / least / 8, 1) * 8);
	time_ring(source, rate, stack_limit, &sizes);
	/* With the privilege for whole CPUs, we can lock enough for a storm of forks. */
	wanted = is_cpu_wide ? 512 * KB : 128 * KB;
	sizes.rings[PERF_SIDEBAND] =
		ring_of(OP_MIN(wanted, sizes.rings[PERF_SAMPLES] << !halvings), 0);
	sizes.rings[PERF_SWITCHES] = ring_of(sizes.rings[PERF_SIDEBAND] / 2, 0);
	return sizes;
}
