/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The `cpu_types` file: each CPU type's properties, and how to recognize it in /proc/cpuinfo. */
#ifndef OP_EVENTS_CPU_TYPES_H
#define OP_EVENTS_CPU_TYPES_H

#include "libop/base/vector.h"
#include "libop/events/catalog.h"
#include "libop/events/data_file.h"

struct op_cpu_type_entry {
	struct op_cpu_type type;
	/* The name of its event for cycles, or NULL. */
	const char *cycles;
	/* A bit for each event number below 64 that the core does not implement. */
	uint64_t lacks;
};

struct op_cpu_rule {
	size_t entry;
	/* "FIELD=PATTERN|PATTERN; FIELD=PATTERN" */
	const char *conditions;
};

struct op_cpu_types {
	OP_VECTOR(struct op_cpu_type_entry) entries;
	OP_VECTOR(struct op_cpu_rule) rules;
};

/* Reads the file of each directory that has one. `reviewer` may be NULL. */
OP_MUST_CHECK struct op_error *op_cpu_types_read(const struct op_search_path *path,
						 struct op_arena *arena,
						 struct op_reviewer *reviewer,
						 struct op_cpu_types *types);
void op_cpu_types_deinit(struct op_cpu_types *types);

const struct op_cpu_type_entry *op_cpu_types_find(const struct op_cpu_types *types,
						  const char *name);

/* The name of the first type that fits that CPU and has an events file, or NULL. */
const char *op_cpu_types_detect(const struct op_cpu_types *types, const struct op_search_path *path,
				const char *cpuinfo, int cpu);

/* Copies a field of that CPU, or else of the whole machine. False when there is none. */
bool op_cpuinfo_field(const char *cpuinfo, int cpu, const char *field, struct op_buffer *value);

#endif
