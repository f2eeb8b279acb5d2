// SPDX-License-Identifier: LGPL-2.1-or-later
/* Functions as events, named `uprobe:FILE:FUNCTION`. Their mask is `argN`, or `argN*argM`. */
#include <ctype.h>

#include "libop/events/internal.h"

#define MOST_ARGUMENTS 8
#define FORM                                                                                \
	"write " OP_UPROBE_PREFIX "FILE:FUNCTION[:COUNT][:argN], such as " OP_UPROBE_PREFIX \
	"libc:malloc:arg0"

static bool is_argument(const char *text)
{
	return op_text_after(text, "arg") && isdigit((unsigned char)text[3]);
}

size_t op_uprobe_name_end(const char *spec)
{
	const char *at = op_text_after(spec, OP_UPROBE_PREFIX);
	size_t depth = 0;

	if (!at)
		return 0;
	at += strcspn(at, ":,");
	/*
	 * A C++ name has colons in pairs, and single ones and commas only between brackets. A pair
	 * before a number or an argument is an empty count.
	 */
	for (at += *at == ':'; *at; at++) {
		if (at[0] == ':' && at[1] == ':' && at[2] && !strchr(":0123456789", at[2]) &&
		    !is_argument(at + 2))
			at++;
		else if (strchr("(<[", *at))
			depth++;
		else if (strchr(")>]", *at))
			depth -= depth > 0;
		else if (!depth && strchr(":,", *at))
			break;
	}
	return (size_t)(at - spec);
}

static struct op_error *parse_arguments(const struct op_lookup *lookup)
{
	struct op_event *event = lookup->event;

	if (!*lookup->mask || !strcmp(lookup->mask, "0"))
		return NULL;
	for (const char *at = lookup->mask;; at += strlen("argN*")) {
		unsigned int number =
			is_argument(at) ? (unsigned int)(at[3] - '0') : MOST_ARGUMENTS;

		if (number >= MOST_ARGUMENTS || (event->mask & 1U << number) || !strchr("*", at[4]))
			return op_error_create(
				OP_ERROR_INVALID,
				"its weight is one of arg0 to arg%d, or a product such as arg0*arg1, not '%s'",
				MOST_ARGUMENTS - 1, lookup->mask);
		event->mask |= 1U << number;
		if (!at[4])
			break;
	}
	event->mask_name = event->mask_description = lookup->mask;
	event->mask_by_name = true;
	return NULL;
}

struct op_error *op_uprobe_find(const struct op_lookup *lookup)
{
	struct op_catalog *catalog = lookup->catalog;
	const char *file = lookup->name + strlen(OP_UPROBE_PREFIX), *colon = strchr(file, ':');
	struct op_event *event = lookup->event;
	struct op_uprobe uprobe = { 0 };

	if (!colon || colon == file || !colon[1])
		return op_error_create(OP_ERROR_INVALID, FORM);
	op_vector_for_each(pmu, &catalog->pmus)
		if (!strcmp((*pmu)->name, "uprobe"))
			uprobe.pmu = *pmu;
	if (!uprobe.pmu)
		return op_error_create(
			OP_ERROR_UNSUPPORTED,
			"this kernel has no PMU named uprobe; that needs Linux 4.17 and CONFIG_UPROBE_EVENTS");
	OP_TRY(parse_arguments(lookup));
	OP_TRY(op_catalog_format(catalog, &uprobe.file, "%.*s", (int)(colon - file), file));
	uprobe.function = colon + 1;
	event->uprobe = op_arena_copy(&catalog->arena, &uprobe, sizeof(uprobe));
	event->kind = OP_EVENT_TRACEPOINT;
	event->name = lookup->name;
	event->description = "Calls of a function";
	return event->uprobe ? NULL : op_error_no_memory();
}
