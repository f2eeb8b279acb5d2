/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * All that the module must know of an architecture. Each has a file in arch/ that defines op_arch,
 * and a line in Kbuild. Any member may be NULL.
 */
#ifndef OP_ARCH_H
#define OP_ARCH_H

#include <linux/ptrace.h>

#include "backend.h"
#include "frame_walk.h"
#include "oprofile_abi.h"

struct perf_event_attr;

/* The user side of the current task. */
struct op_user_thread {
	struct oprofile_user_registers head;
	/* By DWARF number. `head.count` of them are set. */
	u64 values[OPROFILE_MAX_REGISTERS];
	unsigned long stack_pointer;
	/* C libraries put what this points to just above a thread's stack. */
	unsigned long thread_pointer;
	/* The bytes below the stack pointer that a function may use. */
	unsigned int red_zone;
	unsigned int word_size;
};

struct op_arch {
	/* The next three are NMI-safe. */

	/* Sets the machine, registers and signature bits. False for code that cannot be walked. */
	bool (*describe_frame)(const struct pt_regs *regs, struct op_frame_walk *walk);
	/* Without this, stacks are not copied. */
	void (*describe_thread)(const struct pt_regs *regs, struct op_user_thread *thread);
	/* For an interrupt of the kernel. False if it came before task_pt_regs() were all saved. */
	bool (*has_saved_user_registers)(const struct pt_regs *regs, unsigned int callers);
	/* The kernel's own stack is walked like user space's, and not by the kernel's unwinder. */
	bool kernel_has_back_chain;
	/*
	 * Takes the place of op_frame_walk_next() on the kernel's own stack, and of the kernel's
	 * unwinder. The root is where the task entered the kernel. NMI-safe.
	 */
	enum op_frame_step (*next_kernel_frame)(struct op_frame_walk *walk);

	/* Declines a PMU that cannot be served, and logs why. It touches none of its registers. */
	int (*check_pmu)(void);
	/* Only once a driver has shown that there is a PMU. Without this, only the timer works. */
	int (*describe_pmu)(struct op_pmu *pmu);
	/* Sets the type and the config for a counter's event, unit mask and extra bits. */
	int (*encode_event)(const struct op_counter *counter, struct perf_event_attr *attr);
};

extern const struct op_arch op_arch;

#endif
