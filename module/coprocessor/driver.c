// SPDX-License-Identifier: GPL-2.0-or-later
#include <linux/module.h>

#include "driver.h"
#include "oprofile_abi.h"
#include "oprofilefs.h"
#include "run.h"
#include "sync.h"
#include "units.h"

#define NAME_CHARACTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_-"

struct coprocessor_settings {
	unsigned long enabled;
	unsigned long alone;
	unsigned long count;
};

/* The run lock covers all of these. */
static const struct oprofile_coprocessor *registered;
static struct coprocessor_settings settings, in_effect;
static bool is_open;
static bool is_started;

/* Copies for oprofilefs, which may be read while a driver goes. Each text ends in a zero. */
static struct {
	char name[OPROFILE_COPROCESSOR_NAME_SIZE + 1];
	char event[OPROFILE_COPROCESSOR_NAME_SIZE + 1];
	atomic_long_t units;
	atomic_long_t default_count;
	atomic_long_t cpus_left_out;
} shown;

int op_coprocessor_create_files(struct dentry *root)
{
	static const struct op_fs_setting enabled = { "enabled", 0, 1 };
	static const struct op_fs_setting alone = { "alone", 0, 1 };
	static const struct op_fs_setting count = { "count", 0, LONG_MAX };
	struct dentry *folder = op_fs_create_folder(root, "coprocessor");
	int error = PTR_ERR_OR_ZERO(folder);

	settings = (struct coprocessor_settings){};
	if (!error)
		error = op_fs_create_text(folder, "name", shown.name);
	if (!error)
		error = op_fs_create_text(folder, "event", shown.event);
	if (!error)
		error = op_fs_create_statistic(folder, "units", &shown.units);
	if (!error)
		error = op_fs_create_statistic(folder, "default_count", &shown.default_count);
	if (!error)
		error = op_fs_create_statistic(folder, "cpus_left_out", &shown.cpus_left_out);
	if (!error)
		error = op_fs_create_setting(folder, &enabled, &settings.enabled);
	if (!error)
		error = op_fs_create_setting(folder, &alone, &settings.alone);
	if (!error)
		error = op_fs_create_setting(folder, &count, &settings.count);
	return error;
}

int op_coprocessor_open(void)
{
	int error;

	in_effect = settings;
	if (!in_effect.enabled)
		return 0;
	if (!registered || !try_module_get(registered->owner)) {
		pr_err("coprocessor/enabled is set, but no co-processor driver is loaded\n");
		return -ENODEV;
	}
	error = op_units_open(op_settings.cpu_buffer_size);
	if (error)
		module_put(registered->owner);
	is_open = !error;
	return error;
}

void op_coprocessor_close(void)
{
	if (!is_open)
		return;
	op_units_close();
	module_put(registered->owner);
	is_open = false;
}

bool op_coprocessor_takes_part(void)
{
	return is_open;
}

static int call_sync_hook(int (*hook)(void), const char *name)
{
	int answer = hook ? hook() : OPROFILE_SYNC_GENERIC;

	if (answer < 0)
		pr_err("%s: %s failed (%pe)\n", registered->name, name, ERR_PTR(answer));
	return answer;
}

static int end_sync(void)
{
	int answer;

	op_units_stop();
	answer = call_sync_hook(registered->sync_stop, "sync_stop");
	return min(answer, 0);
}

int op_coprocessor_start(bool *wants_cpus)
{
	unsigned long count;
	int answer, error;

	*wants_cpus = true;
	atomic_long_set(&shown.cpus_left_out, 0);
	if (!is_open)
		return 0;
	answer = call_sync_hook(registered->sync_start, "sync_start");
	if (answer < 0)
		return answer;
	op_units_start();
	count = in_effect.count ?: registered->default_count;
	error = registered->start(count);
	if (error) {
		pr_err("%s: cannot start at a count of %lu (%pe)\n", registered->name, count,
		       ERR_PTR(error));
		end_sync();
		return error;
	}
	is_started = true;
	*wants_cpus = answer != OPROFILE_SYNC_HANDLED && !in_effect.alone;
	atomic_long_set(&shown.cpus_left_out, !*wants_cpus);
	return 0;
}

int op_coprocessor_stop(void)
{
	if (!is_started)
		return 0;
	is_started = false;
	registered->stop();
	return end_sync();
}

void op_coprocessor_flush(void)
{
	if (is_started && registered->flush)
		registered->flush();
}

static bool is_name(const char *text)
{
	size_t length = text ? strspn(text, NAME_CHARACTERS) : 0;

	return length && length < OPROFILE_COPROCESSOR_NAME_SIZE && !text[length];
}

static int check_driver(const struct oprofile_coprocessor *driver)
{
	if (!is_name(driver->name) || !is_name(driver->event)) {
		pr_err("a co-processor's name and event must be 1 to %d letters, digits, _ or -\n",
		       OPROFILE_COPROCESSOR_NAME_SIZE - 1);
		return -EINVAL;
	}
	if (!driver->units || driver->units > OPROFILE_MAX_UNITS || !driver->default_count ||
	    driver->default_count > LONG_MAX || !driver->start || !driver->stop) {
		pr_err("%s needs 1 to %d units, a default count, start and stop\n", driver->name,
		       OPROFILE_MAX_UNITS);
		return -EINVAL;
	}
	if (registered) {
		pr_err("%s cannot be registered while %s is\n", driver->name, registered->name);
		return -EBUSY;
	}
	return 0;
}

int oprofile_coprocessor_register(const struct oprofile_coprocessor *driver)
{
	int error;

	mutex_lock(&op_run_lock);
	error = check_driver(driver) ?: op_units_init(driver);
	if (!error) {
		registered = driver;
		snprintf(shown.name, sizeof(shown.name), "%s\n", driver->name);
		snprintf(shown.event, sizeof(shown.event), "%s\n", driver->event);
		atomic_long_set(&shown.default_count, driver->default_count);
		atomic_long_set(&shown.units, driver->units);
	}
	mutex_unlock(&op_run_lock);
	return error;
}
EXPORT_SYMBOL_GPL(oprofile_coprocessor_register);

/* A run holds the driver's module, but its device can still be removed. */
void oprofile_coprocessor_unregister(const struct oprofile_coprocessor *driver)
{
	mutex_lock(&op_run_lock);
	if (!WARN_ON(driver != registered)) {
		op_coprocessor_stop();
		op_coprocessor_close();
		op_units_deinit();
		registered = NULL;
		memset(&shown, 0, sizeof(shown));
	}
	mutex_unlock(&op_run_lock);
	op_sync_dump();
}
EXPORT_SYMBOL_GPL(oprofile_coprocessor_unregister);
