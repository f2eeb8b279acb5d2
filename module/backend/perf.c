// SPDX-License-Identifier: GPL-2.0-or-later
/* The back end that borrows counters from the kernel's PMU driver. Its handler may be an NMI. */
#include <linux/perf_event.h>

#include "arch.h"
#include "jitter.h"
#include "period.h"

/* What the perf core puts in hw.interrupts when it stops a counter until the next tick. */
#define PERF_THROTTLED (~0ULL)

/* Before jitter. */
struct periods {
	unsigned long running;
	unsigned long next;
};

/* A sample period of 0 marks a counter that is not used. */
static struct perf_event_attr attributes[OP_MAX_COUNTERS];
static DEFINE_PER_CPU(struct perf_event *[OP_MAX_COUNTERS], events);
static DEFINE_PER_CPU(struct periods[OP_MAX_COUNTERS], periods_in_use);
static DEFINE_PER_CPU(u32, jitter_states);

/* ARM's software increments are counted to get exact figures. */
static bool is_exact(const struct perf_event_attr *attr)
{
	return (IS_ENABLED(CONFIG_ARM) || IS_ENABLED(CONFIG_ARM64)) &&
	       attr->type == PERF_TYPE_RAW && attr->config == OP_ARM_SOFTWARE_INCREMENT;
}

/* A PMU driver begins the next period before it calls this, so a change shows a sample later. */
static void counter_overflowed(struct perf_event *event, struct perf_sample_data *data,
			       struct pt_regs *regs)
{
	unsigned int counter = (uintptr_t)event->overflow_handler_context;
	struct periods *periods = this_cpu_ptr(&periods_in_use[counter]);

	op_log_sample(regs, counter, periods->running);
	if (is_exact(&event->attr))
		return;
	if (event->hw.interrupts == PERF_THROTTLED)
		op_period_double(counter);
	periods->running = periods->next;
	periods->next = op_period_next(counter);
	/* perf_event_period() sleeps. PMU drivers read this field whenever they begin a period. */
	event->hw.sample_period = op_jitter(this_cpu_ptr(&jitter_states), periods->next);
}

static struct perf_event *create_event(struct perf_event_attr attr, unsigned int cpu,
				       uintptr_t counter)
{
	struct perf_event *event;

	attr.size = sizeof(attr);
	attr.pinned = 1;
	attr.disabled = 1;
	event = perf_event_create_kernel_counter(&attr, cpu, NULL, counter_overflowed,
						 (void *)counter);
	if (!IS_ERR(event) || !(attr.exclude_kernel || attr.exclude_user))
		return event;
	/* This PMU may not know the modes; op_log_sample() filters in any case. */
	attr.exclude_kernel = 0;
	attr.exclude_user = 0;
	return perf_event_create_kernel_counter(&attr, cpu, NULL, counter_overflowed,
						(void *)counter);
}

static int perf_probe(struct op_pmu *pmu)
{
	const struct perf_event_attr cycles = {
		.type = PERF_TYPE_HARDWARE,
		.config = PERF_COUNT_HW_CPU_CYCLES,
		.sample_period = S32_MAX,
	};
	int error = op_arch.check_pmu ? op_arch.check_pmu() : 0;
	struct perf_event *event;

	if (error)
		return error;
	if (!op_arch.describe_pmu) {
		pr_info("perf: the module does not know this architecture's PMU; use opcontrol --source=perf\n");
		return -ENODEV;
	}
	cpus_read_lock();
	event = create_event(cycles, cpumask_first(cpu_online_mask), 0);
	cpus_read_unlock();
	if (PTR_ERR_OR_ZERO(event) == -EOPNOTSUPP) {
		pr_warn("perf: the PMU counts but never interrupts: its driver has no interrupt\n");
		return -ENXIO;
	}
	if (IS_ERR(event)) {
		pr_info("perf: the kernel has no PMU that counts cycles (%pe)\n", event);
		return -ENODEV;
	}
	perf_event_release_kernel(event);
	return op_arch.describe_pmu(pmu);
}

static int perf_setup(const struct op_counter *counters)
{
	unsigned int i;

	memset(attributes, 0, sizeof(attributes));
	for (i = 0; i < OP_MAX_COUNTERS; i++) {
		if (!counters[i].enabled)
			continue;
		if (op_arch.encode_event(&counters[i], &attributes[i])) {
			pr_err("counter %u: event %#lx or its unit mask is out of range\n", i,
			       counters[i].event);
			return -EINVAL;
		}
		attributes[i].sample_period = counters[i].count;
		attributes[i].exclude_kernel = !counters[i].kernel;
		attributes[i].exclude_user = !counters[i].user;
	}
	return 0;
}

static void perf_cpu_shutdown(unsigned int cpu)
{
	struct perf_event **own = per_cpu(events, cpu);
	unsigned int i;

	for (i = 0; i < OP_MAX_COUNTERS; i++) {
		if (own[i])
			perf_event_release_kernel(own[i]);
		own[i] = NULL;
	}
}

static int perf_cpu_setup(unsigned int cpu)
{
	unsigned int i;

	for (i = 0; i < OP_MAX_COUNTERS; i++) {
		struct perf_event *event;

		if (!attributes[i].sample_period)
			continue;
		event = create_event(attributes[i], cpu, i);
		if (IS_ERR(event)) {
			pr_err("counter %u: the PMU driver refuses it on CPU %u (%pe)\n", i, cpu,
			       event);
			perf_cpu_shutdown(cpu);
			/* ENOENT would read as if `buffer` did not exist. */
			return PTR_ERR(event) == -ENOENT ? -EINVAL : PTR_ERR(event);
		}
		per_cpu(events, cpu)[i] = event;
	}
	return 0;
}

static void perf_cpu_stop(unsigned int cpu)
{
	struct perf_event **own = per_cpu(events, cpu);
	unsigned int i;

	for (i = 0; i < OP_MAX_COUNTERS; i++)
		if (own[i])
			perf_event_disable(own[i]);
}

static int perf_cpu_start(unsigned int cpu)
{
	struct perf_event **own = per_cpu(events, cpu);
	unsigned int i;

	per_cpu(jitter_states, cpu) = get_random_u32();
	for (i = 0; i < OP_MAX_COUNTERS; i++) {
		unsigned long count = attributes[i].sample_period;

		if (!own[i])
			continue;
		/* An earlier start may have left a stretched period. */
		if (own[i]->hw.sample_period != count)
			perf_event_period(own[i], count);
		per_cpu(periods_in_use, cpu)[i] = (struct periods){ count, count };
		perf_event_enable(own[i]);
		if (READ_ONCE(own[i]->state) != PERF_EVENT_STATE_ACTIVE) {
			pr_err("counter %u: no hardware counter is free for it on CPU %u\n", i,
			       cpu);
			perf_cpu_stop(cpu);
			return -EBUSY;
		}
	}
	return 0;
}

const struct op_backend op_perf_backend = {
	.name = "perf",
	.raises_nmis = IS_ENABLED(CONFIG_X86),
	.probe = perf_probe,
	.setup = perf_setup,
	.cpu_setup = perf_cpu_setup,
	.cpu_shutdown = perf_cpu_shutdown,
	.cpu_start = perf_cpu_start,
	.cpu_stop = perf_cpu_stop,
	.backtrace = op_backtrace,
};
