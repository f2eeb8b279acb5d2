/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Varies a counter's period around the one that was asked for. A fixed period falls into step with
 * a periodic workload, and then samples the same part of it each time.
 *
 * The kernel changes only the counter that we opened. A task that inherits it keeps the period of
 * its birth, which is a random one too.
 */
#ifndef OP_DAEMON_SOURCE_PERF_PERIOD_H
#define OP_DAEMON_SOURCE_PERF_PERIOD_H

#include "daemon/source/source.h"

/* All zeros is a period that stays as it is. */
struct perf_period {
	/* What was asked for: events or nanoseconds, or samples a second if `is_rate`. */
	uint64_t nominal;
	bool is_rate;
	bool is_clock;
	bool is_faster;
	uint64_t current;
	uint64_t previous;
	int64_t changed_ns;
	/* Since the last change. */
	uint32_t samples;
	uint64_t last_weight;
};

/* Not a software event that is no clock: to report its period, it would sample every hit. */
bool perf_period_can_vary(const struct op_event *event);

static inline bool perf_period_is_each_hit(const struct op_event *event)
{
	return event->count == 1 &&
	       (event->kind == OP_EVENT_SOFTWARE || event->kind == OP_EVENT_TRACEPOINT);
}

/* `frequency` is for an event without a count. */
void perf_period_init(struct perf_period *period, const struct op_event *event, uint32_t frequency);

/* Above this many samples a second, the kernel throttles. */
int64_t perf_period_highest_rate(void);

/*
 * Raises a hardware event's count where its samples would swamp a CPU, and says so. The kernel
 * would throttle such a counter, and what it then misses is in no sample's weight.
 */
void perf_period_stretch(const struct source *source, struct op_event *event);

bool perf_period_is_due(const struct perf_period *period, int64_t now_ns);

/* Gives the counter `fd` another period. Call it when the counter's ring has just been read. */
void perf_period_vary(struct perf_period *period, int fd);

/* What a sample stands for. `is_own` unless it is from a task that has inherited the counter. */
uint64_t perf_period_weigh(struct perf_period *period, uint64_t reported, int64_t time_ns,
			   bool is_own);

#endif
