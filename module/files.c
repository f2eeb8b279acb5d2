// SPDX-License-Identifier: GPL-2.0-or-later
/* The files of oprofilefs that every back end has. See docs/internals/oprofilefs.md. */
#include <linux/capability.h>
#include <linux/compat.h>
#include <linux/poll.h>
#include <linux/sizes.h>

#include "cookie.h"
#include "coprocessor/driver.h"
#include "event_buffer.h"
#include "mapping.h"
#include "oprofilefs.h"
#include "run.h"
#include "stats.h"
#include "sync.h"
#include "user_stack.h"

#define DEFAULT_BUFFER_SIZE 131072
#define DEFAULT_WATERSHED 32768

struct setting_file {
	struct op_fs_setting setting;
	size_t offset;
};

#define SETTING(type, name, minimum, maximum)                     \
	{                                                         \
		{ #name, minimum, maximum }, offsetof(type, name) \
	}

static const struct setting_file general_settings[] = {
	SETTING(struct op_settings, buffer_size, OP_LEAST_BUFFER_SIZE, OP_MOST_BUFFER_SIZE),
	SETTING(struct op_settings, buffer_watershed, 0, OP_MOST_BUFFER_SIZE - 1),
	SETTING(struct op_settings, cpu_buffer_size, 16, SZ_1M),
	SETTING(struct op_settings, backtrace_depth, 0, OP_MAX_BACKTRACE_DEPTH),
	{},
};

static const struct setting_file stack_settings[] = {
	SETTING(struct op_settings, stack_size, 0, OP_MAX_STACK_SIZE),
	{},
};

static const struct setting_file timer_settings[] = {
	SETTING(struct op_settings, timer_period, OP_LEAST_TIMER_PERIOD, OP_MOST_TIMER_PERIOD),
	{},
};

static const struct setting_file counter_settings[] = {
	SETTING(struct op_counter, enabled, 0, ULONG_MAX),
	SETTING(struct op_counter, event, 0, ULONG_MAX),
	SETTING(struct op_counter, count, 0, LONG_MAX),
	SETTING(struct op_counter, unit_mask, 0, ULONG_MAX),
	SETTING(struct op_counter, kernel, 0, ULONG_MAX),
	SETTING(struct op_counter, user, 0, ULONG_MAX),
	SETTING(struct op_counter, extra, 0, ULONG_MAX),
	{},
};

static int buffer_open(struct inode *inode, struct file *file)
{
	if (!capable(CAP_SYS_ADMIN))
		return -EPERM;
	stream_open(inode, file);
	return op_run_open();
}

static int buffer_release(struct inode *inode, struct file *file)
{
	op_run_close();
	return 0;
}

static ssize_t buffer_read(struct file *file, char __user *data, size_t size, loff_t *offset)
{
	ssize_t result;

	if (READ_ONCE(op_run.holds_boot_samples))
		op_sync_hand_over();
	result = op_event_buffer_read(data, size, !(file->f_flags & O_NONBLOCK));
	if (result > 0)
		op_sync_catch_up();
	return result;
}

static long buffer_ioctl(struct file *file, unsigned int command, unsigned long argument)
{
	u64 cookie;

	if (command != OPROFILE_IOC_OPEN_COOKIE)
		return -ENOTTY;
	if (copy_from_user(&cookie, (const void __user *)argument, sizeof(cookie)))
		return -EFAULT;
	return op_cookie_open(cookie, file->f_cred);
}

static const struct file_operations buffer_operations = {
	.open = buffer_open,
	.release = buffer_release,
	.read = buffer_read,
	.poll = op_event_buffer_poll,
	.unlocked_ioctl = buffer_ioctl,
	.compat_ioctl = compat_ptr_ioctl,
};

static ssize_t enable_read(struct file *file, char __user *text, size_t size, loff_t *offset)
{
	return op_fs_read_number(op_run_is_started(), text, size, offset);
}

static ssize_t enable_write(struct file *file, const char __user *text, size_t size, loff_t *offset)
{
	unsigned long value;
	ssize_t result = op_fs_parse_number(text, size, *offset, &value);

	if (result <= 0)
		return result;
	return (value ? op_run_start() : op_run_stop()) ?: result;
}

static const struct file_operations enable_operations = {
	.read = enable_read,
	.write = enable_write,
	.llseek = default_llseek,
};

static ssize_t dump_write(struct file *file, const char __user *text, size_t size, loff_t *offset)
{
	op_run_dump();
	return size;
}

static const struct file_operations dump_operations = {
	.write = dump_write,
	.llseek = noop_llseek,
};

static ssize_t boot_read(struct file *file, char __user *text, size_t size, loff_t *offset)
{
	char line[48] = "";

	if (READ_ONCE(op_run.holds_boot_samples))
		snprintf(line, sizeof(line), "%llu %lu\n", op_run.boot_start_ns,
			 op_run.counters[OPROFILE_BOOT_COUNTER].count);
	return simple_read_from_buffer(text, size, offset, line, strlen(line));
}

static const struct file_operations boot_operations = {
	.read = boot_read,
	.llseek = default_llseek,
};

static int create_settings(struct dentry *folder, const struct setting_file *file, void *values)
{
	int error = PTR_ERR_OR_ZERO(folder);

	for (; !error && file->setting.name; file++)
		error = op_fs_create_setting(folder, &file->setting, values + file->offset);
	return error;
}

static int create_counter_folders(struct dentry *root)
{
	unsigned int i;
	int error = 0;
	char name[12];

	for (i = 0; !error && i < op_run.pmu.counters; i++) {
		snprintf(name, sizeof(name), "%u", i);
		error = create_settings(op_fs_create_folder(root, name), counter_settings,
					&op_settings.counters[i]);
	}
	return error;
}

static int create_descriptions(struct dentry *root)
{
	static char backend_line[16];
	int error;

	snprintf(backend_line, sizeof(backend_line), "%s\n", op_run.backend->name);
	error = op_fs_create_text(root, "backend", backend_line);
	if (!error)
		error = op_fs_create_text(root, "cpu_type", op_run.pmu.cpu_type);
	if (!error)
		error = op_fs_create_text(root, "sees_user_space",
					  op_mapping_can_look_up() ? "1\n" : "0\n");
	if (!error)
		error = op_fs_create_text(root, "pointer_size", sizeof(long) == 8 ? "8\n" : "4\n");
	return error;
}

int op_fs_populate(struct dentry *root)
{
	int error;

	op_settings.buffer_size = DEFAULT_BUFFER_SIZE;
	op_settings.buffer_watershed = DEFAULT_WATERSHED;
	op_settings.cpu_buffer_size = OP_DEFAULT_CPU_BUFFER_SIZE;
	op_settings.stack_size = 0;

	error = create_descriptions(root);
	if (!error)
		error = create_settings(root, general_settings, &op_settings);
	if (!error && op_arch.describe_thread)
		error = create_settings(root, stack_settings, &op_settings);
	if (!error && !op_run.pmu.counters)
		error = create_settings(root, timer_settings, &op_settings);
	if (!error)
		error = op_fs_create_file(root, "boot", 0444, &boot_operations, NULL);
	if (!error)
		error = op_fs_create_file(root, "buffer", 0644, &buffer_operations, NULL);
	if (!error)
		error = op_fs_create_file(root, "enable", 0644, &enable_operations, NULL);
	if (!error)
		error = op_fs_create_file(root, "dump", 0200, &dump_operations, NULL);
	if (!error)
		error = create_counter_folders(root);
	if (!error)
		error = op_coprocessor_create_files(root);
	if (!error)
		error = op_stats_create_files(root);
	if (!error && op_run.backend->create_files)
		error = op_run.backend->create_files(root);
	return error;
}
