// SPDX-License-Identifier: GPL-2.0-or-later
/* What happens at each interrupt. All of it may run in an NMI: it never waits and never frees. */
#include <linux/cgroup.h>
#include <linux/ptrace.h>
#include <linux/timekeeping.h>

#include "cpu_buffer.h"
#include "mapping.h"
#include "run.h"
#include "sync.h"

/* The time, the task and the sample itself. */
#define MAX_ENTRIES_BEFORE_CALLERS 3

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

/*
 * Fills the entries from `head` on, and returns whether any caller is in user space. Not inlined,
 * so that a flat sample does not pay for its stack frame.
 */
static noinline bool log_callers(struct op_cpu_buffer *buffer, unsigned long head,
				 unsigned long room, struct op_entry *sample, struct pt_regs *regs)
{
	struct op_trace trace = {
		.callers = buffer->trace,
		.limit = min_t(unsigned long, op_run.backtrace_depth, room),
	};
	unsigned int i;

	op_run.backend->backtrace(regs, &trace);
	if (!trace.complete && trace.length == room && room < op_run.backtrace_depth)
		atomic_long_inc(&this_cpu_ptr(&op_cpu_stats)->backtrace_aborted);
	for (i = 0; i < trace.length; i++)
		set_address(append(buffer, &head, OP_ENTRY_CALLER), trace.callers[i],
			    i < trace.kernel_length);
	sample->callers = trace.length;
	sample->trace_complete = trace.complete;
	return trace.length > trace.kernel_length;
}

/* Returns why the sample was lost, or 0. */
static int log_entries(struct op_cpu_buffer *buffer, struct pt_regs *regs, unsigned int counter,
		       u32 period)
{
	/* Pairs with the release in the sync step, which is then done with those entries. */
	unsigned long tail = smp_load_acquire(&buffer->tail);
	unsigned long head = buffer->head;
	unsigned long half = buffer->capacity / 2;
	unsigned long used = head - tail;
	bool has_user_address = user_mode(regs);
	struct op_entry *sample;

	if (buffer->capacity - used < MAX_ENTRIES_BEFORE_CALLERS)
		return OPROFILE_LOST_CPU_BUFFER_FULL;
	if (instruction_pointer(regs) == OPROFILE_ESCAPE)
		return OPROFILE_LOST_INVALID_ADDRESS;
	if (has_user_address && !current->mm)
		return OPROFILE_LOST_NO_ADDRESS_SPACE;

	log_time(buffer, &head, !used);
	rcu_read_lock();
	log_task(buffer, &head);
	rcu_read_unlock();

	sample = append(buffer, &head, OP_ENTRY_SAMPLE);
	sample->counter = counter;
	sample->period = period;
	sample->callers = 0;
	sample->held_mm = NULL;
	sample->traced = op_run.backtrace_depth && op_run.backend->backtrace;
	set_address(sample, instruction_pointer(regs), !has_user_address);
	if (sample->traced) {
		has_user_address |=
			log_callers(buffer, head, buffer->capacity - (head - tail), sample, regs);
		head += sample->callers;
	}
	if (has_user_address)
		op_mapping_look_up(buffer, sample);

	/* Pairs with op_cpu_buffer_head(). */
	smp_store_release(&buffer->head, head);
	if (used < half && head - tail >= half)
		op_sync_hurry();
	return 0;
}

void op_log_sample(struct pt_regs *regs, unsigned int counter, u32 period)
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
		op_cpu_buffer_count_loss(buffer, cause, counter);
}
