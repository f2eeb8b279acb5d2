/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Each CPU has a ring of entries. That CPU's interrupt handler alone adds to it, and the sync step
 * alone takes from it, so neither needs a lock.
 *
 * A sample is one entry, followed by one for each caller. The time and the task get an entry only
 * when they change. Entries hold references to what they name; whoever takes them lets go.
 */
#ifndef OP_CPU_BUFFER_H
#define OP_CPU_BUFFER_H

#include <linux/sched.h>

#include "backend.h"
#include "location.h"
#include "stats.h"
#include "user_stack.h"

struct op_task {
	pid_t tid;
	pid_t tgid;
	char name[sizeof(struct oprofile_thread_name)];
	struct cgroup *cgroup;
};

enum op_entry_kind {
	OP_ENTRY_TIME,
	OP_ENTRY_TASK,
	OP_ENTRY_SAMPLE,
	OP_ENTRY_CALLER,
};

struct op_entry {
	/* See mapping.c. Outside the union, since it is read without knowing the kind. */
	struct mm_struct *pending;
	u8 kind;
	/* These six are a sample's. */
	u8 counter;
	bool traced : 1;
	/* OPROFILE_TRACE_ flags. */
	u8 trace_flags : 2;
	bool has_stack : 1;
	u16 callers;
	union {
		u64 time;
		struct {
			struct op_task task;
			struct op_file_version application;
		};
		struct {
			struct op_location location;
			u32 period;
			/* In the CPU's ring of stacks. */
			u32 stack_offset;
			struct mm_struct *held_mm;
		};
	};
};

/* What the handler last put into the ring. It is only compared, so it holds no references. */
struct op_last_logged {
	unsigned long jiffies;
	/* The low word of each is enough to notice a change. */
	unsigned long task_start_time;
	unsigned long task_exec_id;
	struct op_task task;
};

struct op_cpu_buffer {
	struct op_entry *entries;
	unsigned long mask;
	unsigned long capacity;
	unsigned int cpu;

	/* The handler's. Positions only ever rise. */
	unsigned long head;
	bool in_handler;
	struct op_last_logged last;
	unsigned long *trace;
	struct op_stack_ring stacks;

	/* The sync step's, with the time and the task as of `tail`. */
	unsigned long tail ____cacheline_aligned;
	u64 time;
	struct op_task task;
	struct op_cookie *application;

	/* Both sides'. */
	atomic_t held_mms;
	atomic_long_t unreported[OP_LOSS_CAUSE_LIMIT][OP_STREAM_COUNTERS];
};

/* NULL until the CPU has been online during the run. */
DECLARE_PER_CPU(struct op_cpu_buffer *, op_cpu_buffers);

/* Until this is called, op_cpu_buffer_allocate() does nothing. */
void op_cpu_buffers_init(unsigned long capacity);
/* The buffers must be empty, and nothing may use them any more. */
void op_cpu_buffers_deinit(void);
/* Adds what the CPU lacks for the run. Its handler must not be running. */
int op_cpu_buffer_allocate(unsigned int cpu);

/* The CPU's buffer, for use on any CPU. Pairs with op_cpu_buffer_allocate(). */
static inline struct op_cpu_buffer *op_cpu_buffer_of(unsigned int cpu)
{
	return smp_load_acquire(per_cpu_ptr(&op_cpu_buffers, cpu));
}

static inline struct op_entry *op_cpu_buffer_at(const struct op_cpu_buffer *buffer,
						unsigned long position)
{
	return &buffer->entries[position & buffer->mask];
}

/* Or NULL. */
static inline struct op_user_stack *op_cpu_buffer_stack(const struct op_cpu_buffer *buffer,
							const struct op_entry *sample)
{
	return sample->has_stack ? (void *)(buffer->stacks.bytes + sample->stack_offset) : NULL;
}

/* Makes the next sample log its task. The handler must not be running. */
static inline void op_cpu_buffer_forget_task(struct op_cpu_buffer *buffer)
{
	buffer->last.task.tid = -1;
}

/* Entries before this position are whole. Pairs with the release in op_log_sample(). */
static inline unsigned long op_cpu_buffer_head(const struct op_cpu_buffer *buffer)
{
	return smp_load_acquire(&buffer->head);
}

/* Counts a lost sample, for the statistics and for the next LOSS record. Any context. */
void op_cpu_buffer_count_loss(struct op_cpu_buffer *buffer, enum oprofile_loss_cause cause,
			      unsigned int counter);

#endif
