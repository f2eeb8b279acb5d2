// SPDX-License-Identifier: LGPL-2.1-or-later
/* Tracepoints, named `SUBSYSTEM:EVENT`. */
#include <errno.h>
#include <fnmatch.h>
#include <linux/perf_event.h>

#include "libop/base/file.h"
#include "libop/events/internal.h"

static const struct op_pmu tracepoint_pmu = { .name = "tracepoint", .type = PERF_TYPE_TRACEPOINT };

struct op_error *op_tracepoint_directory(struct op_catalog *catalog, const char **directory)
{
	static const char *const mounts[] = { "/sys/kernel/tracing", "/sys/kernel/debug/tracing" };
	bool denied = false;

	for (size_t i = 0; i < OP_COUNT_OF(mounts); i++) {
		OP_TRY(op_catalog_format(catalog, directory, "%s%s/events", catalog->root,
					 mounts[i]));
		if (access(*directory, R_OK | X_OK) == 0)
			return NULL;
		denied |= errno == EACCES;
	}
	if (denied)
		return op_error_create(
			OP_ERROR_PERMISSION,
			"only root may read the tracepoints in %s; run this with sudo", mounts[0]);
	return op_error_create(OP_ERROR_NOT_FOUND,
			       "tracepoints need tracefs; as root, run 'mount -t tracefs nodev %s'",
			       mounts[0]);
}

struct op_error *op_tracepoint_find(const struct op_lookup *lookup)
{
	const char *colon = strchr(lookup->name, ':');
	const char *directory;
	int64_t id;

	if (!colon || colon[1] == ':' || strpbrk(lookup->name, "/.") ||
	    !op_succeeds(op_tracepoint_directory(lookup->catalog, &directory)))
		return NULL;

	OP_AUTO_FREE char *path = op_text_format(
		"%s/%.*s/%s/id", directory, (int)(colon - lookup->name), lookup->name, colon + 1);

	if (!path)
		return op_error_no_memory();
	if (access(path, F_OK) < 0 && errno != EACCES)
		return NULL;
	OP_TRY(op_file_read_number(AT_FDCWD, path, &id));
	OP_TRY(op_lookup_accept(lookup, OP_EVENT_TRACEPOINT, lookup->name, "Kernel tracepoint"));
	return op_lookup_add_encoding(
		lookup,
		(struct op_encoding){ &tracepoint_pmu, PERF_TYPE_TRACEPOINT, { (uint64_t)id } });
}

static struct op_error *list_subsystem(struct op_catalog *catalog, const char *directory,
				       const char *subsystem, op_entries *entries)
{
	OP_SCOPED(op_vector_deinit) op_names names = { 0 };
	struct op_entry entry = op_entry_plain(OP_FROM_TRACEPOINTS, NULL, "Kernel tracepoint");

	OP_TRY(op_directory_names(&catalog->arena, &names, "%s/%s", directory, subsystem));
	op_vector_for_each(name, &names) {
		if (strcmp(*name, "enable") == 0 || strcmp(*name, "filter") == 0)
			continue;
		OP_TRY(op_catalog_format(catalog, &entry.definition.name, "%s:%s", subsystem,
					 *name));
		OP_TRY(op_vector_push(entries, entry));
	}
	return NULL;
}

struct op_error *op_tracepoint_list(struct op_catalog *catalog, op_entries *entries)
{
	OP_SCOPED(op_vector_deinit) op_names subsystems = { 0 };
	const char *directory;

	if (!op_succeeds(op_tracepoint_directory(catalog, &directory)))
		return NULL;
	OP_TRY(op_directory_names(&catalog->arena, &subsystems, "%s", directory));
	op_vector_for_each(subsystem, &subsystems)
		OP_TRY(list_subsystem(catalog, directory, *subsystem, entries));
	return NULL;
}

struct op_error *op_tracepoint_match(struct op_catalog *catalog, const char *pattern,
				     op_names *names)
{
	OP_SCOPED(op_vector_deinit) op_entries entries = { 0 };
	const char *directory;

	OP_TRY(op_tracepoint_directory(catalog, &directory));
	OP_TRY(op_tracepoint_list(catalog, &entries));
	op_vector_for_each(entry, &entries) {
		/* The tracer's own records are listed too, and perf_event refuses most of them. */
		if (fnmatch(pattern, entry->definition.name, FNM_CASEFOLD) == 0 &&
		    !op_text_after(entry->definition.name, "ftrace:"))
			OP_TRY(op_vector_push(names, entry->definition.name));
	}
	if (!names->count)
		return op_error_create(
			OP_ERROR_NOT_FOUND,
			"no tracepoint fits '%s'; 'ophelp --search' finds their names", pattern);
	return NULL;
}
