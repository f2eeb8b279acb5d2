// SPDX-License-Identifier: GPL-2.0-or-later
/* Backtraces from an interrupt or an NMI. This file has all that they need of an architecture. */
#include <linux/ptrace.h>
#include <linux/sched/task_stack.h>
#include <linux/stacktrace.h>
#include <linux/uaccess.h>

#include "backend.h"
#include "frame_walk.h"

/* Fills in the registers, and returns false for code whose frames the walker does not know. */
static bool describe(struct pt_regs *regs, enum op_frame_machine *machine,
		     struct op_frame_registers *frame)
{
	*frame = (struct op_frame_registers){ .pc = instruction_pointer(regs) };
#if defined(CONFIG_X86)
	*machine = user_64bit_mode(regs) ? OP_FRAME_X86_64 : OP_FRAME_I386;
	frame->sp = user_64bit_mode(regs) ? regs->sp : (u32)regs->sp;
	frame->fp = user_64bit_mode(regs) ? regs->bp : (u32)regs->bp;
	return true;
#elif defined(CONFIG_ARM)
	*machine = OP_FRAME_ARM;
	frame->pc |= !!thumb_mode(regs);
	frame->sp = regs->ARM_sp;
	frame->fp = regs->ARM_fp;
	frame->lr = regs->ARM_lr;
	return true;
#elif defined(CONFIG_ARM64)
	if (compat_user_mode(regs)) {
		*machine = OP_FRAME_ARM;
		frame->pc |= !!compat_thumb_mode(regs);
		frame->sp = (u32)regs->compat_sp;
		frame->fp = (u32)regs->compat_fp;
		frame->lr = (u32)regs->compat_lr;
	} else {
		*machine = OP_FRAME_AARCH64;
		frame->sp = regs->sp;
		frame->fp = regs->regs[29];
		frame->lr = regs->regs[30];
	}
	return true;
#elif defined(CONFIG_PPC64)
	*machine = OP_FRAME_PPC64;
	frame->sp = regs->gpr[1];
	frame->fp = regs->gpr[1];
	frame->lr = regs->link;
	return regs->msr & MSR_64BIT;
#else
	return false;
#endif
}

/* Only user space is walked on arm64. Its signatures start where its addresses end. */
static u64 signature_bits(void)
{
#ifdef CONFIG_ARM64
	return GENMASK_ULL(63, vabits_actual);
#else
	return 0;
#endif
}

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
	enum op_frame_step step;

	*walk = (struct op_frame_walk){
		.interrupted = true,
		.frames_left = trace->limit - trace->length,
		.signature_bits = signature_bits(),
		.read = read_memory,
		.context = user_mode(regs) ? NULL : regs,
	};
	if (!describe(regs, &walk->machine, &walk->registers))
		return false;
	while ((step = op_frame_walk_next(walk)) == OP_FRAME_CALLER)
		if (!append(trace, op_frame_walk_address(walk)))
			return false;
	return step == OP_FRAME_ROOT;
}

#if defined(CONFIG_PPC64)
/*
 * Here the kernel's unwinder does not report the interrupted PC, so its frames cannot be told from
 * the handler's. The back chain is always there, and its last link leads to the user's stack.
 */
static bool trace_kernel(struct pt_regs *regs, struct op_trace *trace)
{
	struct op_frame_walk walk;
	u64 link;

	if (walk_frames(regs, trace, &walk))
		return true;
	return read_memory(regs, walk.registers.fp, sizeof(link), &link) && !is_kernel_addr(link);
}
#elif defined(CONFIG_STACKTRACE)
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
		bool whole = trace_kernel(regs, trace);

		trace->kernel_length = trace->length;
		/* User frames on top of a cut stack would show a call that was never made. */
		if (!whole)
			return;
		if (!came_from_user_space()) {
			trace->complete = !(current->flags & PF_EXITING);
			return;
		}
		regs = task_pt_regs(current);
		/* During exec, the registers may be the old program's and the memory the new one's.
		 */
		if (current->in_execve || !user_mode(regs) ||
		    !append(trace, instruction_pointer(regs)))
			return;
	}
	trace->complete = walk_frames(regs, trace, &walk);
}
