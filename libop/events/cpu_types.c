// SPDX-License-Identifier: LGPL-2.1-or-later
/* The `cpu_types` file, and the detection of a CPU type from /proc/cpuinfo. */
#include <fnmatch.h>

#include "libop/events/directory.h"

struct type_parser {
	struct op_data_reader reader;
	op_cpu_type_list *types;
	bool in_type;
};

/* Parses a list such as "0x06,0x0c-0x0f". */
static struct op_error *parse_lacks(char *list, uint64_t *lacks)
{
	for (char *range; (range = strsep(&list, ","));) {
		const char *start = strsep(&range, "-");
		uint64_t first, last;

		OP_TRY(op_data_hex("a number in 'lacks:'", start, 6, &first));
		OP_TRY(op_data_hex("a number in 'lacks:'", range ? range : start, 6, &last));
		if (last < first)
			return op_error_create(OP_ERROR_INVALID,
					       "a range in 'lacks:' starts with its lower number");
		for (; first <= last; first++)
			*lacks |= UINT64_C(1) << first;
	}
	return NULL;
}

static struct op_error *parse_type(struct type_parser *parser, char *line)
{
	char *name = NULL, *counters = NULL, *cycles = NULL, *lacks = NULL, *numbers = NULL;
	const struct op_tag tags[] = { { "type", &name },	{ "counters", &counters },
				       { "cycles", &cycles },	{ "lacks", &lacks },
				       { "numbers", &numbers }, { 0 } };
	const char *title;
	uint64_t count = 0;

	OP_TRY(op_data_split_tags(line, tags, &title));
	if (!name)
		return op_error_create(OP_ERROR_INVALID, "a CPU type needs 'type:'");
	if (counters)
		OP_TRY(op_data_decimal("'counters:'", counters, OP_MAX_COUNTERS, &count));
	if (numbers && strcmp(numbers, "sbi") != 0)
		return op_error_create(OP_ERROR_INVALID, "'numbers:' can only be 'sbi'");

	struct op_cpu_type type = { name, *title ? title : name, (unsigned int)count,
				    .cycles = cycles, .has_sbi_numbers = numbers != NULL };

	OP_TRY(parse_lacks(lacks, &type.lacks));
	OP_TRY(op_vector_push(parser->types, type));
	parser->in_type = true;
	return NULL;
}

static struct op_error *parse_rule(struct type_parser *parser, const char *conditions)
{
	if (!parser->in_type)
		return op_error_create(OP_ERROR_INVALID, "a 'type:' line comes before 'match'");
	for (const char *at = conditions; at; at = strchr(at + 1, ';')) {
		const char *field = at + strspn(at, "; \t");
		size_t length = strcspn(field, "=;");

		if (!length || field[length] != '=')
			return op_error_create(
				OP_ERROR_INVALID,
				"'match' takes FIELD=VALUE, with ';' between several");
	}

	struct op_cpu_type type = parser->types->items[parser->types->count - 1];

	type.conditions = conditions;
	return op_vector_push(parser->types, type);
}

static struct op_error *parse_line(struct op_data_reader *reader, char *line)
{
	struct type_parser *parser = OP_CONTAINER_OF(reader, struct type_parser, reader);

	if (!op_text_after(line, "match ") && !op_text_after(line, "match\t"))
		return parse_type(parser, line);
	op_data_next_word(&line);
	return parse_rule(parser, line);
}

struct op_error *op_cpu_types_read(const struct op_event_files *files, op_cpu_type_list *types)
{
	for (size_t i = 0; i < files->count; i++) {
		struct type_parser parser = { { files, .parse_line = parse_line }, .types = types };
		OP_AUTO_FREE char *file = op_text_format("%s/cpu_types", files->directories[i]);

		if (!file)
			return op_error_no_memory();
		if (access(file, F_OK) == 0)
			OP_TRY(op_data_read_path(&parser.reader, file));
	}
	return NULL;
}

const struct op_cpu_type *op_cpu_types_find(const op_cpu_type_list *types, const char *name)
{
	op_vector_for_each(type, types)
		if (strcmp(type->name, name) == 0)
			return type;
	return NULL;
}

/* What follows "FIELD :" if the line is that field's. */
static const char *value_on_line(const char *line, const char *field)
{
	size_t length = strlen(field);

	if (strncasecmp(line, field, length) != 0)
		return NULL;
	line += length + strspn(line + length, " \t");
	return *line == ':' ? line + 1 + strspn(line + 1, " \t") : NULL;
}

bool op_cpuinfo_field(const char *cpuinfo, int cpu, const char *field, struct op_buffer *value)
{
	const char *found = NULL;
	long current = -1;

	for (const char *line = cpuinfo; *line; line = strchrnul(line, '\n'), line += *line != 0) {
		const char *number = value_on_line(line, "processor");
		const char *text = value_on_line(line, field);

		if (number)
			current = strtol(number, NULL, 10);
		if (text && (!found || current == cpu))
			found = text;
		if (text && current == cpu)
			break;
	}
	op_buffer_truncate(value, 0);
	if (found)
		op_buffer_append(value, found, strcspn(found, "\n"));
	return found != NULL;
}

static bool matches_any(char *patterns, const char *value)
{
	for (char *pattern; (pattern = strsep(&patterns, "|"));) {
		uint64_t wanted, actual;

		pattern = op_text_trim(pattern);
		if (op_text_to_u64(pattern, 0, &wanted) && op_text_to_u64(value, 0, &actual) ?
			    wanted == actual :
			    fnmatch(pattern, value, FNM_CASEFOLD) == 0)
			return true;
	}
	return false;
}

static bool conditions_hold(const char *conditions, const char *cpuinfo, int cpu)
{
	OP_AUTO_BUFFER struct op_buffer value = { 0 };
	OP_AUTO_FREE char *copy = strdup(conditions);
	char *rest = copy;

	for (char *condition; (condition = strsep(&rest, ";"));) {
		const char *field = op_text_trim(strsep(&condition, "="));

		if (condition && (!op_cpuinfo_field(cpuinfo, cpu, field, &value) ||
				  !matches_any(condition, op_buffer_text(&value))))
			return false;
	}
	return copy != NULL;
}

const char *op_cpu_types_detect(const op_cpu_type_list *types, const struct op_event_files *files,
				const char *cpuinfo, int cpu)
{
	op_vector_for_each(type, types)
		if (type->conditions && conditions_hold(type->conditions, cpuinfo, cpu) &&
		    op_event_files_have(files, type->name, "events"))
			return type->name;
	return NULL;
}
