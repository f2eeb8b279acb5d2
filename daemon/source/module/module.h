/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The source that reads the kernel module's stream through oprofilefs. */
#ifndef OP_DAEMON_SOURCE_MODULE_MODULE_H
#define OP_DAEMON_SOURCE_MODULE_MODULE_H

#include "daemon/source/source.h"

/* Unless `insists`, it fails with the reason where perf_event would serve the settings better. */
OP_MUST_CHECK struct op_error *module_source_open(struct tally *tally, bool insists,
						  struct source **source);

#endif
