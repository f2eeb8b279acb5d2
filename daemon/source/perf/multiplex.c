// SPDX-License-Identifier: GPL-2.0-or-later
#include "daemon/source/perf/multiplex.h"

#include "libop/base/clock.h"
#include "libop/store/notes.h"

/* Reading a counter interrupts its CPU, so more counters are read less often. */
#define SHORTEST_INTERVAL_NS (20 * OP_NS_PER_MS)
#define INTERVAL_FOR_EACH_COUNTER_NS 200000
/* Counters are read one after another, so their times never agree to the nanosecond. */
#define WHOLE_SHARE 0.98
/* Turns last a few milliseconds. After this long, a share says something of the whole run. */
#define TELLING_TIME_NS OP_NS_PER_SECOND
#define TELLING_CHANGE_PERCENT 5

/* CPUs differ in their counters, and in who else uses them. */
static size_t share_index(const struct perf_multiplex *multiplex, uint32_t cpu)
{
	return multiplex->is_cpu_wide ? cpu : 0;
}

struct op_error *perf_multiplex_init(struct perf_multiplex *multiplex, const struct source *source,
				     const struct perf_counters *counters)
{
	multiplex->is_cpu_wide = counters->is_cpu_wide;
	op_table_for_each(struct perf_counter, counter, &counters->by_id) {
		if (counter->role != PERF_SAMPLES)
			continue;

		enum op_event_kind kind = source->requested.items[counter->event].kind;

		if (kind != OP_EVENT_HARDWARE && kind != OP_EVENT_DEVICE)
			continue;
		while (multiplex->events.count <= counter->event)
			OP_TRY(op_vector_push(&multiplex->events, (struct perf_multiplexed_event){
									  .told_percent = 100 }));

		struct perf_multiplexed_event *event = &multiplex->events.items[counter->event];

		op_cpu_set_add(&event->cpus, (int)counter->cpu);
		while (event->shares.count <= share_index(multiplex, counter->cpu))
			OP_TRY(op_vector_push(&event->shares, (struct perf_share){ .scale = 1 }));
	}
	return NULL;
}

void perf_multiplex_deinit(struct perf_multiplex *multiplex)
{
	op_vector_for_each(event, &multiplex->events)
		op_vector_deinit(&event->shares);
	op_vector_deinit(&multiplex->events);
}

/* NULL where the event takes no turns. */
static struct perf_share *find_share(const struct perf_multiplex *multiplex, uint32_t event,
				     uint32_t cpu)
{
	size_t index = share_index(multiplex, cpu);

	if (event >= multiplex->events.count ||
	    index >= multiplex->events.items[event].shares.count)
		return NULL;
	return &multiplex->events.items[event].shares.items[index];
}

/*
 * A task's counter for one CPU is "enabled" while the task runs on any. The sideband event beside
 * it needs no hardware, so its running time is what the task spent on that CPU.
 */
static void add_time_on_cpu(struct perf_multiplex *multiplex, const struct perf_counter *sideband)
{
	struct perf_reading reading;

	if (!perf_counter_read(sideband, &reading))
		return;
	op_vector_for_each(event, &multiplex->events)
		if (op_cpu_set_has(&event->cpus, (int)sideband->cpu))
			event->shares.items[0].latest.wanted_ns += reading.running_ns;
}

static void read_turns(struct perf_multiplex *multiplex, const struct perf_counters *counters)
{
	op_vector_for_each(event, &multiplex->events)
		op_vector_for_each(share, &event->shares)
			share->latest = (struct perf_turns){ 0 };
	op_table_for_each(struct perf_counter, counter, &counters->by_id) {
		struct perf_share *share = find_share(multiplex, counter->event, counter->cpu);
		struct perf_reading reading;

		if (counter->role == PERF_SIDEBAND && !counters->is_cpu_wide)
			add_time_on_cpu(multiplex, counter);
		if (!share || !perf_counter_read(counter, &reading))
			continue;
		share->latest.counted_ns += reading.running_ns;
		if (counters->is_cpu_wide)
			share->latest.wanted_ns += reading.enabled_ns;
	}
}

void perf_multiplex_begin(struct perf_multiplex *multiplex, const struct perf_counters *counters)
{
	if (!multiplex->events.count)
		return;
	read_turns(multiplex, counters);
	op_vector_for_each(event, &multiplex->events) {
		op_vector_for_each(share, &event->shares) {
			share->at_start = share->at_scaling = share->latest;
			share->weight = 0;
		}
		event->told_percent = 100;
	}
}

/* No turns at all, if the counter has been replaced meanwhile. */
static struct perf_turns turns_since(const struct perf_share *share, struct perf_turns earlier)
{
	if (share->latest.wanted_ns < earlier.wanted_ns ||
	    share->latest.counted_ns < earlier.counted_ns)
		return (struct perf_turns){ 0 };
	return (struct perf_turns){ share->latest.wanted_ns - earlier.wanted_ns,
				    share->latest.counted_ns - earlier.counted_ns };
}

static double counted_part(struct perf_turns turns)
{
	double part = turns.wanted_ns ? (double)turns.counted_ns / (double)turns.wanted_ns : 1;

	return part < WHOLE_SHARE ? part : 1;
}

void perf_multiplex_measure(struct perf_multiplex *multiplex, const struct perf_counters *counters)
{
	int64_t now_ns = op_clock_ns(CLOCK_MONOTONIC);

	if (!multiplex->events.count ||
	    now_ns - multiplex->measured_ns <
		    OP_MAX(SHORTEST_INTERVAL_NS,
			   (int64_t)counters->by_id.count * INTERVAL_FOR_EACH_COUNTER_NS))
		return;
	multiplex->measured_ns = now_ns;
	read_turns(multiplex, counters);
	op_vector_for_each(event, &multiplex->events) {
		op_vector_for_each(share, &event->shares) {
			/* The time in which an event had no turn is made up for by its next. */
			if (share->latest.counted_ns == share->at_scaling.counted_ns)
				continue;
			share->scale = 1 / counted_part(turns_since(share, share->at_scaling));
			share->at_scaling = share->latest;
		}
	}
}

uint64_t perf_multiplex_scale(struct perf_multiplex *multiplex, uint32_t event, uint32_t cpu,
			      uint64_t weight)
{
	struct perf_share *share = find_share(multiplex, event, cpu);

	if (!share)
		return weight;
	share->weight += (double)weight * share->scale;
	return (uint64_t)((double)weight * share->scale + 0.5);
}

/* The share of the time on all CPUs, or of the work if that is less: idle CPUs would hide it. */
static double counted_part_of_run(const struct perf_multiplexed_event *event, uint64_t *wanted_ns)
{
	struct perf_turns all = { 0 };
	double weight = 0, counted_weight = 0;

	op_vector_for_each(share, &event->shares) {
		struct perf_turns turns = turns_since(share, share->at_start);

		all.wanted_ns += turns.wanted_ns;
		all.counted_ns += turns.counted_ns;
		weight += share->weight;
		counted_weight += share->weight * counted_part(turns);
	}
	*wanted_ns = all.wanted_ns;

	double of_time = counted_part(all), of_work = weight > 0 ? counted_weight / weight : 1;

	return OP_MIN(of_time, of_work);
}

struct op_error *perf_multiplex_tell(struct perf_multiplex *multiplex, const struct source *source,
				     bool is_final)
{
	for (size_t i = 0; i < multiplex->events.count; i++) {
		struct perf_multiplexed_event *event = &multiplex->events.items[i];
		uint64_t wanted_ns;
		int percent = (int)(100 * counted_part_of_run(event, &wanted_ns) + 0.5);
		bool is_first = event->told_percent == 100;
		bool is_known = wanted_ns >= TELLING_TIME_NS * event->shares.count;
		bool is_news = is_first ? percent < 100 && (is_known || is_final) :
					  is_final && abs(percent - event->told_percent) >=
							      TELLING_CHANGE_PERCENT;

		if (!is_news)
			continue;
		event->told_percent = percent;
		OP_TRY(record_put_note(
			source->sink,
			"%s was counted for %d%% of the %s, since events took turns on the counters; %s; sample fewer events at once to count it throughout",
			source->events.items[i].name, percent,
			is_first ? "time" : "time in the end",
			percent ? OP_NOTE_SCALED : OP_NOTE_STARVED));
	}
	return NULL;
}
