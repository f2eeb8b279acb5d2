// SPDX-License-Identifier: GPL-2.0-or-later
#include <linux/elf-em.h>
#include <linux/sched.h>

#include "arch.h"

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
	thread->word_size = sizeof(long);
}

const struct op_arch op_arch = {
	.describe_thread = describe_thread,
};
