// SPDX-License-Identifier: GPL-2.0-or-later
/* ophelp's listing as XML, in OProfile's schema 2.0. */
#include "pp/cmd/ophelp.h"
#include "pp/view/xml_writer.h"

static void write_masks(struct pp_xml *xml, const struct op_mask_set *set)
{
	pp_xml_open(xml, "unit_masks");
	/* The schema requires a default. For a set without one, this is the number of no mask. */
	pp_xml_number(xml, "default", set->needs_choice ? INT32_MAX : set->preset.value);
	pp_xml_attribute(xml, "category", op_mask_type_name(set->type));
	for (const struct op_mask *mask = set->entries; mask < set->entries + set->count; mask++) {
		pp_xml_open(xml, "unit_mask");
		if (mask->name)
			pp_xml_attribute(xml, "name", mask->name);
		pp_xml_number(xml, "mask", mask->value);
		pp_xml_attribute(xml, "desc", mask->description);
		pp_xml_close(xml);
	}
	pp_xml_close(xml);
}

static void write_item(struct pp_xml *xml, const struct help_listing *listing,
		       const struct help_item *item)
{
	const struct op_definition *definition = &item->entry.definition;
	unsigned int counters = listing->type->counters;
	/* Readers keep the mask in 32 bits. */
	uint32_t any = counters && counters < 32 ? (1U << counters) - 1 : INT32_MAX;
	int group = help_group(listing, item);

	pp_xml_open(xml, "event");
	pp_xml_attribute(xml, "event_name", definition->name);
	pp_xml_attribute(xml, "desc", definition->description);
	if (group >= 0)
		pp_xml_number(xml, "group", (uint64_t)group);
	if (definition->native.extension)
		pp_xml_attribute(xml, "ext", definition->native.extension);
	pp_xml_number(xml, "counter_mask",
		      definition->native.extension ? 0 :
		      definition->native.known	   ? definition->native.counters & any :
						     any);
	pp_xml_number(xml, "min_count", definition->minimum);
	if (help_shows_masks(definition))
		write_masks(xml, definition->masks);
	pp_xml_close(xml);
}

struct op_error *help_write_xml(const struct help_listing *listing)
{
	OP_SCOPED(pp_xml_deinit) struct pp_xml xml = { 0 };

	OP_TRY(pp_xml_init(&xml, " "));
	pp_xml_open(&xml, "help_events");
	pp_xml_attribute(&xml, "schemaversion", "2.0");
	pp_xml_open(&xml, "header");
	pp_xml_attribute(&xml, "title", listing->type->display_name);
	pp_xml_attribute(&xml, "doc", "See ophelp(1).");
	pp_xml_close(&xml);
	op_vector_for_each(item, &listing->items)
		write_item(&xml, listing, item);
	pp_xml_close(&xml);
	return pp_xml_finish(&xml);
}
