/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Programs the module for a source's settings. */
#ifndef OP_DAEMON_SOURCE_MODULE_SETUP_H
#define OP_DAEMON_SOURCE_MODULE_SETUP_H

#include "daemon/source/module/stream.h"

/*
 * Chooses the source's events, writes all settings to oprofilefs, and tells `origin` the counters.
 * Unless `insists`, it fails where perf_event would serve better.
 */
OP_MUST_CHECK struct op_error *module_setup(struct source *source, bool insists,
					    struct stream_origin *origin);

/* Opening the buffer is what applies the settings. */
OP_MUST_CHECK struct op_error *module_open_buffer(int *fd);

/* Whether the settings name the clock, which needs the module's timer back end. */
bool module_settings_want_timer(const struct settings *settings);

#endif
