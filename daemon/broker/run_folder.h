/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Root's folder for the control sockets and the kept copy of kallsyms. A reboot empties it. */
#ifndef OP_DAEMON_BROKER_RUN_FOLDER_H
#define OP_DAEMON_BROKER_RUN_FOLDER_H

#include "libop/base/error.h"

#define RUN_FOLDER "/run/opscope"

/* A folder that is there already is no error. */
OP_MUST_CHECK struct op_error *run_folder_make(void);

#endif
