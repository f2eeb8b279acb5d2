// SPDX-License-Identifier: GPL-2.0-or-later
/* What happens at each interrupt. All of it may run in an NMI: it never waits and never allocates.
 */
#include <linux/cgroup.h>
#include <linux/ptrace.h>
#include <linux/timekeeping.h>

#include "cpu_buffer.h"
#include "mapping.h"
#include "period.h"
#include "run.h"
#include "sync.h"

/* The time, the task and the sample itself. */
#define MAX_ENTRIES_BEFORE_CALLERS 3
/* What the later steps spend on a byte of a copied stack. */
#define NS_FOR_STACK_BYTE 1

static struct op_entry *append(struct op_cpu_buffer *buffer, unsigned long *head,
			       enum op_entry_kind kind)
{
	struct op_entry *entry = op_cpu_buffer_at(buffer, (*head)++);

	entry->kind = kind;
	return entry;
}

/*
 * Reading the clock costs more than the rest of a sample, so it is done once a tick. It is also
 * done after a drain, since the reader may have closed the second that the last time belongs to.
 */
static void log_time(struct op_cpu_buffer *buffer, unsigned long *head, bool was_drained)
{
	unsigned long now = jiffies;

	if (buffer->last.jiffies == now && !was_drained)
		return;
	buffer->last.jiffies = now;
	append(buffer, head, OP_ENTRY_TIME)->time = ktime_get_mono_fast_ns();
}

static struct cgroup *current_cgroup(void)
{
#ifdef CONFIG_CGROUPS
	return task_dfl_cgroup(current);
#else
	return NULL;
#endif
}

static struct cgroup *try_to_hold(struct cgroup *cgroup)
{
#ifdef CONFIG_CGROUPS
	if (cgroup_tryget(cgroup))
		return cgroup;
#endif
	return NULL;
}

/* Word by word: several architectures have only a bytewise memcmp(). */
static bool has_name(const struct op_task *task)
{
	const unsigned long *ours = (const void *)task->name;
	const unsigned long *theirs = (const void *)current->comm;

	BUILD_BUG_ON(offsetof(struct op_task, name) % sizeof(long) ||
		     offsetof(struct task_struct, comm) % sizeof(long));
	if (ours[0] != theirs[0] || ours[1] != theirs[1])
		return false;
	return sizeof(task->name) == 2 * sizeof(long) ||
	       (ours[2] == theirs[2] && ours[3] == theirs[3]);
}

static bool is_current(const struct op_last_logged *last)
{
	return last->task.tid == current->pid &&
	       last->task_start_time == (unsigned long)current->start_time &&
	       last->task_exec_id == (unsigned long)current->self_exec_id &&
	       last->task.cgroup == current_cgroup() && has_name(&last->task);
}

/* A kernel thread may have borrowed an address space, but does not run its program. */
static struct mm_struct *own_address_space(void)
{
	return current->flags & PF_KTHREAD ? NULL : current->mm;
}

static void log_task(struct op_cpu_buffer *buffer, unsigned long *head)
{
	struct op_last_logged *last = &buffer->last;
	struct op_entry *entry;
	struct mm_struct *mm;

	if (is_current(last))
		return;
	mm = own_address_space();
	last->task_start_time = current->start_time;
	last->task_exec_id = current->self_exec_id;
	last->task.tid = current->pid;
	last->task.tgid = current->tgid;
	last->task.cgroup = try_to_hold(current_cgroup());
	memcpy(last->task.name, current->comm, sizeof(last->task.name));

	entry = append(buffer, head, OP_ENTRY_TASK);
	entry->task = last->task;
	entry->application = op_file_version_of(mm ? get_file_rcu(&mm->exe_file) : NULL);
}

static void set_address(struct op_entry *entry, unsigned long address, bool in_kernel)
{
	entry->location.address = address;
	entry->location.place = in_kernel ? OP_PLACE_KERNEL : OP_PLACE_USER;
}

/* Returns the copy's size. */
static unsigned long log_stack(struct op_cpu_buffer *buffer, struct op_entry *sample,
			       const struct pt_regs *regs, bool is_locked)
{
	struct op_user_stack *stack = op_user_stack_copy(&buffer->stacks, regs, is_locked);

	if (!stack) {
		sample->trace_flags = OPROFILE_TRACE_STACK_LOST;
		return 0;
	}
	sample->has_stack = true;
	sample->stack_offset = (u8 *)stack - buffer->stacks.bytes;
	return stack->size;
}

/*
 * Fills the entries from `head` on, and looks the sample up. Not inlined, so that a flat sample
 * does not pay for its stack frame.
 */
static noinline void log_callers(struct op_cpu_buffer *buffer, unsigned long head,
				 unsigned long room, struct op_entry *sample, struct pt_regs *regs)
{
	u64 start_ns = ktime_get_mono_fast_ns();
	struct op_trace trace = {
		.callers = buffer->trace,
		.limit = min_t(unsigned long, op_run.backtrace_depth, room),
		.leaves_user_frames = op_run.stack_size,
	};
	unsigned long copied = 0;
	unsigned int i;

	op_run.backend->backtrace(regs, &trace);
	if (!trace.complete && trace.length == room && room < op_run.backtrace_depth)
		atomic_long_inc(&this_cpu_ptr(&op_cpu_stats)->backtrace_aborted);
	for (i = 0; i < trace.length; i++)
		set_address(append(buffer, &head, OP_ENTRY_CALLER), trace.callers[i],
			    i < trace.kernel_length);
	sample->traced = true;
	sample->callers = trace.length;
	sample->trace_flags = trace.complete ? OPROFILE_TRACE_COMPLETE : 0;
	if (user_mode(regs) || trace.length > trace.kernel_length) {
		bool is_locked = op_mapping_try_lock();

		if (trace.user_registers)
			copied = log_stack(buffer, sample, trace.user_registers, is_locked);
		op_mapping_look_up(buffer, sample, is_locked);
	}
	op_period_charge(sample->counter,
			 ktime_get_mono_fast_ns() - start_ns + copied * NS_FOR_STACK_BYTE);
}

/* Returns why the sample was lost, or 0. */
static int log_entries(struct op_cpu_buffer *buffer, struct pt_regs *regs, unsigned int counter,
		       unsigned long period)
{
	/* Pairs with the release in the sync step, which is then done with those entries. */
	unsigned long tail = smp_load_acquire(&buffer->tail);
	unsigned long head = buffer->head;
	unsigned long half = buffer->capacity / 2;
	unsigned long used = head - tail;
	bool is_user = user_mode(regs);
	struct op_entry *sample;

	if (buffer->capacity - used < MAX_ENTRIES_BEFORE_CALLERS)
		return OPROFILE_LOST_CPU_BUFFER_FULL;
	if (instruction_pointer(regs) == OPROFILE_ESCAPE)
		return OPROFILE_LOST_INVALID_ADDRESS;
	if (is_user && !current->mm)
		return OPROFILE_LOST_NO_ADDRESS_SPACE;

	log_time(buffer, &head, !used);
	rcu_read_lock();
	log_task(buffer, &head);
	rcu_read_unlock();

	sample = append(buffer, &head, OP_ENTRY_SAMPLE);
	sample->counter = op_run.is_boot ? OPROFILE_BOOT_COUNTER : counter;
	sample->period = period == op_run.counters[counter].count ? 0 : period;
	sample->traced = false;
	sample->trace_flags = 0;
	sample->has_stack = false;
	sample->callers = 0;
	sample->held_mm = NULL;
	set_address(sample, instruction_pointer(regs), !is_user);
	if (op_run.backtrace_depth) {
		log_callers(buffer, head, buffer->capacity - (head - tail), sample, regs);
		head += sample->callers;
	} else if (is_user) {
		op_mapping_look_up(buffer, sample, op_mapping_try_lock());
	}

	/* Pairs with op_cpu_buffer_head(). */
	smp_store_release(&buffer->head, head);
	if (used < half && head - tail >= half)
		op_sync_hurry();
	return 0;
}

void op_log_sample(struct pt_regs *regs, unsigned int counter, unsigned long period)
{
	const struct op_counter *settings = &op_run.counters[counter];
	struct op_cpu_buffer *buffer = __this_cpu_read(op_cpu_buffers);
	struct op_cpu_stats *stats = this_cpu_ptr(&op_cpu_stats);
	int cause = OPROFILE_LOST_CPU_BUFFER_FULL;

	/* Some PMUs cannot tell the modes apart, and on the others an interrupt can come late. */
	if (!(user_mode(regs) ? settings->user : settings->kernel)) {
		atomic_long_inc(&stats->filtered);
		return;
	}
	atomic_long_inc(&stats->received);
	if (!buffer)
		return;

	/* An NMI that interrupts the handler finds the ring taken. */
	if (!READ_ONCE(buffer->in_handler)) {
		WRITE_ONCE(buffer->in_handler, true);
		barrier();
		cause = log_entries(buffer, regs, counter, period);
		barrier();
		WRITE_ONCE(buffer->in_handler, false);
	}
	if (cause)
		op_cpu_buffer_count_loss(buffer, cause,
					 op_run.is_boot ? OPROFILE_BOOT_COUNTER : counter);
}
