// SPDX-License-Identifier: LGPL-2.1-or-later
/* From a name as it was typed to the origin that has it, or to the name that was meant. */
#include <ctype.h>

#include "libop/events/internal.h"

/* Longer names get no suggestion. */
#define MAX_COMPARED 96
/* The origins up to this one are quick to read. */
#define LAST_QUICK_ORIGIN OP_FROM_SYSFS

struct op_entry op_entry_plain(enum op_origin origin, const char *name, const char *description)
{
	return (struct op_entry){
		.definition = { .name = name,
				.description = description,
				.masks = &op_no_masks,
				.minimum = 1,
				.filter = OP_NO_FILTER },
		.origin = origin,
	};
}

struct op_error *op_lookup_add_encoding(const struct op_lookup *lookup, struct op_encoding encoding)
{
	struct op_event *event = lookup->event;
	struct op_encoding *all = op_arena_allocate(&lookup->catalog->arena,
						    (event->encoding_count + 1) * sizeof(*all));

	if (!all)
		return op_error_no_memory();
	for (size_t i = 0; i < event->encoding_count; i++)
		all[i] = event->encodings[i];
	all[event->encoding_count++] = encoding;
	event->encodings = all;
	return NULL;
}

struct op_error *op_lookup_accept(const struct op_lookup *lookup, enum op_event_kind kind,
				  const char *name, const char *description)
{
	uint64_t value;

	if (*lookup->mask && !(op_text_to_u64(lookup->mask, 0, &value) && value == 0))
		return op_error_create(OP_ERROR_INVALID,
				       "it has no unit masks, so '%s' is not allowed",
				       lookup->mask);
	lookup->event->kind = kind;
	lookup->event->name = name;
	lookup->event->description = description;
	return NULL;
}

static struct op_error *find_exactly(const struct op_lookup *lookup)
{
	static op_finder *const finders[] = { op_files_find, op_kernel_find, op_raw_find,
					      op_sysfs_find, op_tracepoint_find };

	for (size_t i = 0; i < OP_COUNT_OF(finders) && !lookup->event->name; i++)
		OP_TRY(finders[i](lookup));
	return NULL;
}

static struct op_error *list_up_to(struct op_catalog *catalog, enum op_origin last,
				   op_entries *entries)
{
	for (enum op_origin origin = 0; origin <= last; origin++)
		OP_TRY(op_catalog_list(catalog, origin, entries));
	return NULL;
}

/* A name in sysfs gives way to any other, so `Cpu_Cycles` means the event files' CPU_CYCLES. */
static struct op_error *find_in_any_case(const struct op_lookup *lookup)
{
	OP_SCOPED(op_vector_deinit) op_entries entries = { 0 };
	struct op_lookup exact = *lookup;

	exact.name = NULL;
	OP_TRY(list_up_to(lookup->catalog,
			  strchr(lookup->name, ':') ? OP_FROM_TRACEPOINTS : LAST_QUICK_ORIGIN,
			  &entries));
	op_vector_for_each(entry, &entries) {
		const char *name = entry->definition.name;

		if (entry->alias && strcasecmp(entry->alias, lookup->name) == 0)
			name = entry->alias;
		if (strcasecmp(name, lookup->name) != 0)
			continue;
		if (!exact.name)
			exact.name = name;
		else if (entry->origin != OP_FROM_SYSFS && strcmp(exact.name, name) != 0)
			return op_error_create(OP_ERROR_INVALID,
					       "that can mean %s or %s; write it in the same case",
					       exact.name, name);
	}
	return exact.name ? find_exactly(&exact) : NULL;
}

/* The event files may have a name such as INST_RETIRED without the masks that libpfm4 knows. */
static struct op_error *find_anywhere(const struct op_lookup *lookup)
{
	const struct op_event blank = *lookup->event;
	OP_AUTO(op_error_destroy) struct op_error *error = find_exactly(lookup);
	uint64_t number;

	if (!error && !lookup->event->name)
		error = find_in_any_case(lookup);
	if (!error)
		return lookup->event->name ? NULL : op_libpfm_find(lookup);
	if (!*lookup->mask || op_text_to_u64(lookup->mask, 0, &number))
		return op_steal(error);
	*lookup->event = blank;

	OP_AUTO(op_error_destroy) struct op_error *of_libpfm = op_libpfm_find(lookup);

	if (of_libpfm)
		return op_error_advise(op_steal(error), "for libpfm4's event of that name, %s",
				       of_libpfm->message);
	return lookup->event->name ? NULL : op_steal(error);
}

struct op_error *op_names_find(const struct op_lookup *lookup)
{
	struct op_event *event = lookup->event;

	OP_TRY(find_anywhere(lookup));
	/* A core can have an event that the kernel does not list, and `config=` gets at it. */
	if (!strstr(lookup->name, "config="))
		OP_TRY(op_cores_drop_lacking(lookup->catalog, event));
	event->partial = event->kind == OP_EVENT_HARDWARE && event->encoding_count &&
			 event->encoding_count < lookup->catalog->cores.count;
	return NULL;
}

static bool same_letter(char a, char b)
{
	return tolower((unsigned char)a) == tolower((unsigned char)b) ||
	       (strchr("-_", a) && strchr("-_", b));
}

/* The insertions, deletions, changes and swaps that turn one name into the other. */
static size_t edit_distance(const char *a, const char *b)
{
	size_t a_length = strlen(a), b_length = strlen(b);
	size_t rows[3][MAX_COMPARED + 1] = { 0 };

	if (a_length > MAX_COMPARED || b_length > MAX_COMPARED)
		return SIZE_MAX;
	for (size_t j = 0; j <= b_length; j++)
		rows[0][j] = j;
	for (size_t i = 1; i <= a_length; i++) {
		size_t *row = rows[i % 3];
		const size_t *above = rows[(i + 2) % 3], *two_above = rows[(i + 1) % 3];

		row[0] = i;
		for (size_t j = 1; j <= b_length; j++) {
			size_t changed = above[j - 1] + !same_letter(a[i - 1], b[j - 1]);

			row[j] = OP_MIN(OP_MIN(above[j], row[j - 1]) + 1, changed);
			if (i > 1 && j > 1 && same_letter(a[i - 1], b[j - 2]) &&
			    same_letter(a[i - 2], b[j - 1]))
				row[j] = OP_MIN(row[j], two_above[j - 2] + 1);
		}
	}
	return rows[a_length % 3][b_length];
}

struct op_error *op_names_suggest(struct op_catalog *catalog, const char *name)
{
	OP_SCOPED(op_vector_deinit) op_entries entries = { 0 };
	size_t best = OP_MIN(strlen(name) / 3, 4) + 1;
	const char *nearest = NULL;

	OP_TRY(list_up_to(catalog, OP_ORIGIN_COUNT - 1, &entries));
	op_vector_for_each(entry, &entries) {
		size_t to_name = edit_distance(name, entry->definition.name);
		size_t to_alias = entry->alias ? edit_distance(name, entry->alias) : SIZE_MAX;

		if (OP_MIN(to_name, to_alias) < best) {
			best = OP_MIN(to_name, to_alias);
			nearest = entry->definition.name;
		}
	}
	if (!nearest)
		return NULL;
	return op_error_create(OP_ERROR_NOT_FOUND, "unknown event '%s'; did you mean %s?", name,
			       nearest);
}
