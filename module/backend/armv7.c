// SPDX-License-Identifier: GPL-2.0-or-later
/*
 * The back end that drives the ARMv7 PMU itself. A counter is loaded with minus its period, and
 * interrupts when it wraps. Each CPU's state is only touched on that CPU, with interrupts off.
 */
#include <asm/cputype.h>
#include <asm/irq_regs.h>
#include <linux/cpu_pm.h>

#include "arch/arm_pmu.h"
#include "armv7.h"
#include "jitter.h"
#include "period.h"

#define EVENT_CYCLES 0x11
#define ALL_COUNTERS U32_MAX
/* In the Secure Debug Enable Register: permits non-invasive debug of secure user mode. */
#define SDER_SUNIDEN BIT(1)

/* Leaves room for the jitter. */
#define MAX_PERIOD S32_MAX

/*
 * A period that is shorter than the way in and out of the interrupt would leave the CPU no time
 * for anything else. It shows as overflows that are half a period late, many in a row. Longer
 * periods than STORM_MAX_PERIOD cannot be the cause.
 */
#define STORM_OVERFLOWS 16
#define STORM_MAX_PERIOD 200000

struct counter_state {
	/* That of the next overflow, before jitter. */
	u32 period;
	u32 late_overflows;
	u32 jitter;
	/* While the CPU is powered down. */
	u32 saved_value;
};

struct cpu_state {
	bool running;
	u32 saved_user_enable;
	struct counter_state counters[OP_MAX_COUNTERS];
};

static DEFINE_PER_CPU(struct cpu_state, cpu_states);
static const struct op_pmu *pmu_description;

/* The run's settings. */
static const struct op_counter *settings;
static unsigned long used_counters;
static u32 used_bits;

#define for_each_used_counter(counter) for_each_set_bit(counter, &used_counters, OP_MAX_COUNTERS)

/* PMUv1, as in the Cortex-A8 and A9, counts in every mode. */
static bool has_mode_filter(void)
{
	u32 version = read_cpuid_ext(CPUID_EXT_DFR0) >> 24 & 0xf;

	return version >= 2 && version != 0xf;
}

/* Software increments are counted to get exact figures, and cannot come from an interrupt. */
static bool is_exact(unsigned int counter)
{
	return counter != CYCLE_COUNTER && settings[counter].event == OP_ARM_SOFTWARE_INCREMENT;
}

static void program_event(unsigned int counter)
{
	const struct op_counter *wanted = &settings[counter];
	u32 event = wanted->event == OP_ARM_CYCLES ? EVENT_CYCLES : wanted->event;
	u32 filter = 0;

	if (has_mode_filter())
		filter = (wanted->kernel ? 0 : PMXEVTYPER_EXCLUDE_KERNEL) |
			 (wanted->user ? 0 : PMXEVTYPER_EXCLUDE_USER);
	if (counter != CYCLE_COUNTER) {
		pmu_select(counter - 1);
		pmu_write(PMXEVTYPER, filter | event);
	} else if (has_mode_filter()) {
		pmu_select(PMSELR_CYCLE_FILTER);
		pmu_write(PMXEVTYPER, filter);
	}
}

static void set_control(u32 value)
{
	isb();
	pmu_write(PMCR, value);
	isb();
}

/*
 * Where Linux runs in the secure state, as on i.MX, event counters stand still until this bit is
 * set. In the other state the register is undefined, so only the device tree can ask for it.
 */
static void permit_user_counting(void)
{
	asm volatile("mcr p15, 0, %0, c1, c1, 1" : : "r"(sder_read() | SDER_SUNIDEN));
}

/* Assumes nothing of the registers: they hold noise after a power-down. */
static void reset_pmu(void)
{
	if (op_armv7_needs_secure_access)
		permit_user_counting();
	set_control(0);
	pmu_write(PMCNTENCLR, ALL_COUNTERS);
	pmu_write(PMINTENCLR, ALL_COUNTERS);
	pmu_write(PMOVSR, ALL_COUNTERS);
	isb();
}

static void load_pmu(const struct cpu_state *state)
{
	unsigned int counter;

	reset_pmu();
	for_each_used_counter(counter) {
		program_event(counter);
		pmu_write_counter(counter, state->counters[counter].saved_value);
	}
	pmu_write(PMINTENSET, used_bits);
	pmu_write(PMCNTENSET, used_bits);
	set_control(PMCR_ENABLE);
}

/* An overflow flag cannot be set again, so a counter that has one is left an event short of it. */
static void save_pmu(struct cpu_state *state)
{
	unsigned int counter;
	u32 overflowed;

	set_control(0);
	overflowed = pmu_read(PMOVSR);
	for_each_used_counter(counter)
		state->counters[counter].saved_value =
			overflowed & pmu_counter_bit(counter) ? U32_MAX : pmu_read_counter(counter);
	state->saved_user_enable = pmu_read(PMUSERENR);
	reset_pmu();
}

static void calm_storm(struct counter_state *state, unsigned int counter, u32 lateness)
{
	if (lateness < state->period / 2 || state->period > STORM_MAX_PERIOD) {
		state->late_overflows = 0;
	} else if (++state->late_overflows == STORM_OVERFLOWS) {
		state->late_overflows = 0;
		op_period_double(counter);
	}
}

/* What was counted since the overflow goes toward the next period, so that none of it is lost. */
static __always_inline void handle_overflow(struct cpu_state *cpu, struct pt_regs *regs,
					    unsigned int counter)
{
	struct counter_state *state = &cpu->counters[counter];
	u32 lateness = pmu_read_counter(counter);
	u32 period = state->period;

	op_log_sample(regs, counter, period);
	if (is_exact(counter)) {
		for (; lateness >= period; lateness -= period)
			op_log_sample(regs, counter, period);
	} else {
		calm_storm(state, counter, lateness);
		state->period = op_period_next(counter);
		period = op_jitter(&state->jitter, state->period);
	}
	pmu_write_counter(counter, (lateness < period ? lateness : 0) - period);
}

/* The counters stand still meanwhile, so that the handler is not part of the profile. */
static irqreturn_t pmu_interrupt(int irq, void *unused)
{
	struct cpu_state *cpu = this_cpu_ptr(&cpu_states);
	struct pt_regs *regs = get_irq_regs();
	u32 overflowed = pmu_read(PMOVSR);

	if (!overflowed)
		return IRQ_NONE;
	pmu_write(PMOVSR, overflowed);
	if (!cpu->running)
		return IRQ_HANDLED;

	set_control(0);
	overflowed &= used_bits;
	if (overflowed & CYCLE_COUNTER_BIT)
		handle_overflow(cpu, regs, CYCLE_COUNTER);
	for (overflowed &= ~CYCLE_COUNTER_BIT; overflowed; overflowed &= overflowed - 1)
		handle_overflow(cpu, regs, __ffs(overflowed) + 1);
	set_control(PMCR_ENABLE);
	return IRQ_HANDLED;
}

/* A core that powers down in idle loses all of its PMU's state. */
static int power_changes(struct notifier_block *block, unsigned long action, void *unused)
{
	struct cpu_state *state = this_cpu_ptr(&cpu_states);

	if (!state->running)
		return NOTIFY_DONE;
	if (action == CPU_PM_ENTER) {
		save_pmu(state);
	} else if (action == CPU_PM_EXIT || action == CPU_PM_ENTER_FAILED) {
		pmu_write(PMUSERENR, state->saved_user_enable);
		load_pmu(state);
	}
	return NOTIFY_OK;
}

static struct notifier_block power_notifier = { .notifier_call = power_changes };

static int armv7_probe(struct op_pmu *pmu)
{
	int error = op_armv7_irq_init(pmu_interrupt);

	if (error)
		return error;
	pmu_description = pmu;
	error = op_arm_describe_pmu(pmu);
	if (error)
		op_armv7_irq_deinit();
	return error;
}

static int armv7_create_files(struct dentry *root)
{
	return op_armv7_create_registers_file(root, pmu_description);
}

static int check_counter(unsigned int counter, const struct op_counter *wanted)
{
	if (wanted->event > U8_MAX) {
		pr_err("counter %u: ARMv7 has no event %#lx\n", counter, wanted->event);
		return -EINVAL;
	}
	if (counter == CYCLE_COUNTER && wanted->event != OP_ARM_CYCLES &&
	    wanted->event != EVENT_CYCLES) {
		pr_err("counter 0 counts only cycles, which are event %#x\n", OP_ARM_CYCLES);
		return -EINVAL;
	}
	return 0;
}

static int armv7_setup(const struct op_counter *counters)
{
	unsigned int i;

	/* The `count` files take nothing above LONG_MAX. */
	BUILD_BUG_ON(LONG_MAX > MAX_PERIOD);
	settings = counters;
	used_counters = 0;
	used_bits = 0;
	for (i = 0; i < pmu_description->counters; i++) {
		if (!counters[i].enabled)
			continue;
		if (check_counter(i, &counters[i]))
			return -EINVAL;
		__set_bit(i, &used_counters);
		used_bits |= pmu_counter_bit(i);
	}
	return 0;
}

static void stop_here(void *unused)
{
	this_cpu_ptr(&cpu_states)->running = false;
	reset_pmu();
}

static int armv7_cpu_setup(unsigned int cpu)
{
	smp_call_function_single(cpu, stop_here, NULL, true);
	return op_armv7_irq_enable(cpu);
}

static int armv7_start(void)
{
	return cpu_pm_register_notifier(&power_notifier);
}

static void armv7_stop(void)
{
	cpu_pm_unregister_notifier(&power_notifier);
}

static void start_here(void *unused)
{
	struct cpu_state *state = this_cpu_ptr(&cpu_states);

	load_pmu(state);
	state->running = true;
}

static int armv7_cpu_start(unsigned int cpu)
{
	struct cpu_state *state = per_cpu_ptr(&cpu_states, cpu);
	unsigned int counter;

	for_each_used_counter(counter)
		state->counters[counter] = (struct counter_state){
			.period = settings[counter].count,
			.jitter = get_random_u32(),
			.saved_value = -settings[counter].count,
		};
	return smp_call_function_single(cpu, start_here, NULL, true);
}

static void armv7_cpu_stop(unsigned int cpu)
{
	smp_call_function_single(cpu, stop_here, NULL, true);
}

const struct op_backend op_armv7_backend = {
	.name = "armv7",
	.probe = armv7_probe,
	.remove = op_armv7_irq_deinit,
	.create_files = armv7_create_files,
	.setup = armv7_setup,
	.cpu_setup = armv7_cpu_setup,
	.cpu_shutdown = op_armv7_irq_disable,
	.start = armv7_start,
	.stop = armv7_stop,
	.cpu_start = armv7_cpu_start,
	.cpu_stop = armv7_cpu_stop,
	.backtrace = op_backtrace,
};
