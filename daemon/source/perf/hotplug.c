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

void perf_hotplug_init(struct perf_counters *counters, const struct op_cpu_set *online)
{
	counters->online = *online;
	counters->hotplug_check_ns = op_clock_ns(CLOCK_MONOTONIC);
	op_cpu_set_for_each(cpu, online)
		counters->cpu_lives[cpu] = life_of(cpu);
}

struct reopened {
	uint64_t id;
	uint32_t attr;
	int fd;
};

/* Opens all the events of one CPU again. */
struct reopen_job {
	struct job job;
	struct perf_counters *counters;
	const struct source *source;
	uint32_t cpu;
	/* The last check before the CPU came online. */
	int64_t since_ns;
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
	struct perf_counters *counters = reopen->counters;

	if (!counters->missed_since_ns || reopen->since_ns < counters->missed_since_ns)
		counters->missed_since_ns = reopen->since_ns;
	op_vector_for_each(event, &reopen->events) {
		const struct perf_counter *old = op_table_find(&counters->by_id, &event->id);

		/* An earlier job for the same CPU may have replaced the counter meanwhile. */
		if (job->error || !old || old->cpu == OP_NONE)
			continue;
		job->error = perf_counters_replace(counters, event->id, event->attr, &event->fd);
	}
	if (counters->stopped_ns)
		OP_TRY(perf_counters_disable_all(counters));
	if (job->error)
		return record_put_note(
			reopen->source->sink,
			"CPU %u came online and is not sampled (%s); start the recorder again to include it",
			reopen->cpu, job->error->message);
	return record_put_note(
		reopen->source->sink,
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
	const struct perf_counters *counters = reopen->counters;

	if (!perf_counters_find_ring(counters, PERF_SIDEBAND, reopen->cpu))
		return op_error_create(OP_ERROR_UNSUPPORTED,
				       "it was not there when the recorder started");
	op_table_for_each(struct perf_counter, counter, &counters->by_id) {
		struct perf_attr_key key = { counter->role, counter->event, &op_perf_dummy };

		if (counter->cpu != reopen->cpu || counter->thread != OP_NONE)
			continue;
		if (counter->role == PERF_SAMPLES)
			key.encoding = op_perf_encoding_on(
				&reopen->source->requested.items[counter->event], (int)reopen->cpu);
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

struct op_error *perf_hotplug_check(struct perf_counters *counters, const struct source *source)
{
	static const struct job_ops ops = { sizeof(struct reopen_job), reopen_run, reopen_finish,
					    reopen_deinit };
	int64_t now_ns = op_clock_ns(CLOCK_MONOTONIC);
	struct op_cpu_set online;

	if ((!counters->stopped_ns && now_ns < counters->next_hotplug_check_ns) ||
	    !op_succeeds(op_cpu_set_online(&online)))
		return NULL;

	int64_t interval_ns =
		OP_MAX(SHORTEST_INTERVAL_NS, op_cpu_set_count(&online) * INTERVAL_FOR_EACH_CPU_NS);

	counters->next_hotplug_check_ns = now_ns + OP_MIN(interval_ns, OP_NS_PER_SECOND);
	op_cpu_set_for_each(cpu, &online) {
		struct reopen_job reopen = { .counters = counters,
					     .source = source,
					     .cpu = (uint32_t)cpu,
					     .since_ns = counters->hotplug_check_ns };
		uint64_t life = life_of(cpu);

		if (op_cpu_set_has(&counters->online, cpu) && counters->cpu_lives[cpu] == life)
			continue;
		counters->cpu_lives[cpu] = life;
		/* The events of a task go where the task goes, if there is a ring for them. */
		if (!counters->is_cpu_wide &&
		    perf_counters_find_ring(counters, PERF_SIDEBAND, reopen.cpu))
			continue;
		reopen.job.error = list_events(&reopen);
		OP_TRY(jobs_submit(source->jobs, JOBS_HOST, &ops, &reopen));
	}
	counters->online = online;
	counters->hotplug_check_ns = now_ns;
	return NULL;
}
