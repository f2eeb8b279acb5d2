/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * With more events than hardware counters, the kernel lets them take turns, and an event is sampled
 * only in its turns. This scales its weights up to the whole time, and says how much was counted.
 */
#ifndef OP_DAEMON_SOURCE_PERF_MULTIPLEX_H
#define OP_DAEMON_SOURCE_PERF_MULTIPLEX_H

#include "daemon/source/perf/counters.h"

struct perf_turns {
	/* For how long the event should have been counted, and for how long it was. */
	uint64_t wanted_ns;
	uint64_t counted_ns;
};

/* An event's turns on one CPU, or where it follows tasks, on all. */
struct perf_share {
	struct perf_turns latest;
	/* When `scale` was last worked out, and when the run began. */
	struct perf_turns at_scaling;
	struct perf_turns at_start;
	double scale;
	/* Of the run's samples, scaled. */
	double weight;
};

struct perf_multiplexed_event {
	/* The CPUs that have it. */
	struct op_cpu_set cpus;
	OP_VECTOR(struct perf_share) shares;
	/* The share that the last note gave, or 100. */
	int told_percent;
};

/* All zeros scales nothing. */
struct perf_multiplex {
	/* One for each of the source's events, up to the last that needs a hardware counter. */
	OP_VECTOR(struct perf_multiplexed_event) events;
	bool is_cpu_wide;
	int64_t measured_ns;
};

OP_MUST_CHECK struct op_error *perf_multiplex_init(struct perf_multiplex *multiplex,
						   const struct source *source,
						   const struct perf_counters *counters);
void perf_multiplex_deinit(struct perf_multiplex *multiplex);

/* Call it when a run's sampling has been enabled. */
void perf_multiplex_begin(struct perf_multiplex *multiplex, const struct perf_counters *counters);

/* Call it before taking a batch of samples: the scale is that of the time since the last call. */
void perf_multiplex_measure(struct perf_multiplex *multiplex, const struct perf_counters *counters);

/* The weight for the whole time, of a sample that is being counted. */
uint64_t perf_multiplex_scale(struct perf_multiplex *multiplex, uint32_t event, uint32_t cpu,
			      uint64_t weight);

/* Notes each event's share of the time once it is known, and with `is_final` if it has changed. */
OP_MUST_CHECK struct op_error *perf_multiplex_tell(struct perf_multiplex *multiplex,
						   const struct source *source, bool is_final);

#endif
