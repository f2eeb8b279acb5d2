// SPDX-License-Identifier: GPL-2.0-or-later
/*
 * A PMU for x86 guests, which have none. Its one counter counts nanoseconds, and overflows as a
 * real NMI. Each CPU's NMIs come from a timer on the CPU before it, so that they can hit any code.
 */
#include <asm/apic.h>
#include <asm/nmi.h>
#include <linux/module.h>
#include <linux/perf_event.h>

static DEFINE_PER_CPU(struct perf_event *, counters);
/* 0 while the counter is off. The other CPU must not look at an event that may be freed. */
static DEFINE_PER_CPU(unsigned long, periods);
static DEFINE_PER_CPU(struct hrtimer, timers);

static int handle_nmi(unsigned int type, struct pt_regs *regs)
{
	struct perf_event *event = this_cpu_read(counters);
	struct perf_sample_data data;

	if (!event || !is_sampling_event(event))
		return NMI_HANDLED;
	/* As real drivers do, this begins the next period before it calls the handler. */
	perf_sample_data_init(&data, 0, this_cpu_read(periods));
	this_cpu_write(periods, event->hw.sample_period);
	event->overflow_handler(event, &data, regs);
	return NMI_HANDLED;
}

static enum hrtimer_restart send_nmi(struct hrtimer *timer)
{
	unsigned int cpu = (smp_processor_id() + 1) % num_online_cpus();
	unsigned long period = READ_ONCE(per_cpu(periods, cpu));

	if (period)
		apic->send_IPI(cpu, NMI_VECTOR);
	hrtimer_forward_now(timer, period ?: 10 * NSEC_PER_MSEC);
	return HRTIMER_RESTART;
}

static int init_event(struct perf_event *event)
{
	if (event->attr.type != PERF_TYPE_RAW && event->attr.type != PERF_TYPE_HARDWARE)
		return -ENOENT;
	return event->cpu < 0 ? -EINVAL : 0;
}

static int add_event(struct perf_event *event, int flags)
{
	if (this_cpu_read(counters))
		return -EAGAIN;
	this_cpu_write(counters, event);
	this_cpu_write(periods, event->hw.sample_period);
	return 0;
}

static void remove_event(struct perf_event *event, int flags)
{
	this_cpu_write(counters, NULL);
	this_cpu_write(periods, 0);
}

static void start_or_stop(struct perf_event *event, int flags)
{
}

static void read_event(struct perf_event *event)
{
}

static struct pmu pmu = {
	.task_ctx_nr = perf_invalid_context,
	.event_init = init_event,
	.add = add_event,
	.del = remove_event,
	.start = start_or_stop,
	.stop = start_or_stop,
	.read = read_event,
};

static void start_timer(void *unused)
{
	struct hrtimer *timer = this_cpu_ptr(&timers);

	hrtimer_setup(timer, send_nmi, CLOCK_MONOTONIC, HRTIMER_MODE_REL_PINNED_HARD);
	hrtimer_start(timer, NSEC_PER_MSEC, HRTIMER_MODE_REL_PINNED_HARD);
}

/* It stays until the guest ends. */
static int __init optest_pmu_init(void)
{
	int error = register_nmi_handler(NMI_LOCAL, handle_nmi, 0, KBUILD_MODNAME) ?:
			    perf_pmu_register(&pmu, "cpu", PERF_TYPE_RAW);

	if (!error)
		on_each_cpu(start_timer, NULL, true);
	return error;
}
module_init(optest_pmu_init);

MODULE_DESCRIPTION("Fakes a PMU that raises NMIs, for the tests of oprofile.ko");
MODULE_LICENSE("GPL");
