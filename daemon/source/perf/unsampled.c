// SPDX-License-Identifier: GPL-2.0-or-later
#include "daemon/source/perf/unsampled.h"

#include "libop/base/clock.h"

/* A little less than the longest pause between two readings of the rings. */
#define SETTLING_INTERVAL_NS (90 * OP_NS_PER_MS)
#define INTERVAL_FOR_EACH_COUNTER_NS 200000

struct shortfall {
	uint32_t tid;
	uint32_t event;
	uint32_t tgid;
	uint32_t cpu;
	/* It can be negative, since the kernel hands a begun period from task to task. */
	int64_t ns;
};

bool perf_unsampled_applies(const struct op_event *event)
{
	/* A clock's total has both modes, whichever of them is sampled. */
	if (event->nanoseconds && event->levels_given && !(event->kernel && event->user))
		return false;
	return event->count != 1;
}

struct op_error *perf_unsampled_init(struct perf_unsampled *unsampled, const struct source *source,
				     struct perf_multiplex *multiplex)
{
	unsampled->source = source;
	unsampled->multiplex = multiplex;
	unsampled->shortfalls = OP_TABLE_INIT(struct shortfall, tgid);
	op_vector_for_each(event, &source->requested)
		OP_TRY(op_vector_push(
			&unsampled->events,
			(struct perf_unsampled_event){ .applies = perf_unsampled_applies(event) }));
	return NULL;
}

void perf_unsampled_deinit(struct perf_unsampled *unsampled)
{
	op_vector_deinit(&unsampled->events);
	op_vector_deinit(&unsampled->running);
	op_table_deinit(&unsampled->shortfalls);
}

static bool is_timed(const struct perf_unsampled *unsampled, uint32_t event)
{
	return unsampled->source->events.items[event].timed;
}

static struct shortfall *find_shortfall(struct perf_unsampled *unsampled, struct sample_id id,
					uint32_t event, uint32_t cpu)
{
	struct shortfall *shortfall = op_table_insert(
		&unsampled->shortfalls, &(struct shortfall){ .tid = id.tid, .event = event }, NULL);

	if (shortfall) {
		shortfall->tgid = id.tgid;
		shortfall->cpu = cpu;
	}
	return shortfall;
}

static struct op_error *add_time_on_cpu(struct perf_unsampled *unsampled, uint32_t cpu,
					int64_t until_ns)
{
	struct sample_id *running = &unsampled->running.items[cpu];
	int64_t ns = until_ns - running->time_ns;

	if (!running->tid || ns <= 0)
		return NULL;
	running->time_ns = until_ns;
	for (uint32_t i = 0; i < unsampled->events.count; i++) {
		if (!unsampled->events.items[i].applies)
			continue;

		struct shortfall *shortfall = find_shortfall(unsampled, *running, i, cpu);

		if (!shortfall)
			return op_error_no_memory();
		shortfall->ns += ns;
		if (is_timed(unsampled, i))
			unsampled->events.items[i].total += (uint64_t)ns;
	}
	return NULL;
}

/* The task is on that CPU from now on, or has left it. */
static struct op_error *follow_switch(struct perf_unsampled *unsampled, uint32_t cpu,
				      struct sample_id id, bool is_on)
{
	while (unsampled->running.count <= cpu)
		OP_TRY(op_vector_push(&unsampled->running, (struct sample_id){ 0 }));
	/* Another task's leaving was lost, and with it for how long that one ran. */
	if (unsampled->running.items[cpu].tid == id.tid)
		OP_TRY(add_time_on_cpu(unsampled, cpu, id.time_ns));
	unsampled->running.items[cpu] = is_on ? id : (struct sample_id){ 0 };
	return NULL;
}

static struct op_error *follow_sample(struct perf_unsampled *unsampled, struct sample_id id,
				      const struct record_sample *sample)
{
	unsampled->cgroup_id = sample->cgroup_id;
	if (!unsampled->events.items[sample->event].applies)
		return NULL;
	OP_TRY(follow_switch(unsampled, sample->cpu, id, true));

	struct shortfall *shortfall = find_shortfall(unsampled, id, sample->event, sample->cpu);

	if (!shortfall)
		return op_error_no_memory();
	unsampled->events.items[sample->event].counted += sample->weight;
	/* A sample of an untimed event stands for all the time since the task's last sample. */
	shortfall->ns =
		is_timed(unsampled, sample->event) ? shortfall->ns - (int64_t)sample->weight : 0;
	return NULL;
}

struct op_error *perf_unsampled_follow(struct perf_unsampled *unsampled, uint32_t cpu,
				       const struct record *record)
{
	if (!unsampled->events.count)
		return NULL;
	switch (record->kind) {
	case RECORD_SAMPLE:
		return follow_sample(unsampled, record->id, &record->sample);
	case RECORD_SWITCH:
		return follow_switch(unsampled, cpu, record->id, record->switch_kind == SWITCH_IN);
	case RECORD_EXIT:
		return follow_switch(unsampled, cpu, record->id, false);
	case RECORD_FORK:
		unsampled->saw_child |= record->id.tgid != record->parent.tgid;
		return NULL;
	case RECORD_NAME:
		unsampled->saw_other_program |= record->name.is_exec && unsampled->saw_child;
		/* A command's events begin with its exec, while it is on its CPU already. */
		return record->name.is_exec ? follow_switch(unsampled, cpu, record->id, true) :
					      NULL;
	default:
		return NULL;
	}
}

bool perf_unsampled_read_totals(struct perf_unsampled *unsampled,
				const struct perf_counters *counters, bool is_final)
{
	int64_t now_ns = op_clock_ns(CLOCK_MONOTONIC);
	int64_t pause_ns = OP_MAX(SETTLING_INTERVAL_NS, OP_MIN((int64_t)counters->by_id.count *
								       INTERVAL_FOR_EACH_COUNTER_NS,
							       OP_NS_PER_SECOND));

	if (!unsampled->events.count || (!is_final && now_ns - unsampled->settled_ns < pause_ns))
		return false;
	for (uint32_t i = 0; i < unsampled->events.count; i++) {
		struct perf_unsampled_event *event = &unsampled->events.items[i];
		struct perf_reading reading;

		/* Counters that overlap have counted some events twice. */
		if (!event->applies || is_timed(unsampled, i) || counters->may_overlap)
			continue;
		event->total = 0;
		op_table_for_each(struct perf_counter, counter, &counters->by_id)
			if (counter->event == i && perf_counter_read(counter, &reading))
				event->total += reading.value;
	}
	return true;
}

/* Yields samples like `model`, which has their event, weight and CPU. */
static struct op_error *put_samples(struct perf_unsampled *unsampled, struct sample_id id,
				    struct record_sample model, uint64_t count)
{
	unsampled->events.items[model.event].counted += count * model.weight;
	model.weight =
		perf_multiplex_scale(unsampled->multiplex, model.event, model.cpu, model.weight);
	model.frames = &(struct record_frame){ .space = FRAME_UNSAMPLED };
	model.depth = 1;
	model.cgroup_id = unsampled->cgroup_id;
	for (uint64_t i = 0; i < count; i++)
		OP_TRY(record_put(unsampled->source->sink,
				  &(struct record){ RECORD_SAMPLE, id, .sample = model }));
	return NULL;
}

/* The event's count, or where it has a rate, the nanoseconds between two samples. */
static uint64_t usual_period(const struct op_stored_event *event)
{
	return event->count ? event->count : (uint64_t)OP_NS_PER_SECOND / event->frequency;
}

/*
 * Deals out whole samples, of the usual weight, in proportion to the threads' shortfalls. So a
 * thread that ran for a third of a period gets one in three times.
 */
static struct op_error *settle_event(struct perf_unsampled *unsampled, uint32_t index,
				     int64_t time_ns)
{
	const struct op_stored_event *stored = &unsampled->source->events.items[index];
	const struct perf_unsampled_event *event = &unsampled->events.items[index];
	uint64_t missed = event->total - OP_MIN(event->counted, event->total);
	uint64_t all_ns = 0, passed_ns = 0, dealt = 0;

	op_table_for_each(struct shortfall, shortfall, &unsampled->shortfalls)
		if (shortfall->event == index && shortfall->ns > 0)
			all_ns += (uint64_t)shortfall->ns;

	uint64_t count = stored->timed || stored->count ?
				 missed / usual_period(stored) :
				 OP_MIN(all_ns / usual_period(stored), missed);

	if (!count || !all_ns)
		return NULL;

	/* Without a random start, the first thread of each round would get too few. */
	double start = drand48();
	struct record_sample model = { .event = index,
				       .weight = stored->timed || stored->count ?
							 usual_period(stored) :
							 missed / count };

	op_table_for_each(struct shortfall, shortfall, &unsampled->shortfalls) {
		if (shortfall->event != index || shortfall->ns <= 0)
			continue;
		passed_ns += (uint64_t)shortfall->ns;

		uint64_t due =
			(uint64_t)((double)passed_ns / (double)all_ns * (double)count + start);

		model.cpu = shortfall->cpu;
		OP_TRY(put_samples(unsampled,
				   (struct sample_id){ shortfall->tgid, shortfall->tid, time_ns },
				   model, due - dealt));
		dealt = due;
	}
	return NULL;
}

struct op_error *perf_unsampled_settle(struct perf_unsampled *unsampled,
				       struct perf_counters *counters, int64_t time_ns)
{
	unsampled->settled_ns = time_ns;
	op_vector_for_each(ring, &counters->rings) {
		if (ring->role != PERF_SWITCHES || ring->cpu >= unsampled->running.count)
			continue;
		/* The task may have left the CPU long ago, with a record that was lost. */
		if (perf_ring_was_crowded(ring))
			unsampled->running.items[ring->cpu].tid = 0;
		OP_TRY(add_time_on_cpu(unsampled, ring->cpu, time_ns));
	}
	for (uint32_t i = 0; i < unsampled->events.count; i++)
		OP_TRY(settle_event(unsampled, i, time_ns));
	op_table_deinit(&unsampled->shortfalls);
	return NULL;
}

struct op_error *perf_unsampled_fill_up(struct perf_unsampled *unsampled, int64_t time_ns,
					int64_t cpu_ns)
{
	/* Which of several programs the time was spent in is not known. */
	uint32_t tgid = unsampled->saw_other_program ? OP_NONE : *unsampled->source->target.pids;
	struct sample_id id = { tgid, tgid, time_ns };

	for (uint32_t i = 0; i < unsampled->events.count; i++) {
		const struct perf_unsampled_event *event = &unsampled->events.items[i];

		if (!event->applies || !is_timed(unsampled, i) ||
		    event->counted >= (uint64_t)cpu_ns)
			continue;

		uint64_t period_ns = usual_period(&unsampled->source->events.items[i]);

		OP_TRY(put_samples(
			unsampled, id,
			(struct record_sample){ .event = i, .weight = period_ns, .cpu = OP_NONE },
			((uint64_t)cpu_ns - event->counted) / period_ns));
	}
	return NULL;
}
