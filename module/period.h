/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Stretches a counter's period on a CPU that its samples would swamp, and shortens it again when
 * they no longer would. Each sample carries the period that it stands for, so shares stay true.
 *
 * All of this is for the counter's own CPU, and NMI-safe.
 */
#ifndef OP_PERIOD_H
#define OP_PERIOD_H

#include <linux/percpu.h>

#include "backend.h"

/* The load is judged after so many samples. */
#define OP_PERIOD_WINDOW 64

struct op_period {
	unsigned long value;
	/* The count that was asked for, or more once that has proved too short to be served. */
	unsigned long least;
	/* It may take one of so many equal parts of the CPU. */
	unsigned int parts;
	unsigned int samples;
	u64 window_start_ns;
	u64 charged_ns;
};

DECLARE_PER_CPU(struct op_period[OP_MAX_COUNTERS], op_periods);

/* Before the counter starts. From any CPU. */
void op_period_init(unsigned int cpu, unsigned int counter, unsigned long count,
		    unsigned int counters_in_use);

void op_period_review(struct op_period *period);

/* Call it once for each overflow. Returns the period to go on with, before jitter. */
static inline unsigned long op_period_next(unsigned int counter)
{
	struct op_period *period = this_cpu_ptr(&op_periods[counter]);

	if (++period->samples == OP_PERIOD_WINDOW)
		op_period_review(period);
	return period->value;
}

/* Adds what a sample has cost beyond a flat one. */
void op_period_charge(unsigned int counter, u64 nanoseconds);

/* For a back end that finds it cannot serve the period. This lasts until the counter stops. */
void op_period_double(unsigned int counter);

#endif
