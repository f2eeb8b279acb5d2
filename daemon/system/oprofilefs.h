/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The kernel module, and the files through which it is driven. */
#ifndef OP_DAEMON_SYSTEM_OPROFILEFS_H
#define OP_DAEMON_SYSTEM_OPROFILEFS_H

#include "daemon/broker/requests.h"

/*
 * Loads the module and mounts its file system, as far as that is still to do. `*loaded_now` tells
 * whether the module was loaded here; only then does `wants_timer` have an effect.
 */
OP_MUST_CHECK struct op_error *oprofilefs_init(bool wants_timer, bool *loaded_now);

/* Unmounts and unloads, as far as there is anything to undo. */
OP_MUST_CHECK struct op_error *oprofilefs_deinit(void);

/* Whether the module is loaded already and oprofilefs is mounted, which this does if it may. */
bool oprofilefs_is_at_hand(void);

OP_MUST_CHECK OP_PRINTF(2, 3) struct op_error *oprofilefs_write(uint64_t value,
								const char *name_format, ...);

/* Copies `stats` to a folder of that name in `folder`. */
OP_MUST_CHECK struct op_error *oprofilefs_copy_statistics(int folder);

#endif
