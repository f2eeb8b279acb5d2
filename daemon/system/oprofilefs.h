/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The kernel module, and the files through which it is driven. */
#ifndef OP_DAEMON_SYSTEM_OPROFILEFS_H
#define OP_DAEMON_SYSTEM_OPROFILEFS_H

#include "daemon/broker/requests.h"

bool oprofilefs_is_loaded(void);

/* Loads the module and mounts oprofilefs, if need be. `wants_timer` affects only a new load. */
OP_MUST_CHECK struct op_error *oprofilefs_init(bool wants_timer);

/* Unmounts and unloads, as far as there is anything to undo. */
OP_MUST_CHECK struct op_error *oprofilefs_deinit(void);

OP_MUST_CHECK OP_PRINTF(2, 3) struct op_error *oprofilefs_write(uint64_t value,
								const char *name_format, ...);

/* Copies `stats` to a folder of that name in `folder`. */
OP_MUST_CHECK struct op_error *oprofilefs_copy_statistics(int folder);

#endif
