// SPDX-License-Identifier: GPL-2.0-or-later
#include <asm/desc.h>
#include <linux/elf-em.h>
#include <linux/perf_event.h>
#include <linux/sched/task_stack.h>

#include "arch.h"

#define RED_ZONE_BYTES 128
#define MOST_CALLERS_IN_ENTRY_CODE 2
#define INTEL_CYCLES 0x3c
#define AMD_CYCLES 0x76
#define INTEL_PMU_LEAF 0xa

/* user_64bit_mode() takes no const. */
static bool is_64_bit(const struct pt_regs *regs)
{
	return user_64bit_mode((struct pt_regs *)regs);
}

static bool describe_frame(const struct pt_regs *regs, struct op_frame_walk *walk)
{
	walk->machine = is_64_bit(regs) ? OP_FRAME_X86_64 : OP_FRAME_I386;
	walk->registers = (struct op_frame_registers){
		.pc = regs->ip,
		.sp = is_64_bit(regs) ? regs->sp : (u32)regs->sp,
		.fp = is_64_bit(regs) ? regs->bp : (u32)regs->bp,
	};
	return true;
}

static void describe_32_bit_thread(const struct pt_regs *regs, struct op_user_thread *thread)
{
	const u64 values[] = { (u32)regs->ax, (u32)regs->cx, (u32)regs->dx, (u32)regs->bx,
			       (u32)regs->sp, (u32)regs->bp, (u32)regs->si, (u32)regs->di };

	thread->head = (struct oprofile_user_registers){
		.pc = regs->ip,
		.address_bits = U32_MAX,
		.elf_machine = EM_386,
		.count = ARRAY_SIZE(values),
	};
	memcpy(thread->values, values, sizeof(values));
	thread->stack_pointer = (u32)regs->sp;
	thread->thread_pointer = get_desc_base(&current->thread.tls_array[0]);
	thread->red_zone = 0;
	thread->word_size = sizeof(u32);
}

static void describe_thread(const struct pt_regs *regs, struct op_user_thread *thread)
{
#ifdef CONFIG_X86_64
	if (is_64_bit(regs)) {
		const u64 values[] = { regs->ax,  regs->dx,  regs->cx,	regs->bx,
				       regs->si,  regs->di,  regs->bp,	regs->sp,
				       regs->r8,  regs->r9,  regs->r10, regs->r11,
				       regs->r12, regs->r13, regs->r14, regs->r15 };

		thread->head = (struct oprofile_user_registers){
			.pc = regs->ip,
			.address_bits = U64_MAX,
			.elf_machine = EM_X86_64,
			.count = ARRAY_SIZE(values),
		};
		memcpy(thread->values, values, sizeof(values));
		thread->stack_pointer = regs->sp;
		thread->thread_pointer = current->thread.fsbase;
		thread->red_zone = RED_ZONE_BYTES;
		thread->word_size = sizeof(u64);
		return;
	}
#endif
	describe_32_bit_thread(regs, thread);
}

/*
 * An NMI can come in the entry code, which starts on another stack and then pushes the user's
 * registers. They are whole once the task's stack has grown past them. Code on an interrupt's stack
 * shows by its depth that it is past the entry code.
 */
static bool has_saved_user_registers(const struct pt_regs *regs, unsigned int callers)
{
	if (!in_nmi() || callers > MOST_CALLERS_IN_ENTRY_CODE)
		return true;
	return regs->sp >= (unsigned long)task_stack_page(current) &&
	       regs->sp <= (unsigned long)task_pt_regs(current);
}

static bool is_intel(void)
{
	return boot_cpu_data.x86_vendor == X86_VENDOR_INTEL;
}

/* Each kind of core has a PMU of its own, with its own events and number of counters. */
static int check_pmu(void)
{
	if (!boot_cpu_has(X86_FEATURE_HYBRID_CPU))
		return 0;
	pr_info("perf: this CPU has two kinds of core; for their PMUs, use opcontrol --source=perf\n");
	return -ENODEV;
}

/* From CPUID, since the kernel tells only KVM what its driver has found. */
static unsigned int count_counters(void)
{
	if (!is_intel())
		return boot_cpu_has(X86_FEATURE_PERFCTR_CORE) ? AMD64_NUM_COUNTERS_CORE :
								AMD64_NUM_COUNTERS;
	return boot_cpu_data.cpuid_level >= INTEL_PMU_LEAF ? cpuid_eax(INTEL_PMU_LEAF) >> 8 & 0xff :
							     0;
}

static int describe_pmu(struct op_pmu *pmu)
{
	u8 vendor = boot_cpu_data.x86_vendor;

	if (is_intel() || vendor == X86_VENDOR_AMD || vendor == X86_VENDOR_HYGON)
		pmu->counters = min_t(unsigned int, count_counters(), OP_MAX_COUNTERS);
	if (!pmu->counters) {
		pr_info("perf: this PMU is neither AMD's nor Intel's architectural one; use opcontrol --source=perf\n");
		return -ENODEV;
	}
	pmu->cpu_type = is_intel() ? "i386/arch_perfmon" : "x86-64/generic";
	pmu->cycles_event = is_intel() ? INTEL_CYCLES : AMD_CYCLES;
	return 0;
}

/* AMD has four more bits of event number, above the low word of the event select register. */
static int encode_event(const struct op_counter *counter, struct perf_event_attr *attr)
{
	const u64 extra_bits = ARCH_PERFMON_EVENTSEL_EDGE | ARCH_PERFMON_EVENTSEL_ANY |
			       ARCH_PERFMON_EVENTSEL_INV | ARCH_PERFMON_EVENTSEL_CMASK;

	attr->type = PERF_TYPE_RAW;
	attr->config = (counter->event & U8_MAX) | (u64)(counter->event >> 8) << 32 |
		       counter->unit_mask << 8 | (counter->extra & extra_bits);
	if (counter->event > (is_intel() ? U8_MAX : 0xfff) || counter->unit_mask > U8_MAX)
		return -EINVAL;
	return 0;
}

const struct op_arch op_arch = {
	.describe_frame = describe_frame,
	.describe_thread = describe_thread,
	.has_saved_user_registers = has_saved_user_registers,
	.check_pmu = check_pmu,
	.describe_pmu = describe_pmu,
	.encode_event = encode_event,
};
