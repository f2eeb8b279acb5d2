/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The source that reads the kernel module's stream through oprofilefs. */
#ifndef OP_DAEMON_SOURCE_MODULE_MODULE_H
#define OP_DAEMON_SOURCE_MODULE_MODULE_H

#include "daemon/source/module/stream.h"

/* Unless `insists`, it fails with the reason where perf_event would serve the options better. */
OP_MUST_CHECK struct op_error *module_source_open(const struct source_options *options,
						  bool insists, struct source **source);

const struct stream_form *module_source_form(const struct source *source);

/* The rest is in setup.c, which programs the module for a source's options. */

/* Chooses the source's events, writes all settings to oprofilefs, and fills in `form`. */
OP_MUST_CHECK struct op_error *module_setup(struct source *source, bool insists,
					    struct stream_form *form);

/* Opening the buffer is what applies the settings. */
OP_MUST_CHECK struct op_error *module_open_buffer(int *fd);

/* Whether the options name the clock, which needs the module's timer back end. */
bool module_options_want_timer(const struct source_options *options);

#endif
