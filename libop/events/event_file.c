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

enum {
	TAG_EVENT,
	TAG_NAME,
	TAG_COUNTERS,
	TAG_UM,
	TAG_MINIMUM,
	TAG_EXT,
	TAG_FILTER,
	TAG_COUNT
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

static struct op_error *parse_numbers(char **values, struct op_definition *definition)
{
	uint64_t number;

	OP_TRY(op_data_hex("'event:'", values[TAG_EVENT], 32, &number));
	definition->native.number = (uint32_t)number;
	OP_TRY(parse_counters(values[TAG_COUNTERS], &definition->native.counters));
	if (values[TAG_MINIMUM])
		OP_TRY(op_data_decimal("'minimum:'", values[TAG_MINIMUM], INT64_MAX / 16,
				       &definition->minimum));
	if (values[TAG_FILTER]) {
		OP_TRY(op_data_decimal("'filter:'", values[TAG_FILTER], 31, &number));
		definition->filter = (int)number;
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
	static const char *const tags[] = { "event",   "name", "counters", "um",
					    "minimum", "ext",  "filter",   NULL };
	struct event_parser *parser = OP_CONTAINER_OF(reader, struct event_parser, reader);
	struct op_definition definition = { .masks = &op_no_masks, .filter = OP_NO_FILTER };
	char *values[TAG_COUNT] = { 0 };

	OP_TRY(op_data_split_tags(line, tags, values, &definition.description));
	if (!values[TAG_EVENT] || !values[TAG_NAME])
		return op_error_create(OP_ERROR_INVALID, "an event needs '%s:'",
				       values[TAG_EVENT] ? "name" : "event");
	if (strpbrk(values[TAG_NAME], "/.:,"))
		return op_error_create(
			OP_ERROR_INVALID,
			"the name '%s' may hold no slash, dot, comma or colon; a space comes before the description's colon",
			values[TAG_NAME]);
	if (parser->definitions->count >= MAX_EVENTS)
		return op_error_create(OP_ERROR_INVALID, "there are more than %d events",
				       MAX_EVENTS);
	definition.name = values[TAG_NAME];
	definition.native.known = true;
	definition.native.extension = values[TAG_EXT];
	OP_TRY(parse_numbers(values, &definition));
	if (values[TAG_UM])
		OP_TRY(op_mask_sets_find(parser->sets, values[TAG_UM], reader->arena,
					 &definition.masks));
	if (reader->reviewer)
		warn_if_hidden(parser, &definition);
	return op_vector_push(parser->definitions, definition);
}

static struct op_error *parse_mapping(struct op_data_reader *reader, char *line)
{
	enum {
		EVENT,
		MMCR0,
		MMCR1,
		MMCRA,
		TAGS
	};
	static const char *const tags[] = { "event", "mmcr0", "mmcr1", "mmcra", NULL };
	struct event_parser *parser = OP_CONTAINER_OF(reader, struct event_parser, reader);
	char *values[TAGS] = { 0 };
	uint64_t numbers[TAGS];
	const char *ignored;

	if (++parser->mappings > MAX_EVENTS)
		return op_error_create(OP_ERROR_INVALID, "there are more than %d mappings",
				       MAX_EVENTS);
	OP_TRY(op_data_split_tags(line, tags, values, &ignored));
	for (size_t i = 0; i < TAGS; i++) {
		if (!values[i])
			return op_error_create(OP_ERROR_INVALID, "a mapping needs '%s:'", tags[i]);
		OP_TRY(op_data_hex(tags[i], values[i], i == EVENT ? 32 : 64, &numbers[i]));
	}
	op_vector_for_each(definition, parser->definitions) {
		struct op_native_event *native = &definition->native;

		if (native->number != numbers[EVENT] || native->has_mapping)
			continue;
		native->has_mapping = true;
		native->mmcr0 = numbers[MMCR0];
		native->mmcr1 = numbers[MMCR1];
		native->mmcra = numbers[MMCRA];
	}
	return NULL;
}

struct op_error *op_definitions_read(const struct op_search_path *path, const char *cpu_type,
				     struct op_arena *arena, struct op_reviewer *reviewer,
				     op_definitions *definitions)
{
	OP_SCOPED(op_vector_deinit) op_mask_sets sets = { 0 };
	struct event_parser parser = {
		.reader = { .path = path, .arena = arena, .reviewer = reviewer },
		.sets = &sets,
		.definitions = definitions,
	};
	struct op_data_reader *reader = &parser.reader;

	OP_TRY(op_mask_sets_read(reader, cpu_type, &sets));
	reader->parse_line = parse_event;
	OP_TRY(op_data_read(reader, cpu_type, "events"));
	op_vector_for_each(set, &sets)
		if (!(*set)->used && strcmp((*set)->name, op_no_masks.name) != 0)
			op_data_warn(reader, (*set)->place, "no event uses the set '%s'",
				     (*set)->name);
	if (!op_search_path_has(path, cpu_type, "event_mappings"))
		return NULL;
	reader->parse_line = parse_mapping;
	return op_data_read(reader, cpu_type, "event_mappings");
}
