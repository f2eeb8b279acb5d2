// SPDX-License-Identifier: LGPL-2.1-or-later
/* Event specifications: `name:count:mask:kernel:user`, and the same without a count. */
#include <inttypes.h>

#include "libop/events/internal.h"

#define MAX_SPEC_BYTES 1024

static const struct op_event blank_event = {
	.description = "",
	.mask_description = "No unit mask",
	.minimum = 1,
	.kernel = true,
	.user = true,
	.scale = 1,
	.unit = "",
	.counter = OP_NO_COUNTER,
};

static const char *next_field(char **rest)
{
	return *rest ? op_text_trim(strsep(rest, ":")) : "";
}

/* Whether the text up to the next colon is something other than a number. */
static bool starts_with_word(const char *text)
{
	OP_AUTO_FREE char *copy = strndup(text, strcspn(text, ":"));
	const char *field = copy ? op_text_trim(copy) : "";
	uint64_t number;

	return *field && !op_text_to_u64(field, 0, &number);
}

/* libpfm4 writes `MASK:MASK:c=1`. The fields after the mask are numbers, so this is unambiguous. */
static const char *next_masks(char **rest)
{
	for (char *colon; *rest && starts_with_word(*rest) && (colon = strchr(*rest, ':')) &&
			  starts_with_word(colon + 1);)
		*colon = '+';
	return next_field(rest);
}

/* Where the name ends if it holds colons itself, as `sched:sched_switch` and `skl::NAME`, or 0. */
static size_t long_name_end(const char *spec)
{
	size_t start = strcspn(spec, ":/");

	if (spec[start] != ':')
		return 0;
	start += spec[start + 1] == ':' ? 2 : 1;

	size_t length = strcspn(spec + start, ":");
	OP_AUTO_FREE char *word = strndup(spec + start, length);
	uint64_t number;

	return length && word && !op_text_to_u64(word, 0, &number) ? start + length : 0;
}

static struct op_error *parse_level(const char *what, const char *text, bool *level)
{
	uint64_t value = 1;

	if (*text && (!op_text_to_u64(text, 0, &value) || value > 1))
		return op_error_create(OP_ERROR_INVALID, "the %s field must be 0 or 1, not '%s'",
				       what, text);
	*level = value;
	return NULL;
}

static struct op_error *parse_levels(char *rest, struct op_event *event)
{
	const char *kernel = next_field(&rest);
	const char *user = next_field(&rest);

	/* libpfm4's modifiers u and k may have chosen the modes already. */
	if (!event->levels_given) {
		OP_TRY(parse_level("kernel", kernel, &event->kernel));
		OP_TRY(parse_level("user", user, &event->user));
		event->levels_given = *kernel;
	} else if (*kernel || *user) {
		return op_error_create(
			OP_ERROR_INVALID,
			"give the modes either as u and k or in the last two fields");
	}
	return op_event_check_levels(event);
}

static struct op_error *parse_count(const char *text, unsigned int flags, struct op_event *event)
{
	bool any = flags & (OP_SPEC_ANY_COUNT | OP_SPEC_FOREIGN);
	bool is_timer = strcmp(event->name, OP_TIMER_EVENT) == 0;

	if (!*text && (flags & OP_SPEC_NEEDS_COUNT) && !is_timer)
		return op_error_create(OP_ERROR_INVALID,
				       "a count of at least %" PRIu64 " must follow the name",
				       event->minimum);
	if (!*text)
		return NULL;
	if (!op_text_to_u64(text, 0, &event->count) || event->count > INT64_MAX)
		return op_error_create(
			OP_ERROR_INVALID,
			"the count must be a whole number below 2^63, not '%s'; the form is name:count:mask:kernel:user",
			text);
	if (event->count < event->minimum && !any && !(is_timer && !event->count))
		return op_error_create(OP_ERROR_INVALID,
				       "the count %" PRIu64 " is below the minimum of %" PRIu64,
				       event->count, event->minimum);
	return NULL;
}

/* An unknown name is accepted as the label of a recording made elsewhere. */
static struct op_error *find_foreign(const struct op_lookup *lookup)
{
	struct op_event *event = lookup->event;

	if (op_succeeds(op_files_find(lookup)) && event->name)
		return NULL;
	*event = blank_event;
	OP_TRY(op_files_find_anywhere(lookup));
	if (event->name || (op_succeeds(op_names_find(lookup)) && event->name))
		return NULL;
	*event = blank_event;
	if (*lookup->mask && !op_text_to_u64(lookup->mask, 0, &event->mask))
		event->mask_name = lookup->mask;
	if (event->mask || event->mask_name)
		event->mask_description = "";
	event->name = lookup->name;
	return NULL;
}

struct op_error *op_catalog_add_device_event(struct op_catalog *catalog, const char *name,
					     const char *description, const char **kept)
{
	OP_TRY(op_catalog_format(catalog, &catalog->device_description, "%s", description));
	OP_TRY(op_catalog_format(catalog, kept, "%s", name));
	catalog->device_event = *kept;
	return NULL;
}

static struct op_error *find_local(const struct op_lookup *lookup)
{
	const struct op_catalog *catalog = lookup->catalog;

	if (op_text_after(lookup->name, OP_UPROBE_PREFIX))
		return op_uprobe_find(lookup);
	if (!catalog->device_event || strcasecmp(lookup->name, catalog->device_event) != 0)
		return op_names_find(lookup);
	if (*lookup->mask && strcmp(lookup->mask, "0") != 0)
		return op_error_create(OP_ERROR_INVALID, "it has no unit mask");
	lookup->event->name = catalog->device_event;
	lookup->event->description = catalog->device_description;
	lookup->event->kind = OP_EVENT_DEVICE;
	return NULL;
}

/* The name ends at the first colon from `name_end` on. An unknown event is left without a name. */
static struct op_error *parse_fields(struct op_catalog *catalog, const char *spec, size_t name_end,
				     unsigned int flags, struct op_event *event)
{
	char *text = op_arena_strdup(&catalog->arena, spec);

	if (!text)
		return op_error_no_memory();

	char *rest = text + name_end;

	strsep(&rest, ":");

	const char *count = flags & OP_SPEC_COUNTING ? "" : next_field(&rest);
	struct op_lookup lookup = { catalog, op_text_trim(text), next_masks(&rest), event };

	*event = blank_event;
	if (!*lookup.name)
		return op_error_create(OP_ERROR_INVALID, "it has no name");
	OP_TRY(flags & OP_SPEC_FOREIGN ? find_foreign(&lookup) : find_local(&lookup));
	if (!event->name)
		return NULL;
	event->mask_given |= *lookup.mask != 0;
	OP_TRY(parse_count(count, flags, event));
	return parse_levels(rest, event);
}

/* A mask's name is no count, so the count may be left out before one. */
static struct op_error *parse_as(struct op_catalog *catalog, const char *spec, size_t name_end,
				 unsigned int flags, struct op_event *event)
{
	OP_AUTO(op_error_destroy)
	struct op_error *error = parse_fields(catalog, spec, name_end, flags, event);
	const char *count = strchr(spec + name_end, ':');
	struct op_event countless = blank_event;

	if (!error || (flags & (OP_SPEC_COUNTING | OP_SPEC_FOREIGN)) || !count ||
	    !starts_with_word(count + 1) ||
	    !op_succeeds(
		    parse_fields(catalog, spec, name_end, flags | OP_SPEC_COUNTING, &countless)))
		return op_steal(error);
	*event = countless;
	return NULL;
}

static struct op_error *unknown_event(struct op_catalog *catalog, const char *spec, size_t long_end)
{
	OP_AUTO_FREE char *name = strndup(spec, strcspn(spec, ":"));
	OP_AUTO_FREE char *long_name = strndup(spec, long_end);
	const char *directory;

	if (!name || !long_name)
		return op_error_no_memory();
	if (long_end)
		OP_TRY(op_names_suggest(catalog, long_name));
	OP_TRY(op_names_suggest(catalog, name));

	struct op_error *no_access = long_end && !strstr(long_name, "::") ?
					     op_tracepoint_directory(catalog, &directory) :
					     NULL;

	if (no_access)
		return op_error_prefix(no_access, "'%s' is no event, unless it is a tracepoint",
				       long_name);
	return op_error_create(OP_ERROR_NOT_FOUND,
			       "unknown event '%s' for the CPU type %s; ophelp lists the events",
			       long_end ? long_name : name, op_catalog_cpu_type(catalog)->name);
}

/* perf's `cycles:u` is a common slip. */
static struct op_error *explain(struct op_error *error, const char *spec, unsigned int flags)
{
	const char *gap = flags & OP_SPEC_COUNTING ? "" : ":";
	bool user = op_text_ends_with(spec, ":u");

	error = op_error_prefix(error, "event '%s'", spec);
	if (!user && !op_text_ends_with(spec, ":k"))
		return error;
	return op_error_advise(error, "for %s mode alone, write %.*s%s:%s",
			       user ? "user" : "kernel", (int)strlen(spec) - 1, spec, gap,
			       user ? "0:1" : "1:0");
}

/* A word after the name can only be the mask, so a mistake in it is not taken for a count. */
static struct op_error *parse_uprobe(struct op_catalog *catalog, const char *spec, size_t name_end,
				     unsigned int flags, struct op_event *event)
{
	if (spec[name_end] && starts_with_word(spec + name_end + 1))
		flags |= OP_SPEC_COUNTING;

	struct op_error *error = parse_fields(catalog, spec, name_end, flags, event);

	return error ? op_error_prefix(error, "event '%s'", spec) : NULL;
}

struct op_error *op_catalog_parse(struct op_catalog *catalog, const char *spec, unsigned int flags,
				  struct op_event *event)
{
	struct op_event parsed = blank_event;

	if (strlen(spec) > MAX_SPEC_BYTES)
		return op_error_create(OP_ERROR_INVALID, "an event spec is longer than %d bytes",
				       MAX_SPEC_BYTES);
	if (op_uprobe_name_end(spec))
		return parse_uprobe(catalog, spec, op_uprobe_name_end(spec), flags, event);

	size_t long_end = long_name_end(spec);
	struct op_error *error = parse_as(catalog, spec, 0, flags, &parsed);

	/* Any name passes as foreign, so a tracepoint shows only by its count being misplaced. */
	if (error && (flags & OP_SPEC_FOREIGN) && long_end && spec[long_end] &&
	    !parsed.native.known) {
		op_error_destroy(op_steal(error));
		parsed.name = NULL;
	}
	if (!error && !parsed.name && long_end)
		error = parse_as(catalog, spec, long_end, flags, &parsed);
	if (error)
		return explain(error, spec, flags);
	if (!parsed.name)
		return unknown_event(catalog, spec, long_end);
	if (!(flags & (OP_SPEC_COUNTING | OP_SPEC_FOREIGN)))
		OP_TRY(op_event_check_sampling(&parsed));
	*event = parsed;
	return NULL;
}

static size_t spec_length(const char *specs)
{
	bool between_slashes = false;
	size_t length = op_uprobe_name_end(specs);

	for (; specs[length] && (specs[length] != ',' || between_slashes); length++)
		between_slashes ^= specs[length] == '/';
	return length;
}

static struct op_error *add_event(struct op_catalog *catalog, const char *spec, unsigned int flags,
				  op_event_list *events)
{
	struct op_event event;

	OP_TRY(op_catalog_parse(catalog, spec, flags, &event));
	return op_vector_push(events, event);
}

/* Each tracepoint that fits a pattern gets the fields that follow the pattern. */
static struct op_error *add_events(struct op_catalog *catalog, const char *spec, unsigned int flags,
				   op_event_list *events)
{
	OP_SCOPED(op_vector_deinit) op_names names = { 0 };
	size_t end = long_name_end(spec);

	if (strcspn(spec, "*?[") >= end || op_uprobe_name_end(spec) || (flags & OP_SPEC_FOREIGN))
		return add_event(catalog, spec, flags, events);

	OP_AUTO_FREE char *pattern = strndup(spec, end);

	OP_TRY(pattern ? op_tracepoint_match(catalog, pattern, &names) : op_error_no_memory());
	op_vector_for_each(name, &names) {
		OP_AUTO_FREE char *one = op_text_format("%s%s", *name, spec + end);

		OP_TRY(one ? add_event(catalog, one, flags, events) : op_error_no_memory());
	}
	return NULL;
}

struct op_error *op_catalog_parse_list(struct op_catalog *catalog, const char *specs,
				       unsigned int flags, op_event_list *events)
{
	for (const char *at = specs;; at++) {
		at += strspn(at, " ");

		size_t length = spec_length(at);
		OP_AUTO_FREE char *spec = strndup(at, length);

		if (!spec)
			return op_error_no_memory();
		OP_TRY(add_events(catalog, op_text_trim(spec), flags, events));
		at += length;
		if (!*at)
			return NULL;
	}
}
