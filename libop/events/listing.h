/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* What a catalogue holds, for showing it. */
#ifndef OP_EVENTS_LISTING_H
#define OP_EVENTS_LISTING_H

#include "libop/events/directory.h"

#define OP_PMU_DIRECTORY "/sys/bus/event_source/devices"

/* Where names come from, in the order in which they are tried. */
enum op_origin {
	OP_FROM_FILES,
	OP_FROM_PORTABLE,
	OP_FROM_SOFTWARE,
	OP_FROM_SYSFS,
	OP_FROM_TRACEPOINTS,
	OP_FROM_LIBPFM,
	OP_ORIGIN_COUNT,
};

struct op_entry {
	/* The name parses as a spec, unless it has fields left as `?`. */
	struct op_definition definition;
	enum op_origin origin;
	/* Another name for it, or NULL. */
	const char *alias;
	/* The modifiers that libpfm4 takes for it, as "e, i, c=N", or NULL. */
	const char *modifiers;
	/* The PMU that lists it in sysfs, or NULL. */
	const struct op_pmu *pmu;
};

typedef OP_VECTOR(struct op_entry) op_entries;

/* Appends the events of one origin. An origin that this machine lacks has none. */
OP_MUST_CHECK struct op_error *op_catalog_list(struct op_catalog *catalog, enum op_origin origin,
					       op_entries *entries);

/* Appends every CPU type that has files. */
OP_MUST_CHECK struct op_error *op_catalog_list_cpu_types(struct op_catalog *catalog,
							 op_cpu_type_list *types);

typedef OP_VECTOR(const struct op_pmu *) op_pmus;
const op_pmus *op_catalog_pmus(const struct op_catalog *catalog);

/* Whether the CPU type is the one that this machine was found to be. */
bool op_catalog_is_local(const struct op_catalog *catalog);

#endif
