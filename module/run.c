// SPDX-License-Identifier: GPL-2.0-or-later
#include <linux/cpu.h>
#include <linux/delay.h>
#include <linux/smp.h>

#include "coprocessor/driver.h"
#include "cpu_buffer.h"
#include "period.h"
#include "run.h"
#include "stats.h"
#include "sync.h"

#define DEFAULT_TIMER_HZ 997

#define CHECK_PERIOD_CYCLES 1000000
#define CHECK_STEP_MICROSECONDS 100
#define CHECK_STEPS 5000

/* These call an optional operation of the back end. */
#define CALL(operation, ...) \
	(op_run.backend->operation ? op_run.backend->operation(__VA_ARGS__) : 0)
#define UNDO(operation) (op_run.backend->operation ? op_run.backend->operation() : (void)0)

/* A state that every online CPU is in, or none. */
struct cpu_stage {
	int (*enter)(unsigned int cpu);
	void (*leave)(unsigned int cpu);
	/* These two change with CPU hotplug locked out, or from its callbacks. */
	bool active;
	struct cpumask entered;
};

struct op_settings op_settings = { .timer_period = NSEC_PER_SEC / DEFAULT_TIMER_HZ };
struct op_run op_run __read_mostly;

DEFINE_MUTEX(op_run_lock);
static bool is_open;
static bool is_started;
static struct cpu_stage set_up;
static struct cpu_stage started;
static int hotplug_state;

static int stage_enter_cpu(struct cpu_stage *stage, unsigned int cpu)
{
	int error = stage->enter ? stage->enter(cpu) : 0;

	if (!error)
		cpumask_set_cpu(cpu, &stage->entered);
	return error;
}

static void stage_leave_cpu(struct cpu_stage *stage, unsigned int cpu)
{
	if (cpumask_test_and_clear_cpu(cpu, &stage->entered) && stage->leave)
		stage->leave(cpu);
}

static void stage_leave(struct cpu_stage *stage)
{
	unsigned int cpu;

	cpus_read_lock();
	WRITE_ONCE(stage->active, false);
	for_each_cpu(cpu, &stage->entered)
		stage_leave_cpu(stage, cpu);
	cpus_read_unlock();
}

static int stage_enter(struct cpu_stage *stage)
{
	unsigned int cpu;
	int error = 0;

	cpus_read_lock();
	for_each_online_cpu(cpu) {
		error = stage_enter_cpu(stage, cpu);
		if (error)
			break;
	}
	WRITE_ONCE(stage->active, !error);
	cpus_read_unlock();
	if (error)
		stage_leave(stage);
	return error;
}

/* A profiler's failure is no reason to keep a CPU offline. */
static int cpu_comes(unsigned int cpu)
{
	int error = 0;

	if (set_up.active)
		error = stage_enter_cpu(&set_up, cpu);
	if (!error && started.active)
		error = stage_enter_cpu(&started, cpu);
	if (error)
		pr_err("CPU %u came online, but is not sampled (%pe)\n", cpu, ERR_PTR(error));
	return 0;
}

static int cpu_goes(unsigned int cpu)
{
	stage_leave_cpu(&started, cpu);
	stage_leave_cpu(&set_up, cpu);
	return 0;
}

static int set_up_cpu(unsigned int cpu)
{
	return op_cpu_buffer_allocate(cpu) ?: CALL(cpu_setup, cpu);
}

static unsigned int counters_in_use(void)
{
	unsigned int i, count = 0;

	for (i = 0; i < OP_MAX_COUNTERS; i++)
		count += !!op_run.counters[i].enabled;
	return count;
}

static int start_cpu(unsigned int cpu)
{
	unsigned int i;

	if (!cpumask_test_cpu(cpu, &set_up.entered))
		return -ENODEV;
	for (i = 0; i < OP_MAX_COUNTERS; i++)
		op_period_init(cpu, i, op_run.counters[i].count, counters_in_use());
	return CALL(cpu_start, cpu);
}

static int backend_setup(void)
{
	int error = CALL(setup, op_run.counters);

	if (error)
		return error;
	error = stage_enter(&set_up);
	if (error)
		UNDO(shutdown);
	return error;
}

static void backend_shutdown(void)
{
	stage_leave(&set_up);
	UNDO(shutdown);
}

/*
 * Handlers run with interrupts off, so an IPI waits for the last of them. A grace period would too,
 * but on PREEMPT_RT a real-time task can hold that up for good.
 */
static void backend_stop(void)
{
	stage_leave(&started);
	UNDO(stop);
	kick_all_cpus_sync();
}

static int backend_start(void)
{
	int error = CALL(start);

	if (error)
		return error;
	error = stage_enter(&started);
	if (error)
		backend_stop();
	return error;
}

/* An idle CPU counts no cycles. */
static void burn_cycles(void *unused)
{
	udelay(CHECK_STEP_MICROSECONDS);
}

/* Counting steps, not time, keeps a guest that the host held up from failing the check. */
static int await_sample(unsigned int cpu)
{
	unsigned int step;

	for (step = 0; step < CHECK_STEPS; step++) {
		if (atomic_long_read(&per_cpu(op_cpu_stats, cpu).received))
			return 0;
		smp_call_function_single(cpu, burn_cycles, NULL, true);
		cond_resched();
	}
	pr_warn("%s: the PMU counts but never interrupts on CPU %u; check its interrupt line\n",
		op_run.backend->name, cpu);
	return -ENXIO;
}

static int await_sample_on_each_cpu(void)
{
	unsigned int cpu;
	int error = 0;

	cpus_read_lock();
	for_each_online_cpu(cpu) {
		error = await_sample(cpu);
		if (error)
			break;
	}
	cpus_read_unlock();
	return error;
}

static struct op_counter cycle_counter(unsigned long count)
{
	return (struct op_counter){
		.enabled = 1,
		.event = op_run.pmu.cycles_event,
		.count = count,
		.kernel = 1,
		.user = 1,
	};
}

/* A short run on cycles. There are no buffers, so its samples are only counted. */
static int check_interrupts(void)
{
	int error;

	op_run.counters[0] = cycle_counter(CHECK_PERIOD_CYCLES);
	error = backend_setup();
	if (error)
		return error;
	error = backend_start();
	if (!error) {
		error = await_sample_on_each_cpu();
		backend_stop();
	}
	backend_shutdown();
	op_stats_reset();
	return error;
}

int op_run_init(const struct op_backend *backend)
{
	int error;

	op_run = (struct op_run){ .backend = backend };
	set_up = (struct cpu_stage){ .enter = set_up_cpu, .leave = backend->cpu_shutdown };
	started = (struct cpu_stage){ .enter = start_cpu, .leave = backend->cpu_stop };

	error = backend->probe(&op_run.pmu);
	if (error)
		return error;
	hotplug_state = cpuhp_setup_state_nocalls(CPUHP_AP_ONLINE_DYN, "oprofile:online", cpu_comes,
						  cpu_goes);
	if (hotplug_state < 0) {
		UNDO(remove);
		return hotplug_state;
	}
	error = op_run.pmu.counters ? check_interrupts() : 0;
	if (error)
		op_run_deinit();
	return error;
}

static int apply_settings(const struct op_settings *settings)
{
	unsigned int i;

	op_run.stack_size = op_run.backend->backtrace ? ALIGN(settings->stack_size, 8) : 0;
	if (!op_run.pmu.counters) {
		op_run.counters[0] = (struct op_counter){ .enabled = 1, .kernel = 1, .user = 1 };
		return 0;
	}
	memcpy(op_run.counters, settings->counters, sizeof(settings->counters));
	for (i = 0; i < op_run.pmu.counters; i++) {
		const struct op_counter *counter = &op_run.counters[i];

		if (counter->enabled && !(counter->count && (counter->kernel || counter->user))) {
			pr_err("counter %u needs a count, and kernel or user set to 1\n", i);
			return -EINVAL;
		}
	}
	return 0;
}

/* Buffers that hold a boot's samples stay until a reader has begun to take them. */
static void release_buffers(void)
{
	if (op_run.holds_boot_samples)
		return;
	op_sync_deinit();
	op_run.counters[OPROFILE_BOOT_COUNTER].enabled = 0;
}

static int open_locked(const struct op_settings *settings)
{
	int error;
	int mode;

	error = apply_settings(settings);
	if (error)
		return error;
	error = op_run.holds_boot_samples ? op_sync_resize(settings) : op_sync_init(settings);
	if (error)
		return error;
	mode = op_run.backend->sync_start ? op_run.backend->sync_start() : OPROFILE_SYNC_GENERIC;
	if (mode < 0) {
		error = mode;
		goto release_buffers;
	}
	op_sync_set_mode(mode);
	error = backend_setup();
	if (error)
		goto stop_backend_sync;
	error = op_coprocessor_open();
	if (error)
		goto shut_backend_down;
	is_open = true;
	return 0;

shut_backend_down:
	backend_shutdown();
stop_backend_sync:
	UNDO(sync_stop);
release_buffers:
	release_buffers();
	return error;
}

static int stop_locked(void)
{
	int error;

	if (!is_started)
		return 0;
	WRITE_ONCE(is_started, false);
	if (started.active)
		backend_stop();
	error = op_coprocessor_stop();
	op_sync_stop();
	op_stats_report_throttling();
	return error;
}

static void close_locked(void)
{
	stop_locked();
	op_coprocessor_close();
	backend_shutdown();
	UNDO(sync_stop);
	release_buffers();
	is_open = false;
	WRITE_ONCE(op_run.is_boot, false);
}

int op_run_open(void)
{
	int error;

	mutex_lock(&op_run_lock);
	if (op_run.is_boot)
		close_locked();
	error = is_open ? -EBUSY : open_locked(&op_settings);
	mutex_unlock(&op_run_lock);
	return error;
}

void op_run_close(void)
{
	mutex_lock(&op_run_lock);
	close_locked();
	mutex_unlock(&op_run_lock);
}

void op_run_deinit(void)
{
	mutex_lock(&op_run_lock);
	if (op_run.is_boot)
		close_locked();
	if (op_run.holds_boot_samples) {
		op_sync_hand_over();
		release_buffers();
	}
	mutex_unlock(&op_run_lock);
	cpuhp_remove_state_nocalls(hotplug_state);
	UNDO(remove);
}

static int start_locked(const struct op_settings *settings)
{
	bool wants_cpus;
	int error;

	if (!is_open)
		return -EINVAL;
	if (is_started)
		return 0;
	if (!counters_in_use() && !op_coprocessor_takes_part()) {
		pr_err("no counter was enabled when the buffer was opened\n");
		return -EINVAL;
	}
	op_run.backtrace_depth = op_run.backend->backtrace ? settings->backtrace_depth : 0;
	if (!op_run.pmu.counters)
		op_run.counters[0].count = settings->timer_period;
	op_stats_reset();
	op_sync_start();
	WRITE_ONCE(is_started, true);
	error = op_coprocessor_start(&wants_cpus);
	if (!error && wants_cpus && counters_in_use())
		error = backend_start();
	if (error)
		stop_locked();
	return error;
}

int op_run_start(void)
{
	int error;

	mutex_lock(&op_run_lock);
	error = op_run.is_boot ? -EINVAL : start_locked(&op_settings);
	if (!error)
		op_sync_hand_over();
	mutex_unlock(&op_run_lock);
	return error;
}

int op_run_start_at_load(unsigned long count, unsigned long buffer_size)
{
	struct op_settings settings = {
		.buffer_size = buffer_size,
		.cpu_buffer_size = OP_DEFAULT_CPU_BUFFER_SIZE,
		.timer_period = count,
		.counters = { cycle_counter(count) },
	};
	int error;

	mutex_lock(&op_run_lock);
	error = open_locked(&settings);
	if (!error) {
		op_run.counters[OPROFILE_BOOT_COUNTER] = cycle_counter(count);
		op_run.boot_start_ns = ktime_get_ns();
		op_run.is_boot = true;
		WRITE_ONCE(op_run.holds_boot_samples, true);
		error = start_locked(&settings);
	}
	mutex_unlock(&op_run_lock);
	return error;
}

int op_run_stop(void)
{
	int error;

	mutex_lock(&op_run_lock);
	error = stop_locked();
	mutex_unlock(&op_run_lock);
	return error;
}

void op_run_dump(void)
{
	mutex_lock(&op_run_lock);
	op_coprocessor_flush();
	mutex_unlock(&op_run_lock);
	op_sync_dump();
}

bool op_run_is_started(void)
{
	return READ_ONCE(is_started) && !READ_ONCE(op_run.is_boot);
}

int op_run_change_setting(unsigned long *setting, unsigned long value)
{
	int error = 0;

	mutex_lock(&op_run_lock);
	if (op_run_is_started())
		error = -EBUSY;
	else
		WRITE_ONCE(*setting, value);
	mutex_unlock(&op_run_lock);
	return error;
}
