/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The inside of the catalogue, for the origins of event names (from_*.c). */
#ifndef OP_EVENTS_INTERNAL_H
#define OP_EVENTS_INTERNAL_H

#include "libop/events/listing.h"

/* One kind of core in the machine. */
struct op_core {
	const struct op_pmu *pmu;
	struct op_cpu_type type;
	op_definitions definitions;
	/* On ARM, a bit for each architectural event that sysfs lists, from 0 and from 0x4000. */
	uint64_t listed[2];
};

struct op_catalog {
	struct op_arena arena;
	/* The prefix of /proc and /sys, usually "". */
	const char *root;
	struct op_event_files files;
	op_cpu_type_list types;
	op_pmus pmus;
	/* Never empty. The first core's CPU type is the catalogue's. */
	OP_VECTOR(struct op_core) cores;
	bool is_local;
	/* From op_catalog_add_device_event(), or NULL. */
	const char *device_event;
	const char *device_description;
};

/* A name being looked up. An event may keep these texts, which last as long as the catalogue. */
struct op_lookup {
	struct op_catalog *catalog;
	const char *name;
	/* As the user wrote it, or "". */
	const char *mask;
	/* Starts with default values. Setting its name marks the event as found. */
	struct op_event *event;
};

/*
 * Each origin's `find` fills in the event if it has the name exactly. It fails only when the name
 * is its own and the rest is wrong.
 */
typedef struct op_error *op_finder(const struct op_lookup *lookup);
typedef struct op_error *op_lister(struct op_catalog *catalog, op_entries *entries);

op_finder op_files_find, op_kernel_find, op_raw_find, op_sysfs_find, op_tracepoint_find,
	op_libpfm_find;
op_lister op_files_list, op_sysfs_list, op_tracepoint_list, op_libpfm_list;

/* Lists OP_FROM_PORTABLE or OP_FROM_SOFTWARE. */
OP_MUST_CHECK struct op_error *op_kernel_list(struct op_catalog *catalog, enum op_origin origin,
					      op_entries *entries);

/* Looks in the files of every CPU type. What it finds has no encodings. */
op_finder op_files_find_anywhere;

/* Fills in `catalog->pmus`. Without sysfs there are none. */
OP_MUST_CHECK struct op_error *op_pmus_read(struct op_catalog *catalog);

/* The kinds of core are one family, and so are uncore_imc_0, uncore_imc_1 and so on. */
bool op_pmu_same_family(const struct op_pmu *a, const struct op_pmu *b);

/* Whether `name` is the PMU's own or its family's, in any letter case. */
bool op_pmu_answers_to(const struct op_pmu *pmu, const char *name);

/* Whether it is ARM's PMUv3, or Apple's own design, which has other event numbers. */
bool op_pmu_is_armv8(const struct op_pmu *pmu);
bool op_pmu_is_apple(const struct op_pmu *pmu);

/* Reads one of a PMU's files in sysfs. False when it cannot be read. */
OP_PRINTF(4, 5)
bool op_pmu_read(const struct op_catalog *catalog, const struct op_pmu *pmu,
		 struct op_buffer *value, const char *file_format, ...);
/* Appends the names in one of a PMU's folders in sysfs. */
OP_MUST_CHECK struct op_error *op_pmu_list(struct op_catalog *catalog, const struct op_pmu *pmu,
					   const char *folder, op_names *names);

/* Reads the terms of one of the PMU's listed events. False when it lists no such event. */
bool op_pmu_read_event(const struct op_catalog *catalog, const struct op_pmu *pmu, const char *name,
		       struct op_buffer *terms);

/* Adds the encoding of the terms in `text` to the event, with the scale and unit from sysfs. */
OP_MUST_CHECK struct op_error *op_pmu_encode(const struct op_lookup *lookup,
					     const struct op_pmu *pmu, const char *text);

/* The code of an event that the core's PMU lists in sysfs as `event=CODE`. */
bool op_core_listed_code(const struct op_catalog *catalog, const struct op_core *core,
			 const char *name, uint64_t *code);

/* Fills in `core->listed`. It stays zero where sysfs has no list that can be trusted. */
OP_MUST_CHECK struct op_error *op_core_read_listed(struct op_catalog *catalog,
						   struct op_core *core);

/* Drops the encodings for cores that are known to lack the code. Fails if that leaves none. */
OP_MUST_CHECK struct op_error *op_cores_drop_lacking(struct op_catalog *catalog,
						     struct op_event *event);
OP_NEW_ERROR struct op_error *op_cores_absent_error(void);

/* For a CPU type with `has_sbi_numbers`. Sets the type and config, or fails for an unknown index.
 */
bool op_sbi_encode(const struct op_native_event *native, struct op_encoding *encoding);
void op_sbi_describe_raw(uint32_t selector, struct op_native_event *native);
/* The name in the core's files for a portable event, or NULL. */
const char *op_sbi_name_of(const struct op_core *core, uint32_t type, uint64_t config);

/* Finds tracefs's `events` directory, or says why tracepoints cannot be listed. */
OP_MUST_CHECK struct op_error *op_tracepoint_directory(struct op_catalog *catalog,
						       const char **directory);

/* Appends the names of the tracepoints that fit a shell pattern. Fails if none does. */
OP_MUST_CHECK struct op_error *op_tracepoint_match(struct op_catalog *catalog, const char *pattern,
						   op_names *names);

/* Where the name ends in a spec that starts with OP_UPROBE_PREFIX. 0 for any other spec. */
size_t op_uprobe_name_end(const char *spec);
/* For a name that starts so. */
op_finder op_uprobe_find;

/* Looks a name up everywhere, in any letter case. Failure to find it is no error. */
op_finder op_names_find;

/* For a name that is nowhere: an error that suggests a similar one, or NULL if there is none. */
OP_MUST_CHECK struct op_error *op_names_suggest(struct op_catalog *catalog, const char *name);

/* Formats a text that lives as long as the catalogue. */
OP_MUST_CHECK OP_PRINTF(3, 4) struct op_error *op_catalog_format(struct op_catalog *catalog,
								 const char **kept,
								 const char *format, ...);

OP_MUST_CHECK struct op_error *op_lookup_add_encoding(const struct op_lookup *lookup,
						      struct op_encoding encoding);

/* Marks an event without unit masks as found. Fails unless the mask is absent or 0. */
OP_MUST_CHECK struct op_error *op_lookup_accept(const struct op_lookup *lookup,
						enum op_event_kind kind, const char *name,
						const char *description);

/* An entry with no masks and no counters of its own. */
struct op_entry op_entry_plain(enum op_origin origin, const char *name, const char *description);

/* A bit for each of the type's counters. */
static inline uint64_t op_all_counters(const struct op_cpu_type *type)
{
	return type->counters && type->counters < OP_MAX_COUNTERS ?
		       (UINT64_C(1) << type->counters) - 1 :
		       OP_ANY_COUNTER;
}

#endif
