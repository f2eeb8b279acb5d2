/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * The calls of a function, as an event. The kernel reads a uprobe's path from the memory of the
 * task that opens or inherits the event, so no task can inherit one: uprobes are opened on the
 * CPUs.
 */
#ifndef OP_DAEMON_SOURCE_PERF_UPROBE_H
#define OP_DAEMON_SOURCE_PERF_UPROBE_H

#include "daemon/source/source.h"
#include "libop/perf/decoder.h"

/* Finds the event's file and function, and gives the event its encoding. */
OP_MUST_CHECK struct op_error *perf_uprobe_resolve(struct source *source, struct op_event *event);

/* Without stacks, asks for what perf_uprobe_complete() needs to find the caller. */
void perf_uprobe_request(struct perf_event_attr *attr);

/* Weighs the sample by its arguments, and moves it, or has it moved, to the place of the call. */
void perf_uprobe_complete(const struct op_event *event, const struct op_perf_sample *decoded,
			  const struct perf_event_attr *attr, struct record_frame *frame,
			  struct record_sample *sample);

#endif
