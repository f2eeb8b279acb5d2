/* SPDX-License-Identifier: LGPL-2.1-or-later */
/*
 * An event as a user asked for it, with all that a source needs to program it. It is a plain value
 * that may be copied; what it points to lives as long as the catalogue that it came from.
 */
#ifndef OP_EVENTS_EVENT_H
#define OP_EVENTS_EVENT_H

#include "libop/base/vector.h"
#include "libop/events/cpu_set.h"

/* A performance monitoring unit, as the kernel lists it in sysfs. */
struct op_pmu {
	const char *name;
	uint32_t type;
	/* It belongs to the CPU cores. A hybrid machine has one for each kind of core. */
	bool is_core;
	/* It cannot follow a task, and is opened once on each of `cpus`. */
	bool system_only;
	/* It is known to have no overflow interrupt. */
	bool count_only;
	/* The CPUs from which it can be used, or NULL for all. */
	const struct op_cpu_set *cpus;
};

/* The kernel's software events, which are there even without sysfs. */
extern const struct op_pmu op_software_pmu;

#define OP_CONFIG_WORDS 4

/* What perf_event_open is told. */
struct op_encoding {
	const struct op_pmu *pmu;
	uint32_t type;
	uint64_t config[OP_CONFIG_WORDS];
};

enum op_event_kind {
	/* Counted by the CPU cores. */
	OP_EVENT_HARDWARE,
	OP_EVENT_SOFTWARE,
	OP_EVENT_TRACEPOINT,
	/* Counted by another PMU. */
	OP_EVENT_DEVICE,
};

#define OP_NO_COUNTER (-1)

/* The event as an events file describes it, which is how oprofilefs takes it. */
struct op_native_event {
	/* False when the CPU type's files do not have it; the rest is then zero. */
	bool known;
	uint32_t number;
	uint32_t unit_mask;
	uint32_t extra;
	/* A bit for each counter that can count it. */
	uint64_t counters;
	/* The mechanism that samples it without a counter, such as "ibs_op", or NULL. */
	const char *extension;
	/* From event_mappings. */
	bool has_mapping;
	uint64_t mmcr0, mmcr1, mmcra;
};

#define OP_UPROBE_PREFIX "uprobe:"

/* The calls of a function in a program or a library. */
struct op_uprobe {
	/* As they were typed. The recorder finds them, and only then has the event an encoding. */
	const char *file;
	const char *function;
	const struct op_pmu *pmu;
};

struct op_event {
	/*
	 * As the catalogue spells it. A tracepoint's holds a colon, and a PMU's holds slashes.
	 * libpfm4's modifiers follow it after dots, since a session knows a mask by its number
	 * only.
	 */
	const char *name;
	const char *description;
	enum op_event_kind kind;
	/* The name is one from the event files, rather than a portable name or a raw code. */
	bool from_files;

	uint64_t mask;
	/* NULL for a mask that has no name. */
	const char *mask_name;
	bool mask_by_name;
	/* The spec had a mask, rather than taking the default. */
	bool mask_given;
	const char *mask_description;

	/* Events for each sample, or 0 when the spec gave none. */
	uint64_t count;
	/* The least count that is allowed, which allows for call graphs if they were asked for. */
	uint64_t minimum;
	bool kernel;
	bool user;
	/* The spec had a kernel field, so the kernel must not be left out silently. */
	bool levels_given;

	/* Its count and weight are nanoseconds: CPU_CLOCK, task-clock and TIMER. */
	bool nanoseconds;
	/* A count times `scale` is in `unit`, which is "" for plain events. */
	double scale;
	const char *unit;

	/* Or NULL. Its kind is OP_EVENT_TRACEPOINT, and bit N of `mask` weighs a call by argument
	 * N. */
	const struct op_uprobe *uprobe;

	struct op_native_event native;
	/* The oprofilefs directory that op_events_assign() chose, or OP_NO_COUNTER. */
	int counter;

	/* One for each PMU that counts it. None means that perf_event cannot. */
	const struct op_encoding *encodings;
	size_t encoding_count;
	/* Some kind of core in this machine does not have it. */
	bool partial;
};

typedef OP_VECTOR(struct op_event) op_event_list;

/* `name:count:mask:kernel:user`, which parses to the same event. A count of 0 is left empty. */
void op_event_append_spec(struct op_buffer *buffer, const struct op_event *event);

/* `pmu=NAME type=N config=0xN`, then the other configs and the CPUs where there are any. */
void op_encoding_append_text(struct op_buffer *buffer, const struct op_encoding *encoding);

/* The CPUs of all its PMUs. It is empty for PMUs that any CPU can use. */
void op_event_cpus(const struct op_event *event, struct op_cpu_set *cpus);

/* The sentence that tells the user which CPUs a partial event covers. */
void op_event_append_partial_note(struct op_buffer *buffer, const struct op_event *event);

/* What perf calls an event that every kernel knows by number, or NULL. */
const char *op_portable_event_name(uint32_t type, uint64_t config);

/* Fails if kernel or user mode is left out on a PMU that cannot tell them apart. */
OP_MUST_CHECK struct op_error *op_event_check_levels(const struct op_event *event);

/* Fails if two of the events are the same in every field. */
OP_MUST_CHECK struct op_error *op_events_check_distinct(const struct op_event *events,
							size_t count);

/* Fails for a PMU that can only count, and points to ocount. It opens nothing. */
OP_MUST_CHECK struct op_error *op_event_check_sampling(const struct op_event *event);

/* The error of op_event_check_sampling(), for a PMU that refused sampling when opened. */
OP_NEW_ERROR struct op_error *op_event_count_only_error(const struct op_event *event,
							const struct op_pmu *pmu);

#endif
