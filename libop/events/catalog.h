/* SPDX-License-Identifier: LGPL-2.1-or-later */
/*
 * All events that can be named on one machine or CPU type. A name is looked for in the CPU type's
 * files, then among the portable and software events, raw codes, sysfs, tracepoints and libpfm4.
 * Each is read when first needed. A catalogue is for one thread at a time.
 */
#ifndef OP_EVENTS_CATALOG_H
#define OP_EVENTS_CATALOG_H

#include "libop/events/event.h"

struct op_catalog;

struct op_cpu_type {
	/* Such as "arm/armv7-ca15". It is "generic" for a CPU that has no files. */
	const char *name;
	const char *display_name;
	/* The number of counters, or 0 if unknown. */
	unsigned int counters;
	/* The name of its event for cycles, or NULL. */
	const char *cycles;
	/* A bit for each event number below 64 that the core does not implement. */
	uint64_t lacks;
	/* Its event numbers are the indexes of RISC-V's SBI, and not the PMU's raw codes. */
	bool has_sbi_numbers;
	/* What /proc/cpuinfo must say, as "FIELD=PATTERN|PATTERN; FIELD=PATTERN", or NULL. */
	const char *conditions;
};

/*
 * `cpu_type` is NULL for this machine, which never fails for being unknown. A named type that has
 * no files gives OP_ERROR_NOT_FOUND.
 */
OP_MUST_CHECK struct op_error *op_catalog_create(const char *cpu_type, struct op_catalog **catalog);
void op_catalog_destroy(struct op_catalog *catalog);
OP_DEFINE_AUTO(struct op_catalog, op_catalog_destroy)

const struct op_cpu_type *op_catalog_cpu_type(const struct op_catalog *catalog);

/* Names to parse: the CPU type's event for cycles ("TIMER" for `timer`), and the clock. */
const char *op_catalog_cycles_name(const struct op_catalog *catalog);
#define OP_CLOCK_EVENT "CPU_CLOCK"
#define OP_TIMER_EVENT "TIMER"

/*
 * Adds the one event that only a device's own driver can sample. `kept` is the catalogue's copy of
 * the name, which such events will have.
 */
OP_MUST_CHECK struct op_error *op_catalog_add_device_event(struct op_catalog *catalog,
							   const char *name,
							   const char *description,
							   const char **kept);

enum op_spec_flags {
	/* The spec is `name[:mask[:kernel[:user]]]`, for counting. */
	OP_SPEC_COUNTING = 1 << 0,
	/* A count is required, since the source cannot sample by frequency. */
	OP_SPEC_NEEDS_COUNT = 1 << 1,
	OP_SPEC_ANY_COUNT = 1 << 2,
	/*
	 * The spec labels a recording made elsewhere. It implies OP_SPEC_ANY_COUNT. A name that the
	 * CPU type lacks is looked for in every type's files, and one that is nowhere is taken as
	 * it is.
	 */
	OP_SPEC_FOREIGN = 1 << 3,
};

/*
 * Parses `name[:count[:mask[:kernel[:user]]]]`. Unless it is for counting or foreign, the event
 * must pass op_event_check_sampling(). An event that all cores are known to lack gives
 * OP_ERROR_UNSUPPORTED.
 */
OP_MUST_CHECK struct op_error *op_catalog_parse(struct op_catalog *catalog, const char *spec,
						unsigned int flags, struct op_event *event);

/*
 * Appends each event of a list. Commas separate the specs, except between a PMU's slashes and in a
 * function's name. A tracepoint's name may be a shell pattern.
 */
OP_MUST_CHECK struct op_error *op_catalog_parse_list(struct op_catalog *catalog, const char *specs,
						     unsigned int flags, op_event_list *events);

/* Takes one kind of core out of an event's encodings, which makes the event partial. */
OP_MUST_CHECK struct op_error *op_catalog_drop_encoding(struct op_catalog *catalog,
							struct op_event *event, size_t index);

enum op_assignment {
	/* The kernel places the events. Only those named from the files must fit the counters. */
	OP_ASSIGN_FOR_PERF,
	/* Every hardware event must be native, and gets a counter. */
	OP_ASSIGN_FOR_MODULE,
};

/*
 * Checks that the events can be sampled together, and sets each one's `counter`. Software events
 * need none. A failure names the events that clash.
 */
OP_MUST_CHECK struct op_error *op_events_assign(const struct op_catalog *catalog,
						enum op_assignment purpose, struct op_event *events,
						size_t count);

#endif
