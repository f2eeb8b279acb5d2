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

static int __init oprofile_init(void)
{
	int error;

	error = op_mapping_choose_watch(watch_mappings);
	if (error)
		return error;
	error = choose_backend();
	if (error)
		return error;
	error = op_fs_register();
	if (error) {
		op_run_deinit();
		return error;
	}
	pr_info("using the %s back end for %s\n", op_run.backend->name, op_run.pmu.cpu_type);
	return 0;
}

/* A mount holds the module and an open `buffer` holds the mount, so nothing is running. */
static void __exit oprofile_exit(void)
{
	op_fs_unregister();
	op_run_deinit();
}

module_init(oprofile_init);
module_exit(oprofile_exit);
MODULE_DESCRIPTION("System-wide sampling profiler with OProfile's interface");
MODULE_LICENSE("GPL");
