/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The guests' kernels are known, so their versions will do. */
#include <linux/version.h>

#if LINUX_VERSION_CODE < KERNEL_VERSION(6, 13, 0)
#define hrtimer_setup(timer, callback, clock, mode) \
	(hrtimer_init(timer, clock, mode), (timer)->function = (callback))
#endif
