// SPDX-License-Identifier: GPL-2.0-or-later
/* Events have the indexes of the SBI specification's PMU extension, as in events/riscv/sbi. */
#include <linux/compat.h>
#include <linux/elf-em.h>
#include <linux/perf/riscv_pmu.h>
#include <linux/perf_event.h>
#include <linux/sched/task_stack.h>

#include "arch.h"

#define SBI_CYCLES 1
#define SBI_LAST_GENERAL 10
#define SBI_FIRST_CACHE 0x10000
#define SBI_LAST_CACHE 0x10035
/* The unit mask is the core's own event selector. */
#define SBI_RAW 0x20000

/* The counters of cycles and of instructions, which raise no interrupt. */
#define FIXED_COUNTERS 2
/* The entry code makes its calls within this distance of its start. */
#define TRAP_ENTRY_BYTES 1024

static bool describe_frame(const struct pt_regs *regs, struct op_frame_walk *walk)
{
	walk->machine = OP_FRAME_RISCV64;
	walk->registers = (struct op_frame_registers){
		.pc = regs->epc,
		.sp = regs->sp,
		.fp = regs->s0,
		.lr = regs->ra,
	};
	return IS_ENABLED(CONFIG_64BIT) &&
	       (user_mode(regs) ? !is_compat_task() : IS_ENABLED(CONFIG_FRAME_POINTER));
}

/* The entry code calls a handler with the saved registers at sp, and the trapped code's sp in s0.
 */
static bool is_in_trap_entry(const struct op_frame_registers *frame)
{
	return frame->pc - csr_read(CSR_TVEC) < TRAP_ENTRY_BYTES &&
	       frame->fp - frame->sp == ALIGN(sizeof(struct pt_regs), STACK_ALIGN);
}

static bool is_on_task_stack(u64 address)
{
	return address - (unsigned long)task_stack_page(current) < THREAD_SIZE;
}

static enum op_frame_step enter_trapped_code(struct op_frame_walk *walk)
{
	struct pt_regs trapped;

	if (!walk->frames_left ||
	    copy_from_kernel_nofault(&trapped, (void *)(unsigned long)walk->registers.sp,
				     sizeof(trapped)) ||
	    trapped.sp != walk->registers.fp)
		return OP_FRAME_CUT;
	describe_frame(&trapped, walk);
	walk->frames_left--;
	walk->interrupted = true;
	return OP_FRAME_CALLER;
}

/* The kernel's unwinder stops at the top of the interrupt stack, before the sampled code. */
static enum op_frame_step next_kernel_frame(struct op_frame_walk *walk)
{
	struct op_frame_registers *frame = &walk->registers;

	if (frame->sp == (unsigned long)task_pt_regs(current))
		return OP_FRAME_ROOT;
	if (!walk->interrupted && is_in_trap_entry(frame))
		return enter_trapped_code(walk);
	/* The task's stack may lie anywhere, seen from the interrupt stack. */
	if (!walk->interrupted && !is_on_task_stack(frame->sp) && is_on_task_stack(frame->fp))
		frame->sp = (unsigned long)task_stack_page(current);
	return op_frame_walk_next(walk) == OP_FRAME_CALLER ? OP_FRAME_CALLER : OP_FRAME_CUT;
}

/* struct pt_regs starts with the PC, and then has x1 to x31 in order. */
static void describe_thread(const struct pt_regs *regs, struct op_user_thread *thread)
{
	const unsigned long *saved = (const void *)regs;
	unsigned int i;

	BUILD_BUG_ON(offsetof(struct pt_regs, t6) != 31 * sizeof(long));
	thread->head = (struct oprofile_user_registers){
		.pc = regs->epc,
		.address_bits = ULONG_MAX,
		.elf_machine = EM_RISCV,
		.count = 32,
	};
	thread->values[0] = 0;
	for (i = 1; i < thread->head.count; i++)
		thread->values[i] = saved[i];
	thread->stack_pointer = regs->sp;
	thread->thread_pointer = regs->tp;
	thread->red_zone = 0;
	thread->word_size = is_compat_task() ? sizeof(u32) : sizeof(long);
}

static int describe_pmu(struct op_pmu *pmu)
{
	u32 counters = OP_MAX_COUNTERS + FIXED_COUNTERS;
#if defined(OP_HAVE_RISCV_HPM_INFO) && defined(CONFIG_RISCV_PMU_SBI)
	u32 width;

	if (riscv_pmu_get_hpm_info(&width, &counters) || counters <= FIXED_COUNTERS)
		return -ENODEV;
#endif
	pmu->counters = min_t(u32, counters - FIXED_COUNTERS, OP_MAX_COUNTERS);
	pmu->cpu_type = "riscv/sbi";
	pmu->cycles_event = SBI_CYCLES;
	return 0;
}

/* The SBI numbers its events, caches, operations and results in perf's order. */
static int encode_event(const struct op_counter *counter, struct perf_event_attr *attr)
{
	unsigned long event = counter->event;

	if (event >= SBI_CYCLES && event <= SBI_LAST_GENERAL) {
		attr->type = PERF_TYPE_HARDWARE;
		attr->config = event - SBI_CYCLES;
	} else if (event >= SBI_FIRST_CACHE && event <= SBI_LAST_CACHE) {
		attr->type = PERF_TYPE_HW_CACHE;
		attr->config = (event >> 3 & 7) | (event >> 1 & 3) << 8 | (event & 1) << 16;
	} else if (event == SBI_RAW && !((u64)counter->unit_mask >> 56)) {
		attr->type = PERF_TYPE_RAW;
		attr->config = counter->unit_mask;
	} else {
		return -EINVAL;
	}
	return 0;
}

const struct op_arch op_arch = {
	.describe_frame = describe_frame,
	.describe_thread = describe_thread,
	.next_kernel_frame = next_kernel_frame,
	.describe_pmu = describe_pmu,
	.encode_event = encode_event,
};
