/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Every difference between kernel versions. Kbuild includes this first in each file; the rest of
 * the module is written for Linux 6.12.
 */
#ifndef OP_COMPAT_H
#define OP_COMPAT_H

#define pr_fmt(format) KBUILD_MODNAME ": " format

#include <linux/version.h>

/* Until then, a stack grew under the read lock, so an interrupt could meet a half-changed tree. */
#if LINUX_VERSION_CODE < KERNEL_VERSION(6, 1, 37) ||      \
	(LINUX_VERSION_CODE >= KERNEL_VERSION(6, 2, 0) && \
	 LINUX_VERSION_CODE < KERNEL_VERSION(6, 6, 0))
#error "oprofile.ko needs Linux 6.1.37 or a later 6.1, or Linux 6.6 or later"
#endif

#include <linux/fs.h>
#include <linux/hrtimer.h>

/* Linux 6.7, "file: convert to SLAB_TYPESAFE_BY_RCU", made a function of this macro. */
#ifdef get_file_rcu
#undef get_file_rcu
static inline struct file *get_file_rcu(struct file __rcu **pointer)
{
	struct file *file = rcu_dereference(*pointer);

	return file && atomic_long_inc_not_zero(&file->f_count) ? file : NULL;
}

/* In the same release, an overlay's backing file came to have a path of its own. */
#define file_user_path(file) (&(file)->f_path)

/* It also brought this, which stable kernels have taken up. */
#define simple_inode_init_ts op_inode_init_times
static inline void op_inode_init_times(struct inode *inode)
{
	inode->i_atime = current_time(inode);
	inode->i_mtime = inode->i_atime;
#if LINUX_VERSION_CODE < KERNEL_VERSION(6, 6, 0)
	inode->i_ctime = inode->i_atime;
#else
	inode_set_ctime_to_ts(inode, inode->i_atime);
#endif
}
#endif

/* Linux 6.6, "fs: add ctime accessors infrastructure". */
#if LINUX_VERSION_CODE < KERNEL_VERSION(6, 6, 0)
#define inode_get_ctime(inode) ((inode)->i_ctime)
#endif

/* Linux 6.13, "hrtimers: Introduce hrtimer_setup() to replace hrtimer_init()". */
#if LINUX_VERSION_CODE < KERNEL_VERSION(6, 13, 0)
#define hrtimer_setup(timer, callback, clock, mode) \
	do {                                        \
		hrtimer_init(timer, clock, mode);   \
		(timer)->function = (callback);     \
	} while (0)
#endif

/* Linux 6.14, "mm: mmap_lock: optimize mmap_lock tracepoints", dropped an argument. */
#if LINUX_VERSION_CODE < KERNEL_VERSION(6, 14, 0)
#define MMAP_LOCK_PROBE_ARGUMENTS struct mm_struct *mm, const char *cgroup, bool write, bool success
#else
#define MMAP_LOCK_PROBE_ARGUMENTS struct mm_struct *mm, bool write, bool success
#endif

#endif
