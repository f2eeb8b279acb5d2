/* SPDX-License-Identifier: GPL-2.0-or-later */
/* From perf_event's decoded records to ours: what a ring and a perf.data file have in common. */
#ifndef OP_DAEMON_SOURCE_PERF_CONVERT_H
#define OP_DAEMON_SOURCE_PERF_CONVERT_H

#include "daemon/source/record.h"
#include "libop/perf/decoder.h"

/* What a converted sample points to. */
struct perf_stack_room {
	uint64_t chain[OP_PERF_LARGEST_RECORD / sizeof(uint64_t)];
	struct record_registers registers;
};

struct record_frame perf_convert_address(const struct op_perf_record *sample);

/*
 * Adds the call chain, the registers and the stack's copy. `recorder` is the sampled kernel's
 * machine, or NULL. Returns the program's machine if there are registers, whose `address_bits` the
 * caller then sets.
 */
const struct op_arch *perf_convert_stack(const struct op_perf_sample *decoded,
					 const struct perf_event_attr *attr,
					 const struct op_arch *recorder,
					 struct perf_stack_room *room,
					 struct record_sample *sample);

/* `record` has its id already. False for a type that is not of a task, a kernel symbol or a cgroup.
 */
bool perf_convert_sideband(const struct op_perf_record *decoded, struct record *record);

#endif
