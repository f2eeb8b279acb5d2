// SPDX-License-Identifier: GPL-2.0-or-later
/* pmu_registers: what each CPU's PMU holds right now, for bringing up a board. */
#include <linux/cpu.h>
#include <linux/seq_file.h>

#include "armv7.h"
#include "oprofilefs.h"

struct snapshot {
	unsigned int counters;
	u32 control;
	u32 enable;
	u32 interrupt_enable;
	u32 overflow;
	u32 select;
	u32 user_enable;
	u32 secure_debug_enable;
	u32 values[OP_MAX_COUNTERS];
	u32 events[OP_MAX_COUNTERS];
};

static void take_snapshot(void *argument)
{
	struct snapshot *snapshot = argument;
	unsigned int i;

	snapshot->control = pmu_read(PMCR);
	snapshot->enable = pmu_read(PMCNTENSET);
	snapshot->interrupt_enable = pmu_read(PMINTENSET);
	snapshot->overflow = pmu_read(PMOVSR);
	snapshot->select = pmu_read(PMSELR);
	snapshot->user_enable = pmu_read(PMUSERENR);
	if (op_armv7_needs_secure_access)
		snapshot->secure_debug_enable = sder_read();
	snapshot->values[CYCLE_COUNTER] = pmu_read_counter(CYCLE_COUNTER);
	for (i = 1; i < snapshot->counters; i++) {
		snapshot->values[i] = pmu_read_counter(i);
		snapshot->events[i] = pmu_read(PMXEVTYPER);
	}
	pmu_select(snapshot->select);
}

static void show_snapshot(struct seq_file *file, unsigned int cpu, const struct snapshot *snapshot)
{
	unsigned int i;

	seq_printf(file, "cpu%u control 0x%08x\n", cpu, snapshot->control);
	seq_printf(file, "cpu%u enable 0x%08x\n", cpu, snapshot->enable);
	seq_printf(file, "cpu%u interrupt_enable 0x%08x\n", cpu, snapshot->interrupt_enable);
	seq_printf(file, "cpu%u overflow 0x%08x\n", cpu, snapshot->overflow);
	seq_printf(file, "cpu%u select 0x%08x\n", cpu, snapshot->select);
	seq_printf(file, "cpu%u cycles 0x%08x\n", cpu, snapshot->values[CYCLE_COUNTER]);
	seq_printf(file, "cpu%u user_enable 0x%08x\n", cpu, snapshot->user_enable);
	if (op_armv7_needs_secure_access)
		seq_printf(file, "cpu%u secure_debug_enable 0x%08x\n", cpu,
			   snapshot->secure_debug_enable);
	for (i = 1; i < snapshot->counters; i++) {
		seq_printf(file, "cpu%u counter%u_value 0x%08x\n", cpu, i, snapshot->values[i]);
		seq_printf(file, "cpu%u counter%u_event 0x%08x\n", cpu, i, snapshot->events[i]);
	}
}

static int registers_show(struct seq_file *file, void *unused)
{
	const struct op_pmu *pmu = file->private;
	struct snapshot snapshot = { .counters = pmu->counters };
	unsigned int cpu;

	cpus_read_lock();
	for_each_online_cpu(cpu)
		if (!smp_call_function_single(cpu, take_snapshot, &snapshot, true))
			show_snapshot(file, cpu, &snapshot);
	cpus_read_unlock();
	return 0;
}
DEFINE_SHOW_ATTRIBUTE(registers);

int op_armv7_create_registers_file(struct dentry *root, const struct op_pmu *pmu)
{
	return op_fs_create_file(root, "pmu_registers", 0400, &registers_fops, (void *)pmu);
}
