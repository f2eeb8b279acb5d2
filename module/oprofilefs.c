// SPDX-License-Identifier: GPL-2.0-or-later
#include <linux/fs_context.h>
#include <linux/module.h>
#include <linux/uaccess.h>

#include "oprofile_abi.h"
#include "oprofilefs.h"
#include "run.h"

#define MAX_NUMBER_LENGTH 49

static struct dentry *create_node(struct dentry *parent, const char *name, umode_t mode,
				  const struct file_operations *operations, void *data)
{
	struct dentry *dentry = d_alloc_name(parent, name);
	struct inode *inode = dentry ? new_inode(parent->d_sb) : NULL;

	if (!inode) {
		dput(dentry);
		return ERR_PTR(-ENOMEM);
	}
	inode->i_ino = get_next_ino();
	inode->i_mode = mode;
	inode->i_fop = operations;
	inode->i_private = data;
	simple_inode_init_ts(inode);
	if (S_ISDIR(mode)) {
		inode->i_op = d_inode(parent)->i_op;
		inc_nlink(inode);
		inc_nlink(d_inode(parent));
	}
	d_make_persistent(dentry, inode);
	dput(dentry);
	return dentry;
}

struct dentry *op_fs_create_folder(struct dentry *parent, const char *name)
{
	return create_node(parent, name, S_IFDIR | 0755, &simple_dir_operations, NULL);
}

int op_fs_create_file(struct dentry *parent, const char *name, umode_t mode,
		      const struct file_operations *operations, void *data)
{
	return PTR_ERR_OR_ZERO(create_node(parent, name, S_IFREG | mode, operations, data));
}

ssize_t op_fs_read_number(unsigned long value, char __user *text, size_t size, loff_t *offset)
{
	char digits[24];
	int length = scnprintf(digits, sizeof(digits), "%lu\n", value);

	return simple_read_from_buffer(text, size, offset, digits, length);
}

ssize_t op_fs_parse_number(const char __user *text, size_t size, loff_t offset,
			   unsigned long *value)
{
	char copy[MAX_NUMBER_LENGTH + 1] = "";

	if (!size)
		return 0;
	if (offset || size > MAX_NUMBER_LENGTH)
		return -EINVAL;
	if (copy_from_user(copy, text, size))
		return -EFAULT;
	return kstrtoul(strim(copy), 0, value) ? -EINVAL : size;
}

static ssize_t text_read(struct file *file, char __user *text, size_t size, loff_t *offset)
{
	const char *content = file_inode(file)->i_private;

	return simple_read_from_buffer(text, size, offset, content, strlen(content));
}

static const struct file_operations text_operations = {
	.read = text_read,
	.llseek = default_llseek,
};

int op_fs_create_text(struct dentry *parent, const char *name, const char *text)
{
	return op_fs_create_file(parent, name, 0444, &text_operations, (void *)text);
}

static int note_statistic(struct inode *inode, struct file *file)
{
	WRITE_ONCE(file->private_data, (void *)atomic_long_read(inode->i_private));
	return 0;
}

/* A shell reads a byte at a time, and must not get digits of several values. */
static ssize_t statistic_read(struct file *file, char __user *text, size_t size, loff_t *offset)
{
	if (!*offset)
		note_statistic(file_inode(file), file);
	return op_fs_read_number((unsigned long)READ_ONCE(file->private_data), text, size, offset);
}

static const struct file_operations statistic_operations = {
	.open = note_statistic,
	.read = statistic_read,
	.llseek = default_llseek,
};

int op_fs_create_statistic(struct dentry *parent, const char *name, atomic_long_t *value)
{
	return op_fs_create_file(parent, name, 0444, &statistic_operations, value);
}

static ssize_t setting_read(struct file *file, char __user *text, size_t size, loff_t *offset)
{
	const unsigned long *value = file_inode(file)->i_private;

	return op_fs_read_number(READ_ONCE(*value), text, size, offset);
}

static ssize_t setting_write(struct file *file, const char __user *text, size_t size,
			     loff_t *offset)
{
	const struct op_fs_setting *setting = file_dentry(file)->d_fsdata;
	unsigned long value;
	ssize_t result = op_fs_parse_number(text, size, *offset, &value);

	if (result <= 0)
		return result;
	if (value < setting->minimum || value > setting->maximum) {
		pr_err_ratelimited("%s must be from %lu to %lu\n", setting->name, setting->minimum,
				   setting->maximum);
		return -EINVAL;
	}
	return op_run_change_setting(file_inode(file)->i_private, value) ?: result;
}

static const struct file_operations setting_operations = {
	.read = setting_read,
	.write = setting_write,
	.llseek = default_llseek,
};

int op_fs_create_setting(struct dentry *parent, const struct op_fs_setting *setting,
			 unsigned long *value)
{
	struct dentry *dentry =
		create_node(parent, setting->name, S_IFREG | 0644, &setting_operations, value);

	if (IS_ERR(dentry))
		return PTR_ERR(dentry);
	dentry->d_fsdata = (void *)setting;
	return 0;
}

static int fill_super(struct super_block *super, struct fs_context *context)
{
	static const struct tree_descr no_files[] = { { "" } };

	return simple_fill_super(super, OPROFILEFS_MAGIC, no_files) ?:
								      op_fs_populate(super->s_root);
}

static int get_tree(struct fs_context *context)
{
	return get_tree_single(context, fill_super);
}

static int init_context(struct fs_context *context)
{
	static const struct fs_context_operations operations = { .get_tree = get_tree };

	context->ops = &operations;
	return 0;
}

static struct file_system_type oprofilefs = {
	.owner = THIS_MODULE,
	.name = "oprofilefs",
	.init_fs_context = init_context,
	.kill_sb = kill_anon_super,
};
MODULE_ALIAS_FS("oprofilefs");

int op_fs_register(void)
{
	return register_filesystem(&oprofilefs);
}

void op_fs_unregister(void)
{
	unregister_filesystem(&oprofilefs);
}
