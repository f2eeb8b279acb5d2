// SPDX-License-Identifier: GPL-2.0-or-later
#include "daemon/source/perf/hotplug.h"

#include <stdio.h>

#include "libop/base/clock.h"

/* A look costs a system call for each CPU, so a large machine gets fewer. */
#define SHORTEST_INTERVAL_NS (90 * OP_NS_PER_MS)
#define INTERVAL_FOR_EACH_CPU_NS (10 * OP_NS_PER_MS)

/* The kernel removes this folder with the CPU, and the next one has another inode number. */
static uint64_t life_of(int cpu)
{
	struct stat status;
	char path[64];

	snprintf(path, sizeof(path), "/sys/devices/system/cpu/cpu%d/topology", cpu);
	return stat(path, &status) == 0 ? status.st_ino : 1;
}

static struct op_error *make_room(struct perf_hotplug *hotplug, int cpu)
{
	while (hotplug->lives.count <= (size_t)cpu)
		OP_TRY(op_vector_push(&hotplug->lives, 0));
	return NULL;
}

struct op_error *perf_hotplug_init(struct perf_hotplug *hotplug)
{
	struct op_cpu_set online;

	OP_TRY(op_cpu_set_online(&online));
	op_cpu_set_for_each(cpu, &online) {
		OP_TRY(make_room(hotplug, cpu));
		hotplug->lives.items[cpu] = life_of(cpu);
	}
	return NULL;
}

void perf_hotplug_deinit(struct perf_hotplug *hotplug)
{
	op_vector_deinit(&hotplug->lives);
}

static bool has_ring(const struct perf_counters *counters, int cpu)
{
	op_vector_for_each(ring, &counters->rings)
		if (ring->cpu == (uint32_t)cpu)
			return true;
	return false;
}

static struct op_error *welcome(struct perf_records *records, struct perf_counters *counters,
				struct perf_relay *relay, int cpu)
{
	struct op_error *error = NULL;
	char line[512];

	if (!has_ring(counters, cpu)) {
		error = op_error_create(OP_ERROR_UNSUPPORTED,
					"it was not there when the recorder started");
	} else if (!counters->is_cpu_wide) {
		/* The events of a process go where it goes. */
		return NULL;
	} else {
		perf_relay_hold(relay, true);
		error = perf_counters_revive(counters, (uint32_t)cpu);
		perf_relay_hold(relay, false);
	}
	if (error)
		snprintf(
			line, sizeof(line),
			"CPU %d came online and is not sampled (%s); start the recorder again to include it",
			cpu, error->message);
	else
		snprintf(
			line, sizeof(line),
			"CPU %d came online while recording; up to a second of its samples is missing each time",
			cpu);
	op_error_destroy(error);
	return tally_note(records->source->tally, line);
}

struct op_error *perf_hotplug_check(struct perf_hotplug *hotplug, struct perf_records *records,
				    struct perf_counters *counters, struct perf_relay *relay,
				    bool is_last)
{
	int64_t now_ns = op_clock_ns(CLOCK_MONOTONIC);
	int64_t interval_ns = OP_MAX(SHORTEST_INTERVAL_NS,
				     (int64_t)hotplug->lives.count * INTERVAL_FOR_EACH_CPU_NS);
	struct op_cpu_set online;

	if (!is_last && now_ns - hotplug->checked_ns < OP_MIN(interval_ns, OP_NS_PER_SECOND))
		return NULL;
	hotplug->checked_ns = now_ns;
	if (!op_succeeds(op_cpu_set_online(&online)))
		return NULL;
	for (size_t cpu = 0; cpu < hotplug->lives.count; cpu++)
		if (!op_cpu_set_has(&online, (int)cpu))
			hotplug->lives.items[cpu] = 0;
	op_cpu_set_for_each(cpu, &online) {
		uint64_t life = life_of(cpu);

		OP_TRY(make_room(hotplug, cpu));
		if (hotplug->lives.items[cpu] == life)
			continue;
		hotplug->lives.items[cpu] = life;
		OP_TRY(welcome(records, counters, relay, cpu));
		hotplug->missed_records |= counters->is_cpu_wide || !has_ring(counters, cpu);
	}
	return NULL;
}
