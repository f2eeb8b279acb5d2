// SPDX-License-Identifier: GPL-2.0-or-later
/* Backtraces from an interrupt or an NMI. */
#include <linux/ptrace.h>
#include <linux/sched/task_stack.h>
#include <linux/stacktrace.h>
#include <linux/uaccess.h>

#include "arch.h"

static bool append(struct op_trace *trace, unsigned long address)
{
	if (trace->length == trace->limit || address == ULONG_MAX)
		return false;
	trace->callers[trace->length++] = address;
	return true;
}

/* The context is non-NULL for the kernel's own memory. */
static bool read_memory(void *in_kernel, __u64 address, unsigned int size, __u64 *value)
{
	unsigned long pointer = address;
	union {
		u16 half;
		u32 word;
		u64 giant;
	} data;

	if (pointer != address)
		return false;
	if (in_kernel ? copy_from_kernel_nofault(&data, (const void *)pointer, size) :
			copy_from_user_nofault(&data, (const void __user *)pointer, size))
		return false;
	*value = size == sizeof(u64) ? data.giant : size == sizeof(u32) ? data.word : data.half;
	return true;
}

/* Returns whether the walk reached the root. */
static bool walk_frames(struct pt_regs *regs, struct op_trace *trace, struct op_frame_walk *walk)
{
	enum op_frame_step (*next)(struct op_frame_walk * walk) = op_frame_walk_next;
	enum op_frame_step step;

	if (!user_mode(regs) && op_arch.next_kernel_frame)
		next = op_arch.next_kernel_frame;
	*walk = (struct op_frame_walk){
		.interrupted = true,
		.frames_left = trace->limit - trace->length,
		.read = read_memory,
		.context = user_mode(regs) ? NULL : regs,
	};
	if (!op_arch.describe_frame || !op_arch.describe_frame(regs, walk))
		return false;
	while ((step = next(walk)) == OP_FRAME_CALLER)
		if (!append(trace, op_frame_walk_address(walk)))
			return false;
	return step == OP_FRAME_ROOT;
}

/* The chain's last link leads to the user's stack. */
static bool follow_back_chain(struct pt_regs *regs, struct op_trace *trace)
{
	struct op_frame_walk walk;
	u64 link;

	if (walk_frames(regs, trace, &walk))
		return true;
	return read_memory(regs, walk.registers.fp, sizeof(link), &link) && link < PAGE_OFFSET;
}

#ifdef CONFIG_STACKTRACE
/* The kernel's unwinder starts here in the handler, and goes on into the interrupted code. */
static bool trace_kernel(struct pt_regs *regs, struct op_trace *trace)
{
	unsigned int capacity = trace->limit + OP_TRACE_SLACK;
	unsigned int saved = stack_trace_save(trace->callers, capacity, 0);
	unsigned int i = 0;

	while (i < saved && trace->callers[i] != instruction_pointer(regs))
		i++;
	if (i == saved)
		return false;
	/* ARM's unwinder ends with the user's PC. */
	for (i++; i < saved && trace->callers[i] >= TASK_SIZE; i++)
		if (!append(trace, trace->callers[i]))
			return false;
	return saved < capacity;
}
#else
static bool trace_kernel(struct pt_regs *regs, struct op_trace *trace)
{
	return false;
}
#endif

static bool came_from_user_space(void)
{
	return current->mm && !(current->flags & (PF_KTHREAD | PF_IO_WORKER));
}

void op_backtrace(struct pt_regs *regs, struct op_trace *trace)
{
	struct op_frame_walk walk;

	if (!user_mode(regs)) {
		bool whole = op_arch.next_kernel_frame	   ? walk_frames(regs, trace, &walk) :
			     op_arch.kernel_has_back_chain ? follow_back_chain(regs, trace) :
							     trace_kernel(regs, trace);

		trace->kernel_length = trace->length;
		/* User frames on top of a cut stack would show a call that was never made. */
		if (!whole)
			return;
		if (!came_from_user_space()) {
			trace->complete = !(current->flags & PF_EXITING);
			return;
		}
		if (op_arch.has_saved_user_registers &&
		    !op_arch.has_saved_user_registers(regs, trace->length))
			return;
		/* A parent after vfork(), or a thread that has joined, may be reusing the stack. */
		if ((current->flags & PF_EXITING) && atomic_read(&current->mm->mm_users) > 1)
			return;
		regs = task_pt_regs(current);
		/* In an exec, the registers may be the old program's, and the memory the new's. */
		if (current->in_execve || !user_mode(regs) ||
		    !append(trace, instruction_pointer(regs)))
			return;
	}
	if (trace->leaves_user_frames)
		trace->user_registers = regs;
	else
		trace->complete = walk_frames(regs, trace, &walk);
}
