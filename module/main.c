// SPDX-License-Identifier: GPL-2.0-or-later
/* Loading and unloading: the parameters, and the choice of a back end. */
#include <linux/module.h>

#include "backend.h"
#include "backend/jitter.h"
#include "mapping.h"
#include "oprofilefs.h"
#include "run.h"

static char *backend = "auto";
module_param(backend, charp, 0444);
MODULE_PARM_DESC(backend, "where interrupts come from: auto, armv7, perf or timer");

static bool timer;
module_param(timer, bool, 0444);
MODULE_PARM_DESC(timer, "the same as backend=timer");

bool op_jitter_is_on __read_mostly = true;
module_param_named(jitter, op_jitter_is_on, bool, 0644);
MODULE_PARM_DESC(jitter, "vary each sampling period at random (default: 1)");

static char *watch_mappings = "auto";
module_param(watch_mappings, charp, 0444);
MODULE_PARM_DESC(watch_mappings, "hook changes of address spaces: auto, always or never");

static bool boot;
module_param(boot, bool, 0444);
MODULE_PARM_DESC(boot, "sample from now on, for the first reader to collect");

static unsigned long boot_count = 1000000;
module_param(boot_count, ulong, 0444);
MODULE_PARM_DESC(boot_count, "with boot=1: cycles, or a timer's nanoseconds, for each sample");

static unsigned long boot_buffer_size = SZ_1M;
module_param(boot_buffer_size, ulong, 0444);
MODULE_PARM_DESC(boot_buffer_size, "with boot=1: the words that its samples may fill");

/* In the order that `auto` tries them. */
static const struct op_backend *const backends[] = {
#ifdef CONFIG_CPU_V7
	&op_armv7_backend,
#endif
#ifdef CONFIG_PERF_EVENTS
	&op_perf_backend,
#endif
	&op_timer_backend,
};

static int __init choose_backend(void)
{
	const char *wanted = timer ? "timer" : backend;
	bool any = sysfs_streq(wanted, "auto");
	unsigned int i;
	int error = 0;

	if (timer && !sysfs_streq(backend, "auto") && !sysfs_streq(backend, "timer")) {
		pr_err("timer=1 contradicts backend=%s\n", backend);
		return -EINVAL;
	}
	for (i = 0; i < ARRAY_SIZE(backends); i++) {
		if (!any && !sysfs_streq(wanted, backends[i]->name))
			continue;
		error = op_run_init(backends[i]);
		if (!error)
			return 0;
	}
	if (error) {
		pr_err("backend=%s is not usable (%pe); try backend=auto\n", wanted,
		       ERR_PTR(error));
		return error;
	}
	pr_err("this build has no backend=%s; try backend=auto\n", wanted);
	return -EINVAL;
}

static int __init check_boot_parameter(const char *name, unsigned long value, unsigned long least,
				       unsigned long most)
{
	if (value >= least && value <= most)
		return 0;
	pr_err("%s must be from %lu to %lu\n", name, least, most);
	return -EINVAL;
}

static int __init oprofile_init(void)
{
	int error;

	error = op_mapping_choose_watch(watch_mappings);
	if (error)
		return error;
	if (check_boot_parameter("boot_count", boot_count, OP_LEAST_TIMER_PERIOD,
				 OP_MOST_TIMER_PERIOD) ||
	    check_boot_parameter("boot_buffer_size", boot_buffer_size, OP_LEAST_BUFFER_SIZE,
				 OP_MOST_BUFFER_SIZE))
		return -EINVAL;
	error = choose_backend();
	if (error)
		return error;
	error = boot ? op_run_start_at_load(boot_count, boot_buffer_size) : 0;
	if (!error)
		error = op_fs_register();
	if (error) {
		op_run_deinit();
		return error;
	}
	pr_info("using the %s back end for %s\n", op_run.backend->name, op_run.pmu.cpu_type);
	return 0;
}

/* A mount holds the module and an open `buffer` holds the mount, so there is no reader. */
static void __exit oprofile_exit(void)
{
	op_fs_unregister();
	op_run_deinit();
}

module_init(oprofile_init);
module_exit(oprofile_exit);
MODULE_DESCRIPTION("System-wide sampling profiler with OProfile's interface");
MODULE_LICENSE("GPL");
