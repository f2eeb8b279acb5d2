// SPDX-License-Identifier: GPL-2.0-or-later
#include <linux/log2.h>
#include <linux/slab.h>

#include "cpu_buffer.h"
#include "run.h"

#define MAY_FAIL (GFP_KERNEL | __GFP_RETRY_MAYFAIL | __GFP_NOWARN)

DEFINE_PER_CPU(struct op_cpu_buffer *, op_cpu_buffers);

static unsigned long entries_per_cpu;

static void destroy(struct op_cpu_buffer *buffer)
{
	if (!buffer)
		return;
	kvfree(buffer->entries);
	kvfree(buffer->trace);
	kvfree(buffer->stacks.bytes);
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

static int create(unsigned int cpu)
{
	const size_t trace_size = (OP_MAX_BACKTRACE_DEPTH + OP_TRACE_SLACK) * sizeof(long);
	int node = cpu_to_node(cpu);
	struct op_cpu_buffer *buffer;
	unsigned long slots;

	buffer = kzalloc_node(sizeof(*buffer), MAY_FAIL, node);
	if (!buffer)
		return -ENOMEM;
	slots = roundup_pow_of_two(entries_per_cpu);
	buffer->entries = kvzalloc_node(slots * sizeof(struct op_entry), MAY_FAIL, node);
	buffer->trace = kvmalloc_node(trace_size, MAY_FAIL, node);
	if (!buffer->entries || !buffer->trace) {
		destroy(buffer);
		return -ENOMEM;
	}
	buffer->mask = slots - 1;
	buffer->capacity = entries_per_cpu;
	buffer->cpu = cpu;
	/* The first sample is to log its time and its task. */
	buffer->last.jiffies = jiffies - 1;
	op_cpu_buffer_forget_task(buffer);
	/* Pairs with op_cpu_buffer_of(). */
	smp_store_release(per_cpu_ptr(&op_cpu_buffers, cpu), buffer);
	return 0;
}

int op_cpu_buffer_allocate(unsigned int cpu)
{
	unsigned long capacity = op_stack_ring_capacity(entries_per_cpu, op_run.stack_size);
	struct op_stack_ring *stacks;

	if (!entries_per_cpu)
		return 0;
	if (!per_cpu(op_cpu_buffers, cpu) && create(cpu))
		return -ENOMEM;
	/* Only a boot's buffer can be too small, and no sample in it refers to a stack. */
	stacks = &per_cpu(op_cpu_buffers, cpu)->stacks;
	if (stacks->capacity >= capacity)
		return 0;
	kvfree(stacks->bytes);
	stacks->bytes = kvmalloc_node(capacity, MAY_FAIL, cpu_to_node(cpu));
	stacks->capacity = stacks->bytes ? capacity : 0;
	return stacks->bytes ? 0 : -ENOMEM;
}

void op_cpu_buffer_count_loss(struct op_cpu_buffer *buffer, enum oprofile_loss_cause cause,
			      unsigned int counter)
{
	op_stats_count_loss(buffer->cpu, cause);
	atomic_long_inc(&buffer->unreported[cause][counter]);
}
