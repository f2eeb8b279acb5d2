// SPDX-License-Identifier: GPL-2.0-or-later
#include <linux/log2.h>
#include <linux/slab.h>

#include "cpu_buffer.h"
#include "run.h"

DEFINE_PER_CPU(struct op_cpu_buffer *, op_cpu_buffers);

static unsigned long entries_per_cpu;

static void destroy(struct op_cpu_buffer *buffer)
{
	if (!buffer)
		return;
	kvfree(buffer->entries);
	kvfree(buffer->trace);
	kfree(buffer);
}

void op_cpu_buffers_init(unsigned long capacity)
{
	entries_per_cpu = capacity;
}

void op_cpu_buffers_deinit(void)
{
	unsigned int cpu;

	for_each_possible_cpu(cpu) {
		destroy(per_cpu(op_cpu_buffers, cpu));
		per_cpu(op_cpu_buffers, cpu) = NULL;
	}
	entries_per_cpu = 0;
}

int op_cpu_buffer_allocate(unsigned int cpu)
{
	const size_t trace_size = (OP_MAX_BACKTRACE_DEPTH + OP_TRACE_SLACK) * sizeof(long);
	const gfp_t flags = GFP_KERNEL | __GFP_RETRY_MAYFAIL | __GFP_NOWARN;
	int node = cpu_to_node(cpu);
	struct op_cpu_buffer *buffer;
	unsigned long slots;

	if (!entries_per_cpu || per_cpu(op_cpu_buffers, cpu))
		return 0;
	buffer = kzalloc_node(sizeof(*buffer), flags, node);
	if (!buffer)
		return -ENOMEM;
	slots = roundup_pow_of_two(entries_per_cpu);
	buffer->entries = kvzalloc_node(slots * sizeof(struct op_entry), flags, node);
	buffer->trace = kvmalloc_node(trace_size, flags, node);
	if (!buffer->entries || !buffer->trace) {
		destroy(buffer);
		return -ENOMEM;
	}
	buffer->mask = slots - 1;
	buffer->capacity = entries_per_cpu;
	buffer->cpu = cpu;
	/* No sample can match these, so the first one logs its time and its task. */
	buffer->last.jiffies = jiffies - 1;
	buffer->last.task.tid = -1;
	/* Pairs with op_cpu_buffer_of(). */
	smp_store_release(per_cpu_ptr(&op_cpu_buffers, cpu), buffer);
	return 0;
}

void op_cpu_buffer_count_loss(struct op_cpu_buffer *buffer, enum oprofile_loss_cause cause,
			      unsigned int counter)
{
	op_stats_count_loss(buffer->cpu, cause);
	atomic_long_inc(&buffer->unreported[cause][counter]);
}
