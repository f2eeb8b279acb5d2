// SPDX-License-Identifier: GPL-2.0-or-later
#include "daemon/source/perf_multiplex.h"

#include "libop/base/clock.h"

/* Reading a counter interrupts its CPU, so more counters are read less often. */
#define SHORTEST_INTERVAL_NS (20 * OP_NS_PER_MS)
#define INTERVAL_FOR_EACH_COUNTER_NS 200000
/* Counters are read one after another, so their times never agree to the nanosecond. */
#define WHOLE_SHARE 0.98
/* Turns last a few milliseconds. After this long, a share says something of the whole run. */
#define TELLING_TIME_NS OP_NS_PER_SECOND
#define TELLING_CHANGE_PERCENT 5

struct op_error *perf_multiplex_init(struct perf_multiplex *multiplex, const struct source *source,
				     const struct perf_counters *counters)
{
	bool any_needs_counter = false;

	op_vector_for_each(event, &source->requested) {
		bool needs_counter =
			event->kind == OP_EVENT_HARDWARE || event->kind == OP_EVENT_DEVICE;

		any_needs_counter |= needs_counter;
		OP_TRY(op_vector_push(&multiplex->events,
				      (struct perf_multiplexed_event){ needs_counter, .scale = 1,
								       .told_percent = 100 }));
	}
	op_table_for_each(struct perf_counter, counter, &counters->by_id)
		if (counter->kind == PERF_SAMPLING)
			op_cpu_set_add(&multiplex->events.items[counter->event].cpus,
				       (int)counter->cpu);
	if (!any_needs_counter)
		perf_multiplex_deinit(multiplex);
	return NULL;
}

void perf_multiplex_deinit(struct perf_multiplex *multiplex)
{
	op_vector_deinit(&multiplex->events);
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
			event->latest.wanted_ns += reading.running_ns;
}

static void read_turns(struct perf_multiplex *multiplex, const struct perf_counters *counters)
{
	op_vector_for_each(event, &multiplex->events)
		event->latest = (struct perf_turns){ 0 };
	op_table_for_each(struct perf_counter, counter, &counters->by_id) {
		struct perf_reading reading;

		if (counter->kind == PERF_ACCOUNT && !counters->is_cpu_wide)
			add_time_on_cpu(multiplex, counter);
		if (counter->kind != PERF_SAMPLING)
			continue;

		struct perf_multiplexed_event *event = &multiplex->events.items[counter->event];

		if (!event->needs_counter || !perf_counter_read(counter, &reading))
			continue;
		event->latest.counted_ns += reading.running_ns;
		if (counters->is_cpu_wide)
			event->latest.wanted_ns += reading.enabled_ns;
	}
}

void perf_multiplex_begin(struct perf_multiplex *multiplex, const struct perf_counters *counters)
{
	if (!multiplex->events.count)
		return;
	read_turns(multiplex, counters);
	op_vector_for_each(event, &multiplex->events) {
		event->at_start = event->at_scaling = event->latest;
		event->told_percent = 100;
	}
}

/* Of the time since `earlier`. */
static double counted_share(const struct perf_multiplexed_event *event, struct perf_turns earlier)
{
	if (!event->needs_counter || event->latest.wanted_ns <= earlier.wanted_ns ||
	    event->latest.counted_ns < earlier.counted_ns)
		return 1;

	double share = (double)(event->latest.counted_ns - earlier.counted_ns) /
		       (double)(event->latest.wanted_ns - earlier.wanted_ns);

	return share < WHOLE_SHARE ? share : 1;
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
		/* The time in which an event had no turn is made up for by its next. */
		if (event->latest.counted_ns == event->at_scaling.counted_ns)
			continue;
		event->scale = 1 / counted_share(event, event->at_scaling);
		event->at_scaling = event->latest;
	}
}

struct op_error *perf_multiplex_tell(struct perf_multiplex *multiplex, const struct source *source,
				     bool is_final)
{
	for (size_t i = 0; i < multiplex->events.count; i++) {
		struct perf_multiplexed_event *event = &multiplex->events.items[i];
		int percent = (int)(100 * counted_share(event, event->at_start) + 0.5);
		bool is_first = event->told_percent == 100;
		bool is_known =
			event->latest.wanted_ns >= event->at_start.wanted_ns + TELLING_TIME_NS;
		bool is_news = is_first ? percent < 100 && (is_known || is_final) :
					  is_final && abs(percent - event->told_percent) >=
							      TELLING_CHANGE_PERCENT;
		OP_AUTO_BUFFER struct op_buffer line = { 0 };

		if (!is_news)
			continue;
		event->told_percent = percent;
		op_buffer_printf(
			&line,
			"%s was counted for %d%% of the %s, since events took turns on the counters; %s; sample fewer events at once to count it throughout",
			source->events.items[i].name, percent,
			is_first ? "time" : "time in the end",
			percent ? "its weights are scaled to the whole" :
				  "it has next to no samples");
		OP_TRY(tally_note(source->tally, op_buffer_text(&line)));
	}
	return NULL;
}
