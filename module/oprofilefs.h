/* SPDX-License-Identifier: GPL-2.0-or-later */
/* oprofilefs: a fixed tree of small files, made at mount time. */
#ifndef OP_OPROFILEFS_H
#define OP_OPROFILEFS_H

#include <linux/fs.h>

/* A file that holds a number within bounds. */
struct op_fs_setting {
	const char *name;
	unsigned long minimum;
	unsigned long maximum;
};

int op_fs_register(void);
void op_fs_unregister(void);

/* Fills a fresh mount; in files.c. */
int op_fs_populate(struct dentry *root);

/*
 * For op_fs_populate() and what it calls. Nothing needs undoing after an error, since the failed
 * mount takes its files with it. What the pointers lead to must outlive the mount.
 */
struct dentry *op_fs_create_folder(struct dentry *parent, const char *name);
int op_fs_create_file(struct dentry *parent, const char *name, umode_t mode,
		      const struct file_operations *operations, void *data);
int op_fs_create_text(struct dentry *parent, const char *name, const char *text);
int op_fs_create_statistic(struct dentry *parent, const char *name, atomic_long_t *value);
int op_fs_create_setting(struct dentry *parent, const struct op_fs_setting *setting,
			 unsigned long *value);

ssize_t op_fs_read_number(unsigned long value, char __user *text, size_t size, loff_t *offset);

/* Takes one number in C notation. Returns `size`, which is 0 for an empty write, or an errno. */
ssize_t op_fs_parse_number(const char __user *text, size_t size, loff_t offset,
			   unsigned long *value);

#endif
