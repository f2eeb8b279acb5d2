// SPDX-License-Identifier: GPL-2.0-or-later
/*
 * Plays what QEMU's hardware does not, for the guest tests. Each action is a write to a file in
 * /sys/module/optest/parameters, and happens on the writer's CPU.
 */
#include <linux/cpu_pm.h>
#include <linux/hrtimer.h>
#include <linux/interrupt.h>
#include <linux/module.h>
#include <linux/of.h>
#include <linux/of_irq.h>
#include <linux/perf_event.h>

typedef int action_function(unsigned int argument);

static int perform(const char *text, const struct kernel_param *parameter)
{
	unsigned int argument;

	return kstrtouint(text, 0, &argument) ?: ((action_function *)parameter->arg)(argument);
}

static const struct kernel_param_ops action_operations = { .set = perform };

#define ACTION(name) module_param_cb(name, &action_operations, (void *)optest_##name, 0200)

/* Counts the ticks that it sees, and so not those that pass while a busy host holds it up. */
static __always_inline void spin(unsigned int milliseconds)
{
	unsigned long ticks = msecs_to_jiffies(milliseconds);

	while (ticks--) {
		unsigned long now = jiffies;

		while (jiffies == now)
			barrier();
	}
}

static noinline int optest_spin(unsigned int milliseconds)
{
	spin(milliseconds);
	return 0;
}
ACTION(spin);

static unsigned int init_spin;
module_param(init_spin, uint, 0);

static int __init optest_spin_at_load(void)
{
	spin(init_spin);
	return 0;
}
module_init(optest_spin_at_load);

static noinline int optest_warn(unsigned int really)
{
	WARN_ON(really);
	return 0;
}
ACTION(warn);

#ifdef CONFIG_ARM
#define PMCR "c12, 0"
#define PMCNTENCLR "c12, 2"
#define PMOVSR "c12, 3"
#define PMSWINC "c12, 4"
#define PMSELR "c12, 5"
#define PMCCNTR "c13, 0"
#define PMXEVTYPER "c13, 1"
#define PMXEVCNTR "c13, 2"
#define PMINTENSET "c14, 1"
#define PMINTENCLR "c14, 2"

#define pmu_read(reg, value) asm volatile("mrc p15, 0, %0, c9, " reg : "=r"(value))
#define pmu_write(reg, value) asm volatile("mcr p15, 0, %0, c9, " reg "; isb" : : "r"(value))

/* Raises the software-increment event that many times, on every counter that is set to it. */
static noinline int optest_increment(unsigned int times)
{
	while (times--)
		pmu_write(PMSWINC, 0x7fffffff);
	return 0;
}
ACTION(increment);

/*
 * Leaves the PMU as a real core's is after a power-down: off, and full of noise. With 0 nobody is
 * told, which is how it would go without a driver that saves and restores.
 */
static int optest_power_down(unsigned int announce)
{
	u32 control, counter;

	local_irq_disable();
	if (announce)
		cpu_pm_enter();
	pmu_read(PMCR, control);
	pmu_write(PMCR, 0);
	pmu_write(PMCNTENCLR, ~0);
	pmu_write(PMINTENCLR, ~0);
	pmu_write(PMCCNTR, 0x12345678);
	for (counter = 0; counter < (control >> 11 & 0x1f); counter++) {
		pmu_write(PMSELR, counter);
		pmu_write(PMXEVTYPER, 0x5a);
		pmu_write(PMXEVCNTR, 0x2468ace0);
	}
	if (announce)
		cpu_pm_exit();
	local_irq_enable();
	return 0;
}
ACTION(power_down);

#define WIRE_POLL_NANOSECONDS 300000

static DEFINE_PER_CPU(struct hrtimer, wires);
static DEFINE_PER_CPU(int, wired_irq);

static enum hrtimer_restart poll_wire(struct hrtimer *timer)
{
	u32 overflowed, enabled;

	pmu_read(PMOVSR, overflowed);
	pmu_read(PMINTENSET, enabled);
	if (overflowed & enabled)
		irq_set_irqchip_state(__this_cpu_read(wired_irq), IRQCHIP_STATE_PENDING, true);
	hrtimer_forward_now(timer, WIRE_POLL_NANOSECONDS);
	return HRTIMER_RESTART;
}

/* Connects this CPU's overflows to the SPI that the device tree lists at that index. */
static int optest_wire(unsigned int index)
{
	struct device_node *node = of_find_node_by_path("/pmu");
	int irq = of_irq_get(node, index);
	struct hrtimer *timer;

	of_node_put(node);
	if (irq <= 0)
		return -ENXIO;
	/* The timers run until the guest ends. */
	__module_get(THIS_MODULE);
	timer = get_cpu_ptr(&wires);
	__this_cpu_write(wired_irq, irq);
	hrtimer_setup(timer, poll_wire, CLOCK_MONOTONIC, HRTIMER_MODE_REL_PINNED);
	hrtimer_start(timer, WIRE_POLL_NANOSECONDS, HRTIMER_MODE_REL_PINNED);
	put_cpu_ptr(&wires);
	return 0;
}
ACTION(wire);
#endif

static struct perf_event *hogs[32];

/* Takes that many hardware counters of the last CPU, as another profiler might. 0 gives them back.
 */
static int optest_hog(unsigned int count)
{
	struct perf_event_attr attr = {
		.type = PERF_TYPE_HARDWARE,
		.size = sizeof(attr),
		.config = PERF_COUNT_HW_CPU_CYCLES,
		.pinned = 1,
	};
	unsigned int i;

	for (i = 0; i < ARRAY_SIZE(hogs); i++) {
		if (!IS_ERR_OR_NULL(hogs[i]))
			perf_event_release_kernel(hogs[i]);
		hogs[i] = NULL;
		if (i < count)
			hogs[i] = perf_event_create_kernel_counter(
				&attr, cpumask_last(cpu_online_mask), NULL, NULL, NULL);
	}
	return PTR_ERR_OR_ZERO(hogs[0]);
}
ACTION(hog);

static void __exit optest_exit(void)
{
	optest_hog(0);
}
module_exit(optest_exit);

MODULE_DESCRIPTION("Fakes hardware events for the tests of oprofile.ko");
MODULE_LICENSE("GPL");
