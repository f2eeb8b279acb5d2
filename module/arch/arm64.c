// SPDX-License-Identifier: GPL-2.0-or-later
#include <linux/elf-em.h>
#include <linux/sched.h>
#include <linux/smp.h>

#include "arm_pmu.h"

/* The PMUVer field of ID_AA64DFR0_EL1, and its two values that are not PMUv3. */
#define PMU_VERSION(features) ((features) >> 8 & 0xf)
#define PMU_ABSENT 0
#define PMU_VENDORS_OWN 0xf

/* A return address's signature starts where user space's addresses end. */
static u64 signature_bits(void)
{
	return GENMASK_ULL(63, vabits_actual);
}

static bool describe_frame(const struct pt_regs *regs, struct op_frame_walk *walk)
{
	walk->signature_bits = signature_bits();
	if (compat_user_mode(regs)) {
		walk->machine = OP_FRAME_ARM;
		walk->registers = (struct op_frame_registers){
			.pc = regs->pc | (compat_thumb_mode(regs) ? 1 : 0),
			.sp = (u32)regs->compat_sp,
			.fp = (u32)regs->compat_fp,
			.lr = (u32)regs->compat_lr,
		};
	} else {
		walk->machine = OP_FRAME_AARCH64;
		walk->registers = (struct op_frame_registers){
			.pc = regs->pc,
			.sp = regs->sp,
			.fp = regs->regs[29],
			.lr = regs->regs[30],
		};
	}
	return true;
}

static void describe_thread(const struct pt_regs *regs, struct op_user_thread *thread)
{
	unsigned int i;

	thread->head.pc = regs->pc;
	thread->red_zone = 0;
	if (compat_user_mode(regs)) {
		thread->head.address_bits = U32_MAX - 1;
		thread->head.elf_machine = EM_ARM;
		thread->head.count = 16;
		for (i = 0; i < 15; i++)
			thread->values[i] = (u32)regs->regs[i];
		thread->values[15] = regs->pc;
		thread->stack_pointer = (u32)regs->compat_sp;
		thread->thread_pointer = current->thread.uw.tp_value;
		thread->word_size = sizeof(u32);
	} else {
		thread->head.address_bits = ~signature_bits();
		thread->head.elf_machine = EM_AARCH64;
		thread->head.count = 32;
		memcpy(thread->values, regs->regs, sizeof(regs->regs));
		thread->values[31] = regs->sp;
		thread->stack_pointer = regs->sp;
		thread->thread_pointer = read_sysreg(tpidr_el0);
		thread->word_size = sizeof(u64);
	}
}

static void check_pmu_here(void *lacks_pmuv3)
{
	unsigned int version = PMU_VERSION(read_sysreg(id_aa64dfr0_el1));

	if (version == PMU_ABSENT || version == PMU_VENDORS_OWN)
		WRITE_ONCE(*(bool *)lacks_pmuv3, true);
}

/* Apple's cores have a PMU of their own design, with other events and without PMUv3's registers. */
static int check_pmu(void)
{
	bool lacks_pmuv3 = false;

	on_each_cpu(check_pmu_here, &lacks_pmuv3, true);
	if (!lacks_pmuv3)
		return 0;
	pr_info("perf: this CPU has no PMUv3; for another kind of PMU, use opcontrol --source=perf\n");
	return -ENODEV;
}

const struct op_arch op_arch = {
	.describe_frame = describe_frame,
	.describe_thread = describe_thread,
	.check_pmu = check_pmu,
	.describe_pmu = op_arm_describe_pmu,
	.encode_event = op_arm_encode_event,
};
