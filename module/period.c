// SPDX-License-Identifier: GPL-2.0-or-later
#include <linux/timekeeping.h>

#include "period.h"
#include "stats.h"

/* Sampling may take a quarter of a CPU. With this cost, that is 50,000 flat samples a second. */
#define PARTS_OF_CPU 4
#define FLAT_SAMPLE_NS 5000
/* A longer time means that a hypervisor has held the CPU up. */
#define MOST_CHARGED_NS (2 * NSEC_PER_MSEC)
/* A sample has 32 bits for its period, and ARMv7's counters need room for the jitter. */
#define LONGEST_PERIOD S32_MAX

DEFINE_PER_CPU(struct op_period[OP_MAX_COUNTERS], op_periods);

void op_period_init(unsigned int cpu, unsigned int counter, unsigned long count,
		    unsigned int counters_in_use)
{
	per_cpu(op_periods, cpu)[counter] = (struct op_period){
		.value = count,
		.least = count,
		.parts = PARTS_OF_CPU * counters_in_use,
		.window_start_ns = ktime_get_mono_fast_ns(),
	};
}

static void stretch(struct op_period *period)
{
	if (period->value > LONGEST_PERIOD / 2)
		return;
	period->value *= 2;
	atomic_long_inc(&this_cpu_ptr(&op_cpu_stats)->throttled);
}

void op_period_review(struct op_period *period)
{
	u64 now_ns = ktime_get_mono_fast_ns();
	u64 elapsed_ns = now_ns - period->window_start_ns;
	u64 needed_ns = period->parts * (OP_PERIOD_WINDOW * FLAT_SAMPLE_NS + period->charged_ns);

	if (needed_ns > elapsed_ns)
		stretch(period);
	/* Half the period doubles the load. A margin keeps it from being stretched at once. */
	for (; period->value > period->least && 3 * needed_ns < elapsed_ns; needed_ns *= 2)
		period->value /= 2;
	period->window_start_ns = now_ns;
	period->charged_ns = 0;
	period->samples = 0;
}

void op_period_charge(unsigned int counter, u64 nanoseconds)
{
	this_cpu_ptr(&op_periods[counter])->charged_ns += min_t(u64, nanoseconds, MOST_CHARGED_NS);
}

void op_period_double(unsigned int counter)
{
	struct op_period *period = this_cpu_ptr(&op_periods[counter]);

	stretch(period);
	period->least = period->value;
}
