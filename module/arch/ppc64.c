// SPDX-License-Identifier: GPL-2.0-or-later
/* POWER's ABI keeps a back chain in every frame, so a backtrace needs no copy of the stack. */
#include <linux/perf_event.h>

#include "arch.h"

#define POWER_CYCLES 0x100f0

static bool describe_frame(const struct pt_regs *regs, struct op_frame_walk *walk)
{
	walk->machine = OP_FRAME_PPC64;
	walk->registers = (struct op_frame_registers){
		.pc = regs->nip,
		.sp = regs->gpr[1],
		.fp = regs->gpr[1],
		.lr = regs->link,
	};
	return regs->msr & MSR_64BIT;
}

static int describe_pmu(struct op_pmu *pmu)
{
	pmu->counters = min_t(unsigned int, cur_cpu_spec->num_pmcs ?: 6, OP_MAX_COUNTERS);
	pmu->cpu_type = "ppc64/architected_events_v1";
	pmu->cycles_event = POWER_CYCLES;
	return 0;
}

static int encode_event(const struct op_counter *counter, struct perf_event_attr *attr)
{
	bool cycles = counter->event == POWER_CYCLES;

	attr->type = cycles ? PERF_TYPE_HARDWARE : PERF_TYPE_RAW;
	attr->config = cycles ? PERF_COUNT_HW_CPU_CYCLES : counter->event;
	return 0;
}

const struct op_arch op_arch = {
	.describe_frame = describe_frame,
	/* The kernel's unwinder leaves out the interrupted PC, and so where the handler ends. */
	.kernel_has_back_chain = true,
	.describe_pmu = describe_pmu,
	.encode_event = encode_event,
};
