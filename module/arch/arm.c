// SPDX-License-Identifier: GPL-2.0-or-later
#include <linux/elf-em.h>
#include <linux/sched.h>

#include "arm_pmu.h"

static bool describe_frame(const struct pt_regs *regs, struct op_frame_walk *walk)
{
	walk->machine = OP_FRAME_ARM;
	walk->registers = (struct op_frame_registers){
		.pc = regs->ARM_pc | (thumb_mode(regs) ? 1 : 0),
		.sp = regs->ARM_sp,
		.fp = regs->ARM_fp,
		.lr = regs->ARM_lr,
	};
	return true;
}

static void describe_thread(const struct pt_regs *regs, struct op_user_thread *thread)
{
	unsigned int i;

	thread->head = (struct oprofile_user_registers){
		.pc = regs->ARM_pc,
		.address_bits = U32_MAX - 1,
		.elf_machine = EM_ARM,
		.count = 16,
	};
	for (i = 0; i < thread->head.count; i++)
		thread->values[i] = regs->uregs[i];
	thread->stack_pointer = regs->ARM_sp;
	thread->thread_pointer = current_thread_info()->tp_value[0];
	thread->red_zone = 0;
	thread->word_size = sizeof(u32);
}

const struct op_arch op_arch = {
	.describe_frame = describe_frame,
	.describe_thread = describe_thread,
#ifdef CONFIG_CPU_V7
	.describe_pmu = op_arm_describe_pmu,
	.encode_event = op_arm_encode_event,
#endif
};
