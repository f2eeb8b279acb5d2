/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * A back end is a way to get interrupts. Its handler calls op_log_sample(), and the core does the
 * rest. The core calls the operations in this order, and never two at once:
 *
 *	load		probe
 *	mount		  create_files
 *	open buffer	    sync_start, setup, cpu_setup on each CPU
 *	enable = 1	      start, cpu_start on each CPU
 *	enable = 0	      cpu_stop on each CPU, stop
 *	close buffer	    cpu_shutdown on each CPU, shutdown, sync_stop
 *	unload		remove
 *
 * The cpu_ operations also follow CPUs that come and go. They may sleep, and may run on another
 * CPU. To act on theirs they must use an IPI, since a real-time task can keep threads off it for
 * good. A step that fails returns an errno and leaves nothing behind, and the core undoes the steps
 * before it. Every operation but probe is optional.
 */
#ifndef OP_BACKEND_H
#define OP_BACKEND_H

#include "oprofile_coprocessor.h"

struct dentry;
struct pt_regs;

#define OP_MAX_COUNTERS 16
/* Those, and OPROFILE_BOOT_COUNTER. */
#define OP_STREAM_COUNTERS (OP_MAX_COUNTERS + 1)

/* The event files' number for cycles on ARM. */
#define OP_ARM_CYCLES 0xff
#define OP_ARM_SOFTWARE_INCREMENT 0x00

struct op_pmu {
	const char *cpu_type;
	/* None for a timer, whose samples are all counter 0's. */
	unsigned int counters;
	unsigned long cycles_event;
};

/* The files of one counter directory. */
struct op_counter {
	unsigned long enabled;
	unsigned long event;
	unsigned long count;
	unsigned long unit_mask;
	unsigned long kernel;
	unsigned long user;
	unsigned long extra;
};

/* Room in op_trace.callers, beyond its limit, for the frames of the interrupt itself. */
#define OP_TRACE_SLACK 32

struct op_trace {
	/* Innermost first: the kernel's frames, then user space's. */
	unsigned long *callers;
	unsigned int limit;
	unsigned int length;
	unsigned int kernel_length;
	bool complete;
	/* The user's stack will be copied, so its frames are not walked. */
	bool leaves_user_frames;
	/* Set in that case, if the task has a user side that belongs below these frames. */
	const struct pt_regs *user_registers;
};

struct op_backend {
	const char *name;
	/* Its samples of user space are all NMIs. */
	bool raises_nmis;
	int (*probe)(struct op_pmu *pmu);
	void (*remove)(void);
	int (*create_files)(struct dentry *root);
	/* Answers like a co-processor's. If it is handled, the CPU buffers are not drained. */
	int (*sync_start)(void);
	void (*sync_stop)(void);
	/* The counters stay as they are until shutdown. */
	int (*setup)(const struct op_counter *counters);
	void (*shutdown)(void);
	int (*cpu_setup)(unsigned int cpu);
	void (*cpu_shutdown)(unsigned int cpu);
	int (*start)(void);
	void (*stop)(void);
	int (*cpu_start)(unsigned int cpu);
	void (*cpu_stop)(unsigned int cpu);
	/* Called from op_log_sample(). */
	void (*backtrace)(struct pt_regs *regs, struct op_trace *trace);
};

extern const struct op_backend op_armv7_backend;
extern const struct op_backend op_perf_backend;
extern const struct op_backend op_timer_backend;

/*
 * Records a sample of the interrupted code. For interrupt handlers, NMIs included. `period` is the
 * number of events that the sample stands for: see period.h.
 */
void op_log_sample(struct pt_regs *regs, unsigned int counter, unsigned long period);

/* Walks the kernel's stack, and then user space's frame pointers. NMI-safe. */
void op_backtrace(struct pt_regs *regs, struct op_trace *trace);

#endif
