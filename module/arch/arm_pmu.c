// SPDX-License-Identifier: GPL-2.0-or-later
#include <linux/perf_event.h>

#include "cpu_model.h"

#if defined(CONFIG_ARM64) || defined(CONFIG_CPU_V7)
#include <asm/cputype.h>

#ifdef CONFIG_ARM64
#define GENERIC_CPU_TYPE "arm/armv8-pmuv3-common"
#define read_pmu_control() read_sysreg(pmcr_el0)
#else
#include "armv7.h"
#define GENERIC_CPU_TYPE "arm/armv7-common"
#define read_pmu_control() pmu_read(PMCR)
#endif

/* The implementer and the part number, in the main ID register. */
#define MODEL_MASK 0xff00fff0
#define FAMILY_MASK 0xff00f000
#define MODEL(implementer, part) ((implementer) << 24 | (part) << 4)

static const struct {
	u32 model;
	const char *cpu_type;
} models[] = {
	{ MODEL(0x41, 0xc05), "arm/armv7-ca5" },   { MODEL(0x41, 0xc07), "arm/armv7-ca7" },
	{ MODEL(0x41, 0xc08), "arm/armv7" },	   { MODEL(0x41, 0xc09), "arm/armv7-ca9" },
	{ MODEL(0x41, 0xc0e), "arm/armv7-ca17" },  { MODEL(0x41, 0xc0f), "arm/armv7-ca15" },
	{ MODEL(0x41, 0xd03), "arm/armv8-ca53" },  { MODEL(0x41, 0xd07), "arm/armv8-ca57" },
	{ MODEL(0x42, 0x00f), "arm/armv7-ca15" },  { MODEL(0x42, 0x100), "arm/armv8-ca53" },
	{ MODEL(0x50, 0x000), "arm/armv8-xgene" },
};

static const char *cpu_type_here(void)
{
	unsigned int i;

	for (i = 0; i < ARRAY_SIZE(models); i++)
		if ((read_cpuid_id() & MODEL_MASK) == models[i].model)
			return models[i].cpu_type;
	return GENERIC_CPU_TYPE;
}

/* Where the cores differ, only what they have in common is offered. */
static void describe_here(void *argument)
{
	unsigned int counters = 1 + (read_pmu_control() >> 11 & 0x1f);
	const char *cpu_type = cpu_type_here();
	struct op_pmu *pmu = argument;

	pmu->counters = min(pmu->counters, counters);
	pmu->cpu_type =
		pmu->cpu_type && strcmp(pmu->cpu_type, cpu_type) ? GENERIC_CPU_TYPE : cpu_type;
}

int op_cpu_model_describe(struct op_pmu *pmu)
{
	unsigned int cpu;

	/* A kernel may be built for ARM11 too, whose PMU has other registers. */
	if ((read_cpuid_id() & FAMILY_MASK) == MODEL(0x41, 0xb00))
		return -ENODEV;
	*pmu = (struct op_pmu){ .counters = OP_MAX_COUNTERS, .cycles_event = OP_ARM_CYCLES };
	cpus_read_lock();
	for_each_online_cpu(cpu)
		smp_call_function_single(cpu, describe_here, pmu, true);
	cpus_read_unlock();
	return 0;
}

int op_cpu_model_encode(const struct op_counter *counter, struct perf_event_attr *attr)
{
	bool cycles = counter->event == OP_ARM_CYCLES;

	attr->type = cycles ? PERF_TYPE_HARDWARE : PERF_TYPE_RAW;
	attr->config = cycles ? PERF_COUNT_HW_CPU_CYCLES : counter->event;
	return counter->event > (IS_ENABLED(CONFIG_ARM64) ? U16_MAX : U8_MAX) ? -EINVAL : 0;
}

#elif defined(CONFIG_X86)

#define INTEL_CYCLES 0x3c
#define AMD_CYCLES 0x76

static bool is_intel(void)
{
	return boot_cpu_data.x86_vendor == X86_VENDOR_INTEL;
}

int op_cpu_model_describe(struct op_pmu *pmu)
{
	struct x86_pmu_capability capability;

	perf_get_x86_pmu_capability(&capability);
	pmu->counters = min(capability.num_counters_gp, OP_MAX_COUNTERS);
	pmu->cpu_type = is_intel() ? "i386/arch_perfmon" : "x86-64/generic";
	pmu->cycles_event = is_intel() ? INTEL_CYCLES : AMD_CYCLES;
	return pmu->counters ? 0 : -ENODEV;
}

/* AMD has four more bits of event number, above the low word of the event select register. */
int op_cpu_model_encode(const struct op_counter *counter, struct perf_event_attr *attr)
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

#elif defined(CONFIG_PPC64)

#define POWER_CYCLES 0x100f0

int op_cpu_model_describe(struct op_pmu *pmu)
{
	pmu->counters = min_t(unsigned int, cur_cpu_spec->num_pmcs ?: 6, OP_MAX_COUNTERS);
	pmu->cpu_type = "ppc64/architected_events_v1";
	pmu->cycles_event = POWER_CYCLES;
	return 0;
}

int op_cpu_model_encode(const struct op_counter *counter, struct perf_event_attr *attr)
{
	bool cycles = counter->event == POWER_CYCLES;

	attr->type = cycles ? PERF_TYPE_HARDWARE : PERF_TYPE_RAW;
	attr->config = cycles ? PERF_COUNT_HW_CPU_CYCLES : counter->event;
	return 0;
}

#else

int op_cpu_model_describe(struct op_pmu *pmu)
{
	return -ENODEV;
}

int op_cpu_model_encode(const struct op_counter *counter, struct perf_event_attr *attr)
{
	return -ENODEV;
}

#endif
