// SPDX-License-Identifier: GPL-2.0-or-later
/* ophelp's listing as XML, in OProfile's schema 2.0. */
#include <inttypes.h>
#include <libxml/xmlwriter.h>

#include "pp/cmd/ophelp.h"

/* A failure is remembered, so that a run of calls needs one check. */
struct writer {
	xmlTextWriterPtr xml;
	bool failed;
};

static void start(struct writer *writer, const char *element)
{
	writer->failed |= xmlTextWriterStartElement(writer->xml, BAD_CAST element) < 0;
}

static void end(struct writer *writer)
{
	writer->failed |= xmlTextWriterEndElement(writer->xml) < 0;
}

static void put_text(struct writer *writer, const char *name, const char *value)
{
	OP_AUTO_BUFFER struct op_buffer escaped = { 0 };

	op_text_append_escaped(&escaped, value);
	/* XML has no way to write the two non-characters U+FFFE and U+FFFF. */
	for (char *at = escaped.bytes; at && (at = strstr(at, "\xef\xbf")); at += 2)
		if ((unsigned char)at[2] >= 0xbe)
			at[2] = '\xbd';
	writer->failed |= escaped.failed ||
			  xmlTextWriterWriteAttribute(writer->xml, BAD_CAST name,
						      BAD_CAST op_buffer_text(&escaped)) < 0;
}

static void put_number(struct writer *writer, const char *name, uint64_t value)
{
	writer->failed |= xmlTextWriterWriteFormatAttribute(writer->xml, BAD_CAST name, "%" PRIu64,
							    value) < 0;
}

static void write_masks(struct writer *writer, const struct op_mask_set *set)
{
	start(writer, "unit_masks");
	/* The schema requires a default. For a set without one, this is the number of no mask. */
	put_number(writer, "default", set->needs_choice ? INT32_MAX : set->preset.value);
	put_text(writer, "category", op_mask_type_name(set->type));
	for (const struct op_mask *mask = set->entries; mask < set->entries + set->count; mask++) {
		start(writer, "unit_mask");
		if (mask->name)
			put_text(writer, "name", mask->name);
		put_number(writer, "mask", mask->value);
		put_text(writer, "desc", mask->description);
		end(writer);
	}
	end(writer);
}

static void write_item(struct writer *writer, const struct help_listing *listing,
		       const struct help_item *item)
{
	const struct op_definition *definition = &item->entry.definition;
	unsigned int counters = listing->type->counters;
	/* Readers keep the mask in 32 bits. */
	uint32_t any = counters && counters < 32 ? (1U << counters) - 1 : INT32_MAX;
	int group = help_group(listing, item);

	start(writer, "event");
	put_text(writer, "event_name", definition->name);
	put_text(writer, "desc", definition->description);
	if (group >= 0)
		put_number(writer, "group", (uint64_t)group);
	if (definition->native.extension)
		put_text(writer, "ext", definition->native.extension);
	put_number(writer, "counter_mask",
		   definition->native.extension ? 0 :
		   definition->native.known	? definition->native.counters & any :
						  any);
	put_number(writer, "min_count", definition->minimum);
	if (help_shows_masks(definition))
		write_masks(writer, definition->masks);
	end(writer);
}

static int append(void *out, const char *bytes, int size)
{
	op_buffer_append(out, bytes, (size_t)size);
	return size;
}

struct op_error *help_write_xml(const struct help_listing *listing, struct op_buffer *out)
{
	xmlOutputBufferPtr output = xmlOutputBufferCreateIO(append, NULL, out, NULL);
	struct writer writer = { .xml = output ? xmlNewTextWriter(output) : NULL };

	if (!writer.xml) {
		xmlOutputBufferClose(output);
		return op_error_no_memory();
	}
	xmlTextWriterSetIndent(writer.xml, 1);
	start(&writer, "help_events");
	put_text(&writer, "schemaversion", "2.0");
	start(&writer, "header");
	put_text(&writer, "title", listing->type->display_name);
	put_text(&writer, "doc", "See ophelp(1).");
	end(&writer);
	op_vector_for_each(item, &listing->items)
		write_item(&writer, listing, item);
	end(&writer);
	xmlFreeTextWriter(writer.xml);
	return writer.failed ? op_error_no_memory() : NULL;
}
