// SPDX-License-Identifier: GPL-2.0-or-later
/* Which events ophelp lists, and what this machine can do with each. */

#include "libop/counters/perf.h"
#include "pp/cmd/ophelp.h"

struct prober {
	struct op_catalog *catalog;
	bool cores_interrupt;
	bool needs_module;
	/* Closing a tracepoint takes the kernel tens of milliseconds, so one speaks for all. */
	enum help_ability of_tracepoints;
};

bool help_shows_masks(const struct op_definition *definition)
{
	return strcmp(definition->masks->name, op_no_masks.name) != 0;
}

int help_group(const struct help_listing *listing, const struct help_item *item)
{
	bool grouped = item->entry.origin == OP_FROM_FILES &&
		       strcmp(listing->type->name, "ppc64/cell-be") == 0;

	return grouped ? (int)(item->entry.definition.native.number / 100) : -1;
}

static bool mentions(const struct op_entry *entry, const char *word)
{
	const struct op_definition *definition = &entry->definition;

	if (strcasestr(definition->name, word) || strcasestr(definition->description, word) ||
	    (entry->alias && strcasestr(entry->alias, word)))
		return true;
	for (size_t i = 0; help_shows_masks(definition) && i < definition->masks->count; i++) {
		const struct op_mask *mask = &definition->masks->entries[i];

		if (strcasestr(mask->description, word) ||
		    (mask->name && strcasestr(mask->name, word)))
			return true;
	}
	return false;
}

static bool mentions_all(const struct op_entry *entry, const char *search)
{
	OP_AUTO_FREE char *words = strdup(search);
	char *rest = words;

	for (const char *word; rest && (word = op_data_next_word(&rest));)
		if (!mentions(entry, word))
			return false;
	return true;
}

static enum help_ability try_event(const struct prober *prober, const char *spec)
{
	struct op_event event;
	OP_AUTO(op_error_destroy)
	struct op_error *error = op_catalog_parse(prober->catalog, spec, OP_SPEC_COUNTING, &event);

	if (error)
		return error->kind == OP_ERROR_UNSUPPORTED ? HELP_ABSENT : HELP_UNKNOWN;
	if (prober->needs_module && event.kind == OP_EVENT_HARDWARE && event.native.known)
		return HELP_MODULE_SAMPLES;
	op_perf_drop_kernel_if_denied(&event);
	error = op_perf_drop_absent_cores(prober->catalog, &event);
	if (!error)
		error = op_perf_try(&event, false);
	if (error)
		return error->kind == OP_ERROR_PERMISSION ? HELP_DENIED : HELP_ABSENT;
	if (event.kind == OP_EVENT_HARDWARE && !prober->cores_interrupt)
		return HELP_COUNTS;
	return op_succeeds(op_perf_try(&event, true)) ? HELP_SAMPLES : HELP_COUNTS;
}

/* An event without a default is tried with the first mask that makes a whole spec. */
static enum help_ability try_masks(const struct prober *prober,
				   const struct op_definition *definition)
{
	enum help_ability ability = HELP_UNKNOWN;

	for (size_t i = 0; i < definition->masks->count && ability == HELP_UNKNOWN; i++) {
		OP_AUTO_FREE char *spec = op_text_format("%s:%s", definition->name,
							 definition->masks->entries[i].name);

		if (spec)
			ability = try_event(prober, spec);
	}
	return ability;
}

static enum help_ability find_ability(struct prober *prober, const struct op_entry *entry)
{
	if (entry->definition.masks->needs_choice)
		return try_masks(prober, &entry->definition);
	if (entry->origin != OP_FROM_TRACEPOINTS)
		return try_event(prober, entry->definition.name);
	if (prober->of_tracepoints == HELP_UNKNOWN)
		prober->of_tracepoints = try_event(prober, "sched:sched_switch");
	return prober->of_tracepoints;
}

static struct op_error *gather(struct op_catalog *catalog, const struct help_choice *choice,
			       op_entries *entries)
{
	bool everything = choice->all || (choice->search && !choice->files_only);

	OP_TRY(op_catalog_list(catalog, OP_FROM_FILES, entries));

	bool has_files = entries->count;

	if (choice->files_only && !choice->all &&
	    strcmp(op_catalog_cpu_type(catalog)->name, "generic") != 0)
		return NULL;
	for (enum op_origin origin = OP_FROM_PORTABLE; origin < OP_ORIGIN_COUNT; origin++)
		if (everything || origin <= OP_FROM_SYSFS ||
		    (origin == OP_FROM_LIBPFM && !has_files))
			OP_TRY(op_catalog_list(catalog, origin, entries));
	return NULL;
}

struct op_error *help_select(struct op_catalog *catalog, const struct help_choice *choice,
			     struct help_listing *listing)
{
	OP_SCOPED(op_vector_deinit) op_entries entries = { 0 };
	struct prober prober = { .catalog = catalog,
				 .needs_module = op_perf_pmu_owner() != OP_PMU_OF_KERNEL_OR_NONE };

	listing->type = op_catalog_cpu_type(catalog);
	OP_TRY(gather(catalog, choice, &entries));
	if (choice->mark)
		prober.cores_interrupt =
			strcmp(op_perf_default_event(catalog), OP_CLOCK_EVENT) != 0;
	op_vector_for_each(entry, &entries) {
		struct help_item item = { .entry = *entry };

		if (choice->search && !mentions_all(entry, choice->search))
			continue;
		if (choice->mark)
			item.ability = find_ability(&prober, entry);
		if (!choice->available_only || item.ability >= HELP_COUNTS ||
		    item.ability == HELP_UNKNOWN)
			OP_TRY(op_vector_push(&listing->items, item));
	}
	return NULL;
}
