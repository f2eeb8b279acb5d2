// SPDX-License-Identifier: LGPL-2.1-or-later
/* Events of any PMU in sysfs: `PMU/TERMS/`, or the bare name of an event that a PMU lists. */
#include <linux/perf_event.h>

#include "libop/events/internal.h"

static enum op_event_kind kind_of(const struct op_pmu *pmu)
{
	if (pmu->is_core)
		return OP_EVENT_HARDWARE;
	if (pmu->type == PERF_TYPE_SOFTWARE)
		return OP_EVENT_SOFTWARE;
	return pmu->type == PERF_TYPE_TRACEPOINT ? OP_EVENT_TRACEPOINT : OP_EVENT_DEVICE;
}

static struct op_error *add_pmu(const struct op_lookup *lookup, const struct op_pmu *pmu,
				const char *terms)
{
	const char *description;

	OP_TRY(op_catalog_format(lookup->catalog, &description, "Event of the PMU %s", pmu->name));
	OP_TRY(op_lookup_accept(lookup, kind_of(pmu), lookup->name, description));
	return op_pmu_encode(lookup, pmu, terms);
}

static struct op_error *unknown_pmu(const struct op_catalog *catalog, const char *name)
{
	OP_AUTO_BUFFER struct op_buffer names = { 0 };

	op_vector_for_each(pmu, &catalog->pmus)
		op_buffer_printf(&names, "%s%s", names.size ? ", " : "", (*pmu)->name);
	return op_error_create(OP_ERROR_NOT_FOUND, "this machine has no PMU named '%s'; it has %s",
			       name, names.size ? op_buffer_text(&names) : "none in sysfs");
}

/* The spelling under which the PMU lists a lone event, in whatever case it was typed. */
static struct op_error *respell(struct op_catalog *catalog, const struct op_pmu *pmu,
				const char **terms)
{
	OP_SCOPED(op_vector_deinit) op_names names = { 0 };
	OP_AUTO_BUFFER struct op_buffer text = { 0 };
	const char *match = NULL;

	if (strpbrk(*terms, ",=") || op_pmu_read_event(catalog, pmu, *terms, &text))
		return NULL;
	OP_TRY(op_pmu_list(catalog, pmu, "events", &names));
	op_vector_for_each(name, &names) {
		if (strcasecmp(*name, *terms) != 0)
			continue;
		if (match)
			return NULL;
		match = *name;
	}
	if (match)
		*terms = match;
	return NULL;
}

static struct op_error *find_with_terms(const struct op_lookup *lookup)
{
	OP_AUTO_FREE char *copy = strdup(lookup->name);
	char *rest = copy;
	const char *pmu_name = strsep(&rest, "/");
	const char *terms = strsep(&rest, "/");

	if (!copy)
		return op_error_no_memory();
	if (!rest || *rest)
		return op_error_create(OP_ERROR_INVALID,
				       "a PMU's event is written PMU/TERMS/, as in msr/tsc/");
	op_vector_for_each(pmu, &lookup->catalog->pmus) {
		if (!op_pmu_answers_to(*pmu, pmu_name))
			continue;
		OP_TRY(respell(lookup->catalog, *pmu, &terms));
		OP_TRY(add_pmu(lookup, *pmu, terms));
	}
	return lookup->event->name ? NULL : unknown_pmu(lookup->catalog, pmu_name);
}

struct op_error *op_sysfs_find(const struct op_lookup *lookup)
{
	OP_AUTO_BUFFER struct op_buffer terms = { 0 };
	const struct op_pmu *first = NULL;

	if (strchr(lookup->name, '/'))
		return find_with_terms(lookup);
	op_vector_for_each(pmu, &lookup->catalog->pmus) {
		if (!op_pmu_read_event(lookup->catalog, *pmu, lookup->name, &terms))
			continue;
		if (first && !op_pmu_same_family(first, *pmu))
			return op_error_create(
				OP_ERROR_INVALID, "two PMUs have it; write %s/%s/ or %s/%s/",
				first->name, lookup->name, (*pmu)->name, lookup->name);
		first = first ? first : *pmu;
		OP_TRY(add_pmu(lookup, *pmu, lookup->name));
	}
	return NULL;
}

/* The name carries the fields that are left to the user: `PMU/EVENT,FIELD=?/`. */
static struct op_error *list_event(struct op_catalog *catalog, const struct op_pmu *pmu,
				   const char *event, op_entries *entries)
{
	OP_AUTO_BUFFER struct op_buffer terms = { 0 };
	OP_AUTO_BUFFER struct op_buffer unit = { 0 };
	OP_AUTO_BUFFER struct op_buffer blanks = { 0 };

	if (!op_pmu_read_event(catalog, pmu, event, &terms))
		return NULL;

	struct op_entry entry = op_entry_plain(OP_FROM_SYSFS, NULL, NULL);
	bool has_unit = op_pmu_read(catalog, pmu, &unit, "events/%s.unit", event);

	OP_TRY(op_catalog_format(catalog, &entry.definition.description, "%s%s%s",
				 op_buffer_text(&terms), has_unit ? ", in " : "",
				 has_unit ? op_buffer_text(&unit) : ""));
	for (char *rest = terms.bytes, *term; (term = strsep(&rest, ","));)
		if (op_text_ends_with(term, "=?"))
			op_buffer_printf(&blanks, ",%s", op_text_trim(term));
	OP_TRY(op_catalog_format(catalog, &entry.definition.name, "%s/%s%s/", pmu->name, event,
				 op_buffer_text(&blanks)));
	entry.alias = event;
	entry.pmu = pmu;
	return op_vector_push(entries, entry);
}

struct op_error *op_sysfs_list(struct op_catalog *catalog, op_entries *entries)
{
	op_vector_for_each(pmu, &catalog->pmus) {
		OP_SCOPED(op_vector_deinit) op_names events = { 0 };

		OP_TRY(op_pmu_list(catalog, *pmu, "events", &events));
		op_vector_for_each(event, &events)
			OP_TRY(list_event(catalog, *pmu, *event, entries));
	}
	return NULL;
}
