/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The source that reads the kernel module's stream through oprofilefs. */
#ifndef OP_DAEMON_SOURCE_MODULE_MODULE_H
#define OP_DAEMON_SOURCE_MODULE_MODULE_H

#include "daemon/source/module/stream.h"

/*
 * Unless `insists`, it fails with the reason where perf_event would serve the options better. Also
 * after a failure, `*is_only_pmu` tells whether they need a PMU that only the module can drive.
 */
OP_MUST_CHECK struct op_error *module_source_open(const struct source_options *options,
						  bool insists, bool *is_only_pmu,
						  struct source **source);

const struct stream_form *module_source_form(const struct source *source);

/* setup.c: programs the module for a source's options. */

/* Chooses the source's events, writes all settings to oprofilefs, and fills in `form`. */
OP_MUST_CHECK struct op_error *module_setup(struct source *source, bool insists,
					    struct stream_form *form, bool *is_only_pmu);

/* Opening the buffer is what applies the settings. */
OP_MUST_CHECK struct op_error *module_open_buffer(int *fd);

/* coprocessor.c: the co-processor whose driver has registered with the module, if there is one. */

/*
 * Lets the catalogue parse its event. `name` gets that event's name, which lives as long as the
 * catalogue, or NULL. This mounts oprofilefs if the module is loaded, and never loads it.
 */
OP_MUST_CHECK struct op_error *coprocessor_offer_event(struct op_catalog *catalog,
						       const char **name);

/*
 * Takes the event `name` out of those that were requested, which leaves the CPUs', and turns the
 * co-processor off. Where the user named no event, it is wanted too. If not, `event` has no name.
 */
OP_MUST_CHECK struct op_error *coprocessor_take_event(struct source *source, const char *name,
						      struct op_event *event);

/* Puts such an event back, and sets the module up for it. */
OP_MUST_CHECK struct op_error *coprocessor_set_up(struct source *source, struct op_event event,
						  struct stream_form *form);

/* After a start: warns if the driver has kept the CPUs from being sampled. */
OP_MUST_CHECK struct op_error *coprocessor_check_start(struct source *source);

#endif
