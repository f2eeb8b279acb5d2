// SPDX-License-Identifier: GPL-2.0-or-later
/* The back end that works everywhere: one high-resolution timer on each CPU. */
#include <asm/irq_regs.h>
#include <linux/hrtimer.h>

#include "backend.h"
#include "jitter.h"
#include "oprofilefs.h"

#define TIMER_MODE HRTIMER_MODE_REL_PINNED_HARD
#define DEFAULT_RATE_HZ 997

static const struct op_fs_setting period_setting = { "timer_period", 10 * NSEC_PER_USEC,
						     NSEC_PER_SEC };

/* In nanoseconds. Like every setting, it cannot change while sampling. */
static unsigned long period = NSEC_PER_SEC / DEFAULT_RATE_HZ;

static DEFINE_PER_CPU(struct hrtimer, timers);
static DEFINE_PER_CPU(u32, jitter_states);

static enum hrtimer_restart timer_fired(struct hrtimer *timer)
{
	struct pt_regs *regs = get_irq_regs();

	/* There are none when a CPU that is going offline runs its timers itself. */
	if (regs)
		op_log_sample(regs, 0, 0);
	hrtimer_forward_now(timer, ns_to_ktime(op_jitter(this_cpu_ptr(&jitter_states), period)));
	return HRTIMER_RESTART;
}

static int timer_probe(struct op_pmu *pmu)
{
	pmu->cpu_type = "timer";
	return 0;
}

static int timer_create_files(struct dentry *root)
{
	return op_fs_create_setting(root, &period_setting, &period);
}

static int timer_start(void)
{
	if (period < hrtimer_resolution)
		pr_warn("without high-resolution timers, there is only one sample each %u ns\n",
			hrtimer_resolution);
	return 0;
}

static int timer_cpu_start(unsigned int cpu)
{
	struct hrtimer *timer = per_cpu_ptr(&timers, cpu);

	per_cpu(jitter_states, cpu) = get_random_u32();
	hrtimer_setup(timer, timer_fired, CLOCK_MONOTONIC, TIMER_MODE);
	hrtimer_start(timer, ns_to_ktime(period), TIMER_MODE);
	return 0;
}

static void timer_cpu_stop(unsigned int cpu)
{
	hrtimer_cancel(per_cpu_ptr(&timers, cpu));
}

const struct op_backend op_timer_backend = {
	.name = "timer",
	.probe = timer_probe,
	.create_files = timer_create_files,
	.start = timer_start,
	.cpu_start = timer_cpu_start,
	.cpu_stop = timer_cpu_stop,
	.backtrace = op_backtrace,
};
