// SPDX-License-Identifier: GPL-2.0-or-later
/* The back end that works everywhere: one high-resolution timer on each CPU. */
#include <asm/irq_regs.h>
#include <linux/hrtimer.h>

#include "backend.h"
#include "jitter.h"
#include "period.h"
#include "run.h"

#define TIMER_MODE HRTIMER_MODE_REL_PINNED_HARD

static DEFINE_PER_CPU(struct hrtimer, timers);
static DEFINE_PER_CPU(u32, jitter_states);

static enum hrtimer_restart timer_fired(struct hrtimer *timer)
{
	struct pt_regs *regs = get_irq_regs();
	unsigned long period;

	/* There are none when a CPU that is going offline runs its timers itself. */
	if (regs)
		op_log_sample(regs, 0, this_cpu_ptr(&op_periods[0])->value);
	period = op_jitter(this_cpu_ptr(&jitter_states), op_period_next(0));
	hrtimer_forward_now(timer, ns_to_ktime(period));
	return HRTIMER_RESTART;
}

static int timer_probe(struct op_pmu *pmu)
{
	pmu->cpu_type = "timer";
	return 0;
}

static int timer_start(void)
{
	if (op_run.counters[0].count < hrtimer_resolution)
		pr_warn("without high-resolution timers, there is only one sample each %u ns\n",
			hrtimer_resolution);
	return 0;
}

static void start_here(void *unused)
{
	hrtimer_start(this_cpu_ptr(&timers), ns_to_ktime(op_run.counters[0].count), TIMER_MODE);
}

static int timer_cpu_start(unsigned int cpu)
{
	per_cpu(jitter_states, cpu) = get_random_u32();
	hrtimer_setup(per_cpu_ptr(&timers, cpu), timer_fired, CLOCK_MONOTONIC, TIMER_MODE);
	return smp_call_function_single(cpu, start_here, NULL, true);
}

static void timer_cpu_stop(unsigned int cpu)
{
	hrtimer_cancel(per_cpu_ptr(&timers, cpu));
}

const struct op_backend op_timer_backend = {
	.name = "timer",
	.probe = timer_probe,
	.start = timer_start,
	.cpu_start = timer_cpu_start,
	.cpu_stop = timer_cpu_stop,
	.backtrace = op_backtrace,
};
