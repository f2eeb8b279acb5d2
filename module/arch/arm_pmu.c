// SPDX-License-Identifier: GPL-2.0-or-later
#include <asm/cputype.h>
#include <linux/perf_event.h>

#include "arm_pmu.h"

#ifdef CONFIG_ARM64
#define GENERIC_CPU_TYPE "arm/armv8-pmuv3-common"
#define read_pmu_control() read_sysreg(pmcr_el0)
#else
#include "backend/armv7.h"
#define GENERIC_CPU_TYPE "arm/armv7-common"
#define read_pmu_control() pmu_read(PMCR)
#endif

/* The implementer and the part number, in the main ID register. */
#define MODEL_MASK 0xff00fff0
#define FAMILY_MASK 0xff00f000
#define MODEL(implementer, part) ((implementer) << 24 | (part) << 4)

/* The cores that have a folder in events/. */
static const struct {
	u32 model;
	const char *cpu_type;
} models[] = {
	{ MODEL(0x41, 0xc05), "arm/armv7-ca5" },  { MODEL(0x41, 0xc07), "arm/armv7-ca7" },
	{ MODEL(0x41, 0xc08), "arm/armv7" },	  { MODEL(0x41, 0xc09), "arm/armv7-ca9" },
	{ MODEL(0x41, 0xc0f), "arm/armv7-ca15" }, { MODEL(0x41, 0xd03), "arm/armv8-ca53" },
	{ MODEL(0x41, 0xd07), "arm/armv8-ca57" }, { MODEL(0x42, 0x00f), "arm/armv7-ca15" },
	{ MODEL(0x42, 0x100), "arm/armv8-ca53" },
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

int op_arm_describe_pmu(struct op_pmu *pmu)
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

int op_arm_encode_event(const struct op_counter *counter, struct perf_event_attr *attr)
{
	bool cycles = counter->event == OP_ARM_CYCLES;

	attr->type = cycles ? PERF_TYPE_HARDWARE : PERF_TYPE_RAW;
	attr->config = cycles ? PERF_COUNT_HW_CPU_CYCLES : counter->event;
	return counter->event > (IS_ENABLED(CONFIG_ARM64) ? U16_MAX : U8_MAX) ? -EINVAL : 0;
}
