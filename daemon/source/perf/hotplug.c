// SPDX-License-Identifier: GPL-2.0-or-later
/*
 * An event on a CPU dies when that CPU goes offline, and the kernel tells nobody. This notices a
 * CPU that has come online, and has the broker open its events again.
 */
#include "daemon/source/perf/counters.h"

#include <stdio.h>

#include "libop/base/clock.h"

/* A look costs a system call for each CPU, so a large machine gets fewer. */
#define SHORTEST_INTERVAL_NS (90 * OP_NS_PER_MS)
#define INTERVAL_FOR_EACH_CPU_NS (10 * OP_NS_PER_MS)

/* The kernel removes this folder with the CPU, and the next folder has another inode number. */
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

struct op_error *perf_hotplug_init(struct perf_hotplug *hotplug, struct source *source,
				   struct perf_counters *counters)
{
	struct op_cpu_set online;

	hotplug->source = source;
	hotplug->counters = counters;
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

struct reopened {
	uint64_t id;
	uint32_t attr;
	int fd;
};

/* Opens all the events of one CPU again. */
struct reopen_job {
	struct job job;
	struct perf_hotplug *hotplug;
	uint32_t cpu;
	OP_VECTOR(struct reopened) events;
};

static void reopen_run(struct job *job)
{
	struct reopen_job *reopen = (struct reopen_job *)job;

	op_vector_for_each(event, &reopen->events)
		if (!job->error)
			job->error = broker_counter(event->attr, reopen->cpu, &event->fd);
}

static struct op_error *reopen_finish(struct job *job)
{
	struct reopen_job *reopen = (struct reopen_job *)job;
	struct perf_hotplug *hotplug = reopen->hotplug;
	struct perf_counters *counters = hotplug->counters;

	hotplug->missed_records = true;
	op_vector_for_each(event, &reopen->events) {
		const struct perf_counter *old = op_table_find(&counters->by_id, &event->id);

		/* An earlier job for the same CPU may have replaced the counter meanwhile. */
		if (job->error || !old || old->cpu == OP_NONE)
			continue;
		job->error = perf_counters_replace(counters, event->id, event->attr, &event->fd);
	}
	for (enum perf_role role = 0; hotplug->is_stopped && role <= PERF_SWITCHES; role++)
		OP_TRY(perf_counters_enable(counters, role, false));
	if (job->error)
		return record_put_note(
			hotplug->source->sink,
			"CPU %u came online and is not sampled (%s); start the recorder again to include it",
			reopen->cpu, job->error->message);
	return record_put_note(
		hotplug->source->sink,
		"CPU %u came online while recording; up to a second of its samples is missing each time",
		reopen->cpu);
}

static void reopen_deinit(struct job *job)
{
	struct reopen_job *reopen = (struct reopen_job *)job;

	op_vector_for_each(event, &reopen->events)
		op_close(&event->fd);
	op_vector_deinit(&reopen->events);
}

static struct op_error *list_events(struct reopen_job *reopen)
{
	const struct perf_counters *counters = reopen->hotplug->counters;

	if (!perf_counters_find_ring(counters, PERF_SIDEBAND, reopen->cpu))
		return op_error_create(OP_ERROR_UNSUPPORTED,
				       "it was not there when the recorder started");
	op_table_for_each(struct perf_counter, counter, &counters->by_id) {
		struct perf_attr_key key = { counter->role, counter->event, &op_perf_dummy };

		if (counter->cpu != reopen->cpu || counter->thread != OP_NONE)
			continue;
		if (counter->role == PERF_SAMPLES)
			key.encoding = op_perf_encoding_on(
				&reopen->hotplug->source->requested.items[counter->event],
				(int)reopen->cpu);
		if (!key.encoding)
			return op_error_create(OP_ERROR_UNSUPPORTED,
					       "it is another kind of core than those that were");
		OP_TRY(op_vector_push(&reopen->events,
				      (struct reopened){ counter->id,
							 perf_counters_find_attr(counters, key),
							 -1 }));
	}
	return NULL;
}

static struct op_error *reopen_events(struct perf_hotplug *hotplug, uint32_t cpu)
{
	static const struct job_ops ops = { sizeof(struct reopen_job), reopen_run, reopen_finish,
					    reopen_deinit };

	/* The events of a task go where the task goes, if there is a ring for them. */
	if (!hotplug->counters->is_cpu_wide &&
	    perf_counters_find_ring(hotplug->counters, PERF_SIDEBAND, cpu))
		return NULL;

	struct reopen_job reopen = { .hotplug = hotplug, .cpu = cpu };

	reopen.job.error = list_events(&reopen);
	return jobs_submit(hotplug->source->jobs, JOBS_HOST, &ops, &reopen);
}

struct op_error *perf_hotplug_check(struct perf_hotplug *hotplug)
{
	int64_t now_ns = op_clock_ns(CLOCK_MONOTONIC);
	int64_t interval_ns = OP_MAX(SHORTEST_INTERVAL_NS,
				     (int64_t)hotplug->lives.count * INTERVAL_FOR_EACH_CPU_NS);
	struct op_cpu_set online;

	if (!hotplug->is_stopped &&
	    now_ns - hotplug->checked_ns < OP_MIN(interval_ns, OP_NS_PER_SECOND))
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
		OP_TRY(reopen_events(hotplug, (uint32_t)cpu));
	}
	return NULL;
}
