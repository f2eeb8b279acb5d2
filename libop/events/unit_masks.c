// SPDX-License-Identifier: LGPL-2.1-or-later
/* The `unit_masks` file, and the choice of a mask from one of its sets. */
#include <ctype.h>
#include <inttypes.h>

#include "libop/events/directory.h"

#define MAX_ENTRIES 64
#define MAX_SETS 4096
#define MAX_MERGED_SETS 8
#define MAX_MERGED_ENTRIES 256

static const char *const type_names[] = { "mandatory", "exclusive", "bitmask" };

static const struct op_mask no_mask = { .description = "No unit mask" };

const struct op_mask_set op_no_masks = {
	.name = "zero",
	.entries = &no_mask,
	.count = 1,
	.preset = { .description = "No unit mask" },
};

struct mask_parser {
	struct op_data_reader reader;
	op_mask_sets *sets;
	/* The set whose entries are being read. */
	struct op_mask_set *open;
	const char *default_text;
	/* The first fault of a whole set, which already names its own line. */
	struct op_error *closing_error;
	struct op_mask entries[MAX_ENTRIES];
};

const char *op_mask_type_name(enum op_mask_type type)
{
	return type_names[type];
}

static struct op_error *with_choices(const struct op_mask_set *set, struct op_error *error)
{
	OP_AUTO_BUFFER struct op_buffer list = { 0 };

	for (size_t i = 0; i < set->count; i++) {
		op_buffer_printf(&list, "%s0x%" PRIx64, i ? ", " : "", set->entries[i].value);
		if (set->entries[i].name)
			op_buffer_printf(&list, " (%s)", set->entries[i].name);
	}
	return op_error_advise(error, "it takes %s%s",
			       set->count == 1		    ? "only " :
			       set->type == OP_MASK_BITMASK ? "any OR of " :
							      "one of ",
			       op_buffer_text(&list));
}

static struct op_error *choose_by_name(const struct op_mask_set *set, const char *name,
				       struct op_mask *mask)
{
	const struct op_mask *match = NULL;
	unsigned int matches = 0;

	for (const struct op_mask *entry = set->entries; entry < set->entries + set->count;
	     entry++) {
		if (!entry->name || strcasecmp(entry->name, name) != 0)
			continue;
		match = entry;
		if (strcmp(entry->name, name) == 0) {
			matches = 1;
			break;
		}
		matches++;
	}
	if (matches != 1)
		return with_choices(
			set, op_error_create(OP_ERROR_INVALID, "no unit mask is named '%s'", name));
	*mask = *match;
	mask->by_name = true;
	return NULL;
}

/* Makes a mask from the OR of several entries. Their `extra` bits cannot be combined. */
static struct op_error *combine(const struct op_mask_set *set, uint64_t value,
				struct op_arena *arena, struct op_mask *mask)
{
	OP_AUTO_BUFFER struct op_buffer description = { 0 };
	uint64_t covered = 0;

	for (size_t i = 0; set->type == OP_MASK_BITMASK && i < set->count; i++) {
		const struct op_mask *entry = &set->entries[i];

		if ((entry->value & ~value) || !(entry->value & ~covered))
			continue;
		op_buffer_printf(&description, "%s%s", covered ? "; " : "",
				 *entry->description || !entry->name ? entry->description :
								       entry->name);
		covered |= entry->value;
	}
	if (!covered || covered != value)
		return with_choices(set, op_error_create(OP_ERROR_INVALID,
							 "unit mask 0x%" PRIx64 " is not allowed",
							 value));
	OP_TRY(op_buffer_check(&description));
	*mask = (struct op_mask){ .value = covered };
	mask->description = op_arena_strdup(arena, op_buffer_text(&description));
	return mask->description ? NULL : op_error_no_memory();
}

/* A file's default may be a value that entries share: it then means the plainest of them. */
static struct op_error *choose_by_value(const struct op_mask_set *set, uint64_t value,
					bool may_share, struct op_arena *arena,
					struct op_mask *mask)
{
	OP_AUTO_BUFFER struct op_buffer names = { 0 };
	const struct op_mask *match = NULL;
	unsigned int matches = 0;

	for (const struct op_mask *entry = set->entries; entry < set->entries + set->count;
	     entry++) {
		if (entry->value != value)
			continue;
		if (!match || (match->extra && !entry->extra))
			match = entry;
		if (entry->name)
			op_buffer_printf(&names, "%s%s", matches++ ? ", " : "", entry->name);
	}
	if (!match)
		return combine(set, value, arena, mask);
	if (matches > 1 && !may_share)
		return op_error_create(OP_ERROR_INVALID,
				       "several unit masks have the value 0x%" PRIx64
				       "; give one by name: %s",
				       value, op_buffer_text(&names));
	*mask = *match;
	return NULL;
}

static struct op_error *choose_several(const struct op_mask_set *set, const char *text,
				       struct op_arena *arena, struct op_mask *mask)
{
	OP_AUTO_FREE char *names = strdup(text);
	char *rest = names;
	uint64_t value = 0;

	if (!names)
		return op_error_no_memory();
	for (const char *name; (name = strsep(&rest, "+"));) {
		struct op_mask part;

		OP_TRY(choose_by_name(set, name, &part));
		if (set->type != OP_MASK_BITMASK || (part.extra & ~OP_EXTRA_PEBS))
			return op_error_create(OP_ERROR_INVALID,
					       "the unit mask %s cannot go with another",
					       part.name);
		value |= part.value;
	}
	return combine(set, value, arena, mask);
}

struct op_error *op_mask_set_choose(const struct op_mask_set *set, const char *text,
				    struct op_arena *arena, struct op_mask *mask)
{
	uint64_t value;

	if (!*text && set->needs_choice)
		return with_choices(set,
				    op_error_create(OP_ERROR_INVALID,
						    "it has no default unit mask, so add one"));
	if (!*text) {
		*mask = set->preset;
		return NULL;
	}
	if (op_text_to_u64(text, 0, &value))
		return choose_by_value(set, value, false, arena, mask);
	if (!strchr(text, '+'))
		return choose_by_name(set, text, mask);
	/* A name in a file may hold a plus sign itself. */
	if (op_succeeds(choose_by_name(set, text, mask)))
		return NULL;
	return choose_several(set, text, arena, mask);
}

static struct op_mask_set *find_set(const op_mask_sets *sets, const char *name)
{
	op_vector_for_each(set, sets)
		if (strcmp((*set)->name, name) == 0)
			return *set;
	return NULL;
}

static struct op_error *merge(const struct op_mask_set *first, const struct op_mask_set *second,
			      struct op_arena *arena, const struct op_mask_set **merged)
{
	size_t count = first->count + second->count;

	if (first->type != second->type || first->type == OP_MASK_MANDATORY)
		return op_error_create(
			OP_ERROR_INVALID,
			"'%s' and '%s' cannot be merged: both must be bitmask, or both exclusive",
			first->name, second->name);
	if (count > MAX_MERGED_ENTRIES)
		return op_error_create(OP_ERROR_INVALID, "the merged sets have more than %d masks",
				       MAX_MERGED_ENTRIES);

	struct op_mask_set *set = op_arena_copy(arena, first, sizeof(*set));
	struct op_mask *entries = op_arena_allocate(arena, count * sizeof(*entries));
	uint64_t preset = first->preset.value | second->preset.value;

	if (!set || !entries)
		return op_error_no_memory();
	memcpy(entries, first->entries, first->count * sizeof(*entries));
	memcpy(entries + first->count, second->entries, second->count * sizeof(*entries));
	set->entries = entries;
	set->count = count;
	/* The OR of two exclusive defaults need not be listed, and is the default all the same. */
	if (!op_succeeds(choose_by_value(set, preset, true, arena, &set->preset)))
		set->preset = (struct op_mask){ .value = preset, .description = "" };
	*merged = set;
	return NULL;
}

struct op_error *op_mask_sets_find(const op_mask_sets *sets, char *names, struct op_arena *arena,
				   const struct op_mask_set **found)
{
	unsigned int count = 0;

	*found = NULL;
	for (const char *name; (name = strsep(&names, ","));) {
		if (++count > MAX_MERGED_SETS)
			return op_error_create(OP_ERROR_INVALID, "'um:' merges at most %d sets",
					       MAX_MERGED_SETS);

		struct op_mask_set *defined = find_set(sets, name);
		const struct op_mask_set *set = defined ? defined : &op_no_masks;

		if (defined)
			defined->used = true;
		else if (strcmp(name, op_no_masks.name) != 0)
			return op_error_create(OP_ERROR_INVALID,
					       "unit_masks defines no set named '%s'", name);
		if (*found)
			OP_TRY(merge(*found, set, arena, &set));
		*found = set;
	}
	return NULL;
}

static struct op_error *settle_default(struct op_mask_set *set, const char *text,
				       struct op_arena *arena)
{
	uint64_t value = 0;

	if (!text) {
		if (!op_succeeds(choose_by_value(set, 0, true, arena, &set->preset)))
			set->preset = set->entries[0];
		return NULL;
	}
	if (!op_data_is_hex(text))
		return choose_by_name(set, text, &set->preset);
	OP_TRY(op_data_hex("it", text, 32, &value));
	/* A bitmask may default to none of its bits. */
	if (!value && set->type == OP_MASK_BITMASK) {
		set->preset = no_mask;
		op_succeeds(choose_by_value(set, value, true, arena, &set->preset));
		return NULL;
	}
	return choose_by_value(set, value, true, arena, &set->preset);
}

static struct op_error *finish_set(struct mask_parser *parser, struct op_mask_set *set)
{
	struct op_arena *arena = parser->reader.files->arena;

	if (!set->count)
		return op_error_create(OP_ERROR_INVALID, "the set '%s' has no masks", set->name);
	set->entries = op_arena_copy(arena, parser->entries, set->count * sizeof(*set->entries));
	if (!set->entries)
		return op_error_no_memory();
	set->preset = set->entries[0];
	if (find_set(parser->sets, set->name))
		op_data_warn(&parser->reader, set->place,
			     "the set '%s' is defined again; the first one counts", set->name);
	else
		OP_TRY(op_vector_push(parser->sets, set));
	if (set->type == OP_MASK_MANDATORY && set->count > 1)
		return op_error_create(OP_ERROR_INVALID,
				       "the mandatory set '%s' must have exactly one mask",
				       set->name);

	struct op_error *error = settle_default(set, parser->default_text, arena);

	return error ? op_error_prefix(error, "the default of '%s'", set->name) : NULL;
}

static struct op_error *close_set(struct mask_parser *parser)
{
	struct op_mask_set *set = op_steal(parser->open);

	return set ? op_data_fail(&parser->reader, set->place, finish_set(parser, set)) : NULL;
}

static struct op_error *parse_header(struct mask_parser *parser, char *line)
{
	char *name = NULL, *type_name = NULL, *preset = NULL;
	const struct op_tag tags[] = {
		{ "name", &name }, { "type", &type_name }, { "default", &preset }, { 0 }
	};
	const char *ignored;
	size_t type = 0;

	OP_TRY(op_data_split_tags(line, tags, &ignored));
	if (!name || !type_name)
		return op_error_create(OP_ERROR_INVALID, "a set needs 'name:' and 'type:'");
	while (type < OP_COUNT_OF(type_names) && strcmp(type_names[type], type_name) != 0)
		type++;
	if (type == OP_COUNT_OF(type_names))
		return op_error_create(OP_ERROR_INVALID,
				       "'type:' must be mandatory, exclusive or bitmask, not '%s'",
				       type_name);
	if (parser->sets->count >= MAX_SETS)
		return op_error_create(OP_ERROR_INVALID, "there are more than %d sets", MAX_SETS);

	struct op_mask_set set = { .name = name,
				   .type = (enum op_mask_type)type,
				   .place = parser->reader.place };

	parser->default_text = preset;
	parser->open = op_arena_copy(parser->reader.files->arena, &set, sizeof(set));
	return parser->open ? NULL : op_error_no_memory();
}

static struct op_error *parse_extra(char *flags, uint32_t *extra)
{
	for (const char *flag; (flag = strsep(&flags, ","));) {
		const char *threshold = op_text_after(flag, "cmask=");
		uint64_t value;

		if (strcmp(flag, "edge") == 0)
			*extra |= OP_EXTRA_EDGE;
		else if (strcmp(flag, "pebs") == 0)
			*extra |= OP_EXTRA_PEBS;
		else if (strcmp(flag, "any") == 0)
			*extra |= OP_EXTRA_ANY;
		else if (strcmp(flag, "inv") == 0)
			*extra |= OP_EXTRA_INV;
		else if (threshold && op_text_to_u64(threshold, 16, &value) && value <= UINT8_MAX)
			*extra |= (uint32_t)value << OP_EXTRA_CMASK_SHIFT;
		else if (*flag)
			return op_error_create(
				OP_ERROR_INVALID,
				"'extra:' takes edge, pebs, any, inv and cmask=00 to ff, not '%s'",
				flag);
	}
	return NULL;
}

static struct op_error *parse_entry(struct mask_parser *parser, char *line)
{
	struct op_mask mask = { 0 };

	if (!parser->open)
		return op_error_create(OP_ERROR_INVALID,
				       "this mask belongs to no set; a 'name:' line comes first");
	if (parser->open->count == MAX_ENTRIES)
		return op_error_create(OP_ERROR_INVALID, "a set has at most %d masks", MAX_ENTRIES);
	OP_TRY(op_data_hex("a mask", op_data_next_word(&line), 32, &mask.value));
	if (op_text_after(line, "extra:")) {
		OP_TRY(parse_extra(op_data_next_word(&line) + strlen("extra:"), &mask.extra));
		mask.name = op_data_next_word(&line);
		if (!mask.name)
			return op_error_create(OP_ERROR_INVALID,
					       "the mask's name must follow 'extra:'");
	}
	mask.description = line;
	parser->entries[parser->open->count++] = mask;
	return NULL;
}

/* Editors turn tabs into spaces, so a mask is known by its number and not by its indentation. */
static struct op_error *parse_line(struct op_data_reader *reader, char *line)
{
	struct mask_parser *parser = OP_CONTAINER_OF(reader, struct mask_parser, reader);

	if (isdigit((unsigned char)*line))
		return parse_entry(parser, line);
	if (!parser->closing_error)
		parser->closing_error = close_set(parser);
	return parse_header(parser, line);
}

struct op_error *op_mask_sets_read(const struct op_event_files *files, const char *cpu_type,
				   op_mask_sets *sets)
{
	struct mask_parser parser = { { files, .parse_line = parse_line }, .sets = sets };

	if (!op_event_files_have(files, cpu_type, "unit_masks"))
		return NULL;

	struct op_error *error = op_data_read(&parser.reader, cpu_type, "unit_masks");

	OP_TRY(op_error_first(parser.closing_error, error));
	return close_set(&parser);
}
