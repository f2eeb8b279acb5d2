// SPDX-License-Identifier: LGPL-2.1-or-later
/* One CPU type's `events` and `event_mappings`. */
#include "libop/events/directory.h"

#define MAX_EVENTS 32768

struct event_parser {
	struct op_data_reader reader;
	const op_mask_sets *sets;
	op_definitions *definitions;
	unsigned int mappings;
};

static struct op_error *parse_counters(char *list, uint64_t *counters)
{
	if (!list || strcmp(list, "cpuid") == 0) {
		*counters = OP_ANY_COUNTER;
		return NULL;
	}
	for (const char *item; (item = strsep(&list, ","));) {
		uint64_t counter;

		OP_TRY(op_data_decimal("each of 'counters:'", item, OP_MAX_COUNTERS - 1, &counter));
		*counters |= UINT64_C(1) << counter;
	}
	return NULL;
}

static void warn_if_hidden(struct event_parser *parser, const struct op_definition *added)
{
	op_vector_for_each(earlier, parser->definitions) {
		if (earlier->masks == added->masks &&
		    earlier->native.counters == added->native.counters &&
		    strcmp(earlier->name, added->name) == 0) {
			op_data_warn(
				&parser->reader, parser->reader.place,
				"%s is defined again with the same masks; the first one counts",
				added->name);
			return;
		}
	}
}

static struct op_error *parse_event(struct op_data_reader *reader, char *line)
{
	struct event_parser *parser = OP_CONTAINER_OF(reader, struct event_parser, reader);
	struct op_definition definition = { .native.known = true,
					    .masks = &op_no_masks,
					    .filter = OP_NO_FILTER };
	char *event = NULL, *name = NULL, *counters = NULL, *masks = NULL;
	char *minimum = NULL, *extension = NULL, *filter = NULL;
	const struct op_tag tags[] = { { "event", &event },	  { "name", &name },
				       { "counters", &counters }, { "um", &masks },
				       { "minimum", &minimum },	  { "ext", &extension },
				       { "filter", &filter },	  { 0 } };
	uint64_t number;

	OP_TRY(op_data_split_tags(line, tags, &definition.description));
	if (!event || !name)
		return op_error_create(OP_ERROR_INVALID, "an event needs '%s:'",
				       event ? "name" : "event");
	if (strpbrk(name, "/.:,"))
		return op_error_create(
			OP_ERROR_INVALID,
			"the name '%s' may hold no slash, dot, comma or colon; a space comes before the description's colon",
			name);
	if (parser->definitions->count >= MAX_EVENTS)
		return op_error_create(OP_ERROR_INVALID, "there are more than %d events",
				       MAX_EVENTS);
	definition.name = name;
	definition.native.extension = extension;
	OP_TRY(op_data_hex("'event:'", event, 32, &number));
	definition.native.number = (uint32_t)number;
	OP_TRY(parse_counters(counters, &definition.native.counters));
	if (minimum)
		OP_TRY(op_data_decimal("'minimum:'", minimum, INT64_MAX / 16, &definition.minimum));
	if (filter) {
		OP_TRY(op_data_decimal("'filter:'", filter, 31, &number));
		definition.filter = (int)number;
	}
	if (masks)
		OP_TRY(op_mask_sets_find(parser->sets, masks, reader->files->arena,
					 &definition.masks));
	if (reader->files->reviewer)
		warn_if_hidden(parser, &definition);
	return op_vector_push(parser->definitions, definition);
}

static struct op_error *parse_mapping(struct op_data_reader *reader, char *line)
{
	struct event_parser *parser = OP_CONTAINER_OF(reader, struct event_parser, reader);
	char *texts[4] = { 0 };
	const struct op_tag tags[] = { { "event", &texts[0] },
				       { "mmcr0", &texts[1] },
				       { "mmcr1", &texts[2] },
				       { "mmcra", &texts[3] },
				       { 0 } };
	uint64_t numbers[OP_COUNT_OF(texts)];
	const char *ignored;

	if (++parser->mappings > MAX_EVENTS)
		return op_error_create(OP_ERROR_INVALID, "there are more than %d mappings",
				       MAX_EVENTS);
	OP_TRY(op_data_split_tags(line, tags, &ignored));
	for (size_t i = 0; i < OP_COUNT_OF(texts); i++) {
		if (!texts[i])
			return op_error_create(OP_ERROR_INVALID, "a mapping needs '%s:'",
					       tags[i].name);
		OP_TRY(op_data_hex(tags[i].name, texts[i], i ? 64 : 32, &numbers[i]));
	}
	op_vector_for_each(definition, parser->definitions) {
		struct op_native_event *native = &definition->native;

		if (native->number != numbers[0] || native->has_mapping)
			continue;
		native->has_mapping = true;
		native->mmcr0 = numbers[1];
		native->mmcr1 = numbers[2];
		native->mmcra = numbers[3];
	}
	return NULL;
}

struct op_error *op_definitions_read(const struct op_event_files *files, const char *cpu_type,
				     op_definitions *definitions)
{
	OP_SCOPED(op_vector_deinit) op_mask_sets sets = { 0 };
	struct event_parser parser = { { files, .parse_line = parse_event },
				       &sets,
				       .definitions = definitions };
	struct op_data_reader *reader = &parser.reader;

	OP_TRY(op_mask_sets_read(files, cpu_type, &sets));
	OP_TRY(op_data_read(reader, cpu_type, "events"));
	op_vector_for_each(set, &sets)
		if (!(*set)->used && strcmp((*set)->name, op_no_masks.name) != 0)
			op_data_warn(reader, (*set)->place, "no event uses the set '%s'",
				     (*set)->name);
	if (!op_event_files_have(files, cpu_type, "event_mappings"))
		return NULL;
	reader->parse_line = parse_mapping;
	return op_data_read(reader, cpu_type, "event_mappings");
}
