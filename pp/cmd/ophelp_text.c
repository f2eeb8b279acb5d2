// SPDX-License-Identifier: GPL-2.0-or-later
/* ophelp's listing as text, in OProfile's layout. */
#include <inttypes.h>
#include <stdio.h>

#include "pp/cmd/ophelp.h"

#define LINE_WIDTH 99
#define TAB_WIDTH 8

static const char *const headings[OP_ORIGIN_COUNT] = {
	[OP_FROM_PORTABLE] = "Portable hardware events", [OP_FROM_SOFTWARE] = "Software events",
	[OP_FROM_SYSFS] = "Events of the PMUs in sysfs", [OP_FROM_TRACEPOINTS] = "Tracepoints",
	[OP_FROM_LIBPFM] = "Events that libpfm4 knows",
};

static const char *const marks[] = {
	[HELP_ABSENT] = "not available",
	[HELP_DENIED] = "no permission",
	[HELP_COUNTS] = "can only be counted",
	[HELP_SAMPLES] = "can be counted and sampled",
	[HELP_MODULE_SAMPLES] = "can only be sampled, by opcontrol through the module",
};

/* Writes a tab, `lead` and the words of `text`. Later lines start below the first word. */
static void write_wrapped(struct op_buffer *out, const char *lead, const char *text)
{
	OP_AUTO_BUFFER struct op_buffer escaped = { 0 };
	size_t margin = TAB_WIDTH + strlen(lead), column = margin;

	op_buffer_printf(out, "\t%s", lead);
	for (text += strspn(text, " \t\n"); *text; text += strspn(text, " \t\n")) {
		size_t length = strcspn(text, " \t\n");
		OP_AUTO_FREE char *word = strndup(text, length);

		op_buffer_truncate(&escaped, 0);
		op_text_append_escaped(&escaped, word ? word : "");
		out->failed |= !word || escaped.failed;
		if (column > margin && column + 1 + escaped.size > LINE_WIDTH) {
			op_buffer_printf(out, "\n\t%*s", (int)strlen(lead), "");
			column = margin;
		}
		op_buffer_printf(out, "%s%s", column > margin ? " " : "", op_buffer_text(&escaped));
		column += (column > margin) + escaped.size;
		text += length;
	}
	op_buffer_append_text(out, "\n");
}

static void write_counters(struct op_buffer *out, const struct help_listing *listing,
			   const struct op_entry *entry)
{
	const struct op_native_event *native = &entry->definition.native;
	struct op_cpu_set counters = { .words = { native->counters } };
	unsigned int count = op_cpu_set_count(&counters);
	const char *separator = "";

	if (native->extension) {
		op_buffer_append_text(out, "ext: ");
		op_text_append_escaped(out, native->extension);
		return;
	}
	op_buffer_append_text(out, "counter: ");
	if (!native->known || count == OP_MAX_COUNTERS || count == listing->type->counters) {
		op_buffer_append_text(out, "all");
		return;
	}
	op_cpu_set_for_each(counter, &counters) {
		op_buffer_printf(out, "%s%d", separator, counter);
		separator = ", ";
	}
}

static void write_masks(struct op_buffer *out, const struct op_mask_set *set)
{
	OP_AUTO_BUFFER struct op_buffer text = { 0 };

	op_buffer_append_text(out, set->needs_choice ? "\tUnit masks (" : "\tUnit masks (default ");
	if (set->needs_choice)
		op_buffer_append_text(out, "no default: one must be given");
	else if (set->preset.by_name)
		op_text_append_escaped(out, set->preset.name);
	else
		op_buffer_printf(out, "0x%" PRIx64, set->preset.value);
	op_buffer_append_text(out, ")\n\t----------\n");
	for (const struct op_mask *mask = set->entries; mask < set->entries + set->count; mask++) {
		char lead[sizeof("0x123456789abcdef0: ")];

		snprintf(lead, sizeof(lead), "0x%02" PRIx64 ": ", mask->value);
		op_buffer_truncate(&text, 0);
		if (mask->name)
			op_buffer_printf(&text, "(name=%s) ", mask->name);
		op_buffer_append_text(&text, mask->description);
		write_wrapped(out, lead, op_buffer_text(&text));
	}
}

static void write_item(struct op_buffer *out, const struct help_listing *listing,
		       const struct help_item *item)
{
	const struct op_definition *definition = &item->entry.definition;
	OP_AUTO_BUFFER struct op_buffer text = { 0 };
	int group = help_group(listing, item);

	if (group >= 0)
		op_buffer_printf(out, "Group %d :", group);
	op_text_append_escaped(out, definition->name);
	op_buffer_append_text(out, ": (");
	write_counters(out, listing, &item->entry);
	op_buffer_append_text(out, ")\n");

	op_buffer_append_text(&text, definition->description);
	if (item->entry.alias && item->entry.origin < OP_FROM_SYSFS)
		op_buffer_printf(&text, "; also called %s", item->entry.alias);
	op_buffer_printf(&text, " (min count: %" PRIu64 ")", definition->minimum);
	write_wrapped(out, "", op_buffer_text(&text));
	if (item->ability != HELP_UNKNOWN)
		op_buffer_printf(out, "\tHere: %s\n", marks[item->ability]);
	if (item->entry.modifiers)
		write_wrapped(out, "Modifiers: ", item->entry.modifiers);
	if (help_shows_masks(definition))
		write_masks(out, definition->masks);
}

void help_write_text(const struct help_listing *listing, struct op_buffer *out)
{
	enum op_origin origin = OP_FROM_FILES;

	op_buffer_append_text(out, "oprofile: available events for CPU type \"");
	op_text_append_escaped(out, listing->type->display_name);
	op_buffer_append_text(
		out,
		"\"\n\nTo sample an event, write name:count[:unitmask[:kernel[:user]]]. See ophelp(1).\n\n");
	op_vector_for_each(item, &listing->items) {
		if (item->entry.origin != origin)
			op_buffer_printf(out, "%s%s\n\n", item == listing->items.items ? "" : "\n",
					 headings[item->entry.origin]);
		origin = item->entry.origin;
		write_item(out, listing, item);
	}
}
