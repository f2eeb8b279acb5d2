// SPDX-License-Identifier: GPL-2.0-or-later
#include "stats.h"
#include "backend.h"
#include "oprofilefs.h"

DEFINE_PER_CPU(struct op_cpu_stats, op_cpu_stats);
struct op_stats op_stats;
struct op_unit_stats op_unit_stats;

struct statistic {
	const char *name;
	size_t offset;
};

#define OF_ALL(field) offsetof(struct op_stats, field)
#define OF_CPU(field) offsetof(struct op_cpu_stats, field)
#define OF_UNITS(field) offsetof(struct op_unit_stats, field)

static const struct statistic overall[] = {
	{ "event_lost_overflow", OF_ALL(lost[OPROFILE_LOST_EVENT_BUFFER_FULL]) },
	{ "sample_lost_no_mm", OF_ALL(lost[OPROFILE_LOST_NO_ADDRESS_SPACE]) },
	{ "sample_lost_no_mapping", OF_ALL(lost[OPROFILE_LOST_NO_MAPPING]) },
	{ "sample_lost_no_memory", OF_ALL(lost[OPROFILE_LOST_NO_MEMORY]) },
	{ "sample_lost_mapping_changed", OF_ALL(lost[OPROFILE_LOST_MAPPING_CHANGED]) },
	{ "bt_lost_no_mapping", OF_ALL(backtrace_unmapped) },
	{ "watch_entries_searched", OF_ALL(watch_searched) },
	{},
};

static const struct statistic of_each_cpu[] = {
	{ "sample_received", OF_CPU(received) },
	{ "sample_lost_overflow", OF_CPU(lost_overflow) },
	{ "sample_invalid_eip", OF_CPU(invalid_address) },
	{ "backtrace_aborted", OF_CPU(backtrace_aborted) },
	{ "stack_lost", OF_CPU(stack_lost) },
	{ "interrupt_filtered", OF_CPU(filtered) },
	{ "throttled", OF_CPU(throttled) },
	{},
};

static const struct statistic of_units[] = {
	{ "sample_received", OF_UNITS(received) },
	{ "sample_lost_overflow", OF_UNITS(lost[OPROFILE_LOST_CPU_BUFFER_FULL]) },
	{ "event_lost_overflow", OF_UNITS(lost[OPROFILE_LOST_EVENT_BUFFER_FULL]) },
	{ "sample_lost_no_memory", OF_UNITS(lost[OPROFILE_LOST_NO_MEMORY]) },
	{ "sample_lost_overlay_changed", OF_UNITS(lost[OPROFILE_LOST_OVERLAY_CHANGED]) },
	{ "sample_lost_overlay_unknown", OF_UNITS(lost[OPROFILE_LOST_OVERLAY_UNKNOWN]) },
	{ "sample_lost_bad_image", OF_UNITS(lost[OPROFILE_LOST_BAD_IMAGE]) },
	{ "sample_lost_bad_unit", OF_UNITS(lost[OPROFILE_LOST_BAD_UNIT]) },
	{ "sample_lost_empty_unit", OF_UNITS(lost[OPROFILE_LOST_EMPTY_UNIT]) },
	{},
};

static const struct statistic of_maps[] = {
	{ "maps_built", OF_UNITS(maps_built) },
	{ "maps_freed", OF_UNITS(maps_freed) },
	{},
};

void op_stats_count_loss(unsigned int cpu, enum oprofile_loss_cause cause)
{
	struct op_cpu_stats *stats = per_cpu_ptr(&op_cpu_stats, cpu);

	if (cause == OPROFILE_LOST_CPU_BUFFER_FULL)
		atomic_long_inc(&stats->lost_overflow);
	else if (cause == OPROFILE_LOST_INVALID_ADDRESS)
		atomic_long_inc(&stats->invalid_address);
	else
		atomic_long_inc(&op_stats.lost[cause]);
}

static void reset(const struct statistic *statistic, void *values)
{
	for (; statistic->name; statistic++)
		atomic_long_set(values + statistic->offset, 0);
}

void op_stats_reset(void)
{
	unsigned int cpu;

	reset(overall, &op_stats);
	reset(of_units, &op_unit_stats);
	for_each_possible_cpu(cpu)
		reset(of_each_cpu, per_cpu_ptr(&op_cpu_stats, cpu));
}

void op_stats_report_throttling(void)
{
	unsigned long times = 0;
	unsigned int cpu;

	for_each_possible_cpu(cpu)
		times += atomic_long_read(&per_cpu(op_cpu_stats, cpu).throttled);
	if (times)
		pr_info("a period was doubled %lu times; to avoid that, use a larger count\n",
			times);
}

static int create_files(struct dentry *folder, const struct statistic *statistic, void *values)
{
	int error = PTR_ERR_OR_ZERO(folder);

	for (; !error && statistic->name; statistic++)
		error = op_fs_create_statistic(folder, statistic->name, values + statistic->offset);
	return error;
}

static int create_unit_files(struct dentry *parent)
{
	struct dentry *folder = op_fs_create_folder(parent, "coprocessor");
	int error = create_files(folder, of_units, &op_unit_stats);

	return error ?: create_files(folder, of_maps, &op_unit_stats);
}

int op_stats_create_files(struct dentry *root)
{
	struct dentry *folder = op_fs_create_folder(root, "stats");
	int error = create_files(folder, overall, &op_stats) ?: create_unit_files(folder);
	unsigned int cpu;
	char name[16];

	for_each_possible_cpu(cpu) {
		if (error)
			break;
		snprintf(name, sizeof(name), "cpu%u", cpu);
		error = create_files(op_fs_create_folder(folder, name), of_each_cpu,
				     per_cpu_ptr(&op_cpu_stats, cpu));
	}
	return error;
}
