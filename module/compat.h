/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Every difference between kernels. Kbuild includes this first in each file, and defines the
 * OP_HAVE_ names. The rest of the module is written for Linux 7.3.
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

/* Linux 6.10, "mm/gup: consistently name GUP-fast functions". */
#if defined(CONFIG_HAVE_FAST_GUP) && !defined(CONFIG_HAVE_GUP_FAST)
#define CONFIG_HAVE_GUP_FAST 1
#endif

/* Linux 6.6, "fs: add ctime accessors infrastructure". */
#ifndef OP_HAVE_INODE_CTIME_ACCESSORS
#define inode_get_ctime(inode) ((inode)->i_ctime)
#define inode_set_ctime_to_ts(inode, time) ((inode)->i_ctime = (time))
#endif

/* Linux 6.7, "fs: new accessor methods for atime and mtime". */
#ifndef OP_HAVE_SIMPLE_INODE_INIT_TS
static inline void simple_inode_init_ts(struct inode *inode)
{
	inode->i_atime = current_time(inode);
	inode->i_mtime = inode->i_atime;
	inode_set_ctime_to_ts(inode, inode->i_atime);
}
#endif

/* Linux 6.7, "file: convert to SLAB_TYPESAFE_BY_RCU", made a function of this macro. */
#ifdef get_file_rcu
#undef get_file_rcu
static inline struct file *get_file_rcu(struct file __rcu **pointer)
{
	struct file *file = rcu_dereference(*pointer);

	return file && atomic_long_inc_not_zero(&file->f_count) ? file : NULL;
}
#endif

/* Linux 6.7, "fs: create helper file_user_path() for user displayed mapped file path". */
#ifndef OP_HAVE_FILE_USER_PATH
#define file_user_path(file) (&(file)->f_path)
#endif

/* Linux 6.13, "hrtimers: Introduce hrtimer_setup() to replace hrtimer_init()". */
#ifndef OP_HAVE_HRTIMER_SETUP
#define hrtimer_setup(timer, callback, clock, mode) \
	do {                                        \
		hrtimer_init(timer, clock, mode);   \
		(timer)->function = (callback);     \
	} while (0)
#endif

/* Linux 6.14, "mm: mmap_lock: optimize mmap_lock tracepoints", dropped an argument. */
#ifdef OP_HAVE_MMAP_LOCK_CGROUP_PATH
#define MMAP_LOCK_PROBE_ARGUMENTS struct mm_struct *mm, const char *cgroup, bool write, bool success
#else
#define MMAP_LOCK_PROBE_ARGUMENTS struct mm_struct *mm, bool write, bool success
#endif

/* Linux 6.15 gave CPUID a header of its own, which asm/processor.h later ceased to include. */
#if defined(CONFIG_X86) && defined(OP_HAVE_CPUID_HEADER)
#include <asm/cpuid/api.h>
#endif

/* Linux 6.19 marks the dentries that a file system keeps, and lets go of them by itself. */
#ifndef OP_HAVE_PERSISTENT_DENTRIES
#define d_make_persistent(dentry, inode) d_add(dget(dentry), inode)
#define kill_anon_super kill_litter_super
#endif

#endif
