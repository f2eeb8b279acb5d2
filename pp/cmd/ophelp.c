// SPDX-License-Identifier: GPL-2.0-or-later
/* ophelp: lists events, checks event specifications, and checks event files. */
#include "pp/cmd/ophelp.h"

#include <inttypes.h>
#include <stdio.h>

#include "cli/message.h"
#include "cli/options.h"
#include "libop/base/string_pool.h"
#include "libop/counters/perf.h"
#include "libop/events/directory.h"

#define DEFAULT_EVENT_COUNT 100000
#define DEFAULT_CLOCK_NS 1000000
/* -E marks extra bits with this one, to tell them from a mask. */
#define EXTRA_MARKER (1U << 22)

enum option {
	/* At most one of these actions is given. */
	GET_CPU_TYPE = 1,
	GET_DEFAULT_EVENT,
	CHECK_EVENTS,
	UNIT_MASK,
	EXTRA_MASK,
	ENCODING,
	CHECK_FILES,
	LIST_CPU_TYPES,
	SHOW_VERSION,

	CPU_TYPE,
	IGNORE_COUNT,
	CALL_GRAPH,
	XML,
	SEARCH,
	ALL,
	AVAILABLE,
};

/* clang-format off */
static const struct poptOption option_table[] = {
	{ "cpu-type", 'c', POPT_ARG_STRING, NULL, CPU_TYPE, "use this CPU type and not this machine's", "NAME" },
	{ "search", 's', POPT_ARG_STRING, NULL, SEARCH, "list the events that mention all these words", "WORDS" },
	{ "available", 'a', POPT_ARG_NONE, NULL, AVAILABLE, "list only what this machine can count", NULL },
	{ "all", 0, POPT_ARG_NONE, NULL, ALL, "list tracepoints and libpfm4's events too", NULL },
	{ "xml", 'X', POPT_ARG_NONE, NULL, XML, "list the events as XML", NULL },
	{ "get-cpu-type", 'r', POPT_ARG_NONE, NULL, GET_CPU_TYPE, "print the CPU type's display name", NULL },
	{ "get-default-event", 'd', POPT_ARG_NONE, NULL, GET_DEFAULT_EVENT, "print the default event", NULL },
	{ "check-events", 'e', POPT_ARG_NONE, NULL, CHECK_EVENTS, "check the specs and print their counters", NULL },
	{ "unit-mask", 'u', POPT_ARG_NONE, NULL, UNIT_MASK, "print the spec's unit mask", NULL },
	{ "extra-mask", 'E', POPT_ARG_NONE, NULL, EXTRA_MASK, "print the spec's extra bits", NULL },
	{ "encoding", 0, POPT_ARG_NONE, NULL, ENCODING, "print what perf_event is told for each NAME[:MASK]", NULL },
	{ "ignore-count", 'i', POPT_ARG_NONE, NULL, IGNORE_COUNT, "accept any count, or none", NULL },
	{ "callgraph", 0, POPT_ARG_STRING, NULL, CALL_GRAPH, "has no effect: call graphs take the same counts", "DEPTH" },
	{ "check-files", 0, POPT_ARG_STRING, NULL, CHECK_FILES, "check the event files in a directory", "DIR" },
	{ "list-cpu-types", 0, POPT_ARG_NONE, NULL, LIST_CPU_TYPES, "list the CPU types that have files", NULL },
	{ "version", 'v', POPT_ARG_NONE, NULL, SHOW_VERSION, "print the version", NULL },
	CLI_AUTOHELP
	POPT_TABLEEND
};
/* clang-format on */

struct help {
	enum option action;
	/* The action's own argument, if it has one. */
	const char *directory;
	const char *cpu_type;
	unsigned int spec_flags;
	bool xml;
	struct help_choice choice;
	const char **words;
	struct op_catalog *catalog;
	struct op_buffer out;
};

static const char *option_name(enum option option)
{
	const struct poptOption *row = option_table;

	while (row->val != (int)option)
		row++;
	return row->longName;
}

static struct op_error *handle_option(void *state, int option, const char *value)
{
	struct help *help = state;
	uint64_t depth;

	switch (option) {
	case CPU_TYPE:
		help->cpu_type = value;
		help->choice.files_only = true;
		return NULL;
	case IGNORE_COUNT:
		help->spec_flags |= OP_SPEC_ANY_COUNT;
		return NULL;
	case CALL_GRAPH:
		return cli_parse_number("--callgraph", value, 0, UINT32_MAX, &depth);
	case XML:
		help->xml = true;
		return NULL;
	case SEARCH:
		help->choice.search = value;
		return NULL;
	case ALL:
		help->choice.all = true;
		return NULL;
	case AVAILABLE:
		help->choice.available_only = true;
		return NULL;
	default:
		if (help->action && (int)help->action != option)
			return op_error_create(OP_ERROR_INVALID, "--%s and --%s cannot go together",
					       option_name(help->action), option_name(option));
		help->action = option;
		help->directory = value;
		return NULL;
	}
}

static void put_line(struct help *help, const char *text)
{
	op_text_append_escaped(&help->out, text);
	op_buffer_append_text(&help->out, "\n");
}

static struct op_error *list_events(struct help *help)
{
	struct help_listing listing = { 0 };
	bool is_local = op_catalog_is_local(help->catalog);

	if (strcmp(op_catalog_cycles_name(help->catalog), OP_TIMER_EVENT) == 0) {
		put_line(help, "Using timer interrupt.");
		return NULL;
	}
	if (help->choice.available_only && !is_local)
		return op_error_create(OP_ERROR_INVALID,
				       "--available asks this machine, which is not of the type %s",
				       help->cpu_type);
	help->choice.mark = help->choice.available_only || (!help->cpu_type && !help->xml);

	struct op_error *error = help_select(help->catalog, &help->choice, &listing);

	if (!error && !listing.items.count && help->choice.search)
		error = op_error_create(OP_ERROR_NOT_FOUND, "no event mentions '%s'",
					help->choice.search);
	if (!error && help->xml)
		error = help_write_xml(&listing);
	else if (!error)
		help_write_text(&listing, &help->out);
	op_vector_deinit(&listing.items);
	return error;
}

static struct op_error *list_cpu_types(struct help *help)
{
	OP_SCOPED(op_vector_deinit) op_cpu_type_list types = { 0 };
	const char *current = op_catalog_cpu_type(help->catalog)->name;

	OP_TRY(op_catalog_list_cpu_types(help->catalog, &types));
	op_vector_for_each(type, &types) {
		OP_AUTO_FREE char *line = op_text_format(
			"%-28s %s%s", type->name, type->display_name,
			!help->cpu_type && strcmp(type->name, current) == 0 ? " (this machine)" :
									      "");

		if (!line)
			return op_error_no_memory();
		put_line(help, line);
	}
	return NULL;
}

static struct op_error *show_default_event(struct help *help)
{
	OP_AUTO_BUFFER struct op_buffer spec = { 0 };
	const char *name = help->cpu_type ? op_catalog_cycles_name(help->catalog) :
					    op_perf_default_event(help->catalog);
	struct op_event event;

	OP_TRY(op_catalog_parse(help->catalog, name, help->spec_flags, &event));
	event.count =
		OP_MAX(event.nanoseconds ? DEFAULT_CLOCK_NS : DEFAULT_EVENT_COUNT, event.minimum);
	if (strcmp(name, OP_TIMER_EVENT) == 0)
		event.count = 0;
	op_buffer_printf(&spec, "%s:%" PRIu64, event.name, event.count);
	if (event.mask_by_name)
		op_buffer_printf(&spec, ":%s:1:1", event.mask_name);
	else
		op_buffer_printf(&spec, ":%" PRIu64 ":1:1", event.mask);
	put_line(help, op_buffer_text(&spec));
	return NULL;
}

static void show_counter(struct op_buffer *out, const struct op_event *event)
{
	if (event->native.extension)
		op_text_append_escaped(out, event->native.extension);
	else if (event->counter == OP_NO_COUNTER)
		op_buffer_append_text(out, "-");
	else
		op_buffer_printf(out, "%d", event->counter);
	op_buffer_append_text(out, " ");
}

static void show_number(struct op_buffer *out, const struct op_event *event)
{
	const struct op_native_event *native = &event->native;

	op_buffer_printf(out, "%" PRIu64,
			 native->known || !event->encoding_count ? native->number :
								   event->encodings[0].config[0]);
	if (native->has_mapping)
		op_buffer_printf(out, " mmcr0:%" PRIu64 " mmcr1:%" PRIu64 " mmcra:%" PRIu64,
				 native->mmcr0, native->mmcr1, native->mmcra);
	op_buffer_append_text(out, "\n");
}

static void show_encodings(struct op_buffer *out, const struct op_event *event)
{
	for (size_t i = 0; i < event->encoding_count; i++) {
		op_text_append_escaped(out, event->name);
		op_buffer_append_text(out, " ");
		op_encoding_append_text(out, &event->encodings[i]);
		op_buffer_append_text(out, "\n");
	}
}

static struct op_error *show_event(struct help *help, const struct op_event *event)
{
	bool has_extra = help->action == EXTRA_MASK && event->native.extra;

	if (help->action == CHECK_EVENTS) {
		show_counter(&help->out, event);
	} else if (help->action == ENCODING) {
		OP_TRY(op_perf_check_encoded(event));
		show_encodings(&help->out, event);
	} else if (help->action == UNIT_MASK && event->mask_by_name) {
		put_line(help, event->mask_name);
	} else if (help->action) {
		op_buffer_printf(&help->out, "%" PRIu64 "\n",
				 has_extra ? event->native.extra | EXTRA_MARKER : event->mask);
	} else {
		show_number(&help->out, event);
	}
	return NULL;
}

static struct op_error *show_events(struct help *help)
{
	OP_SCOPED(op_vector_deinit) op_event_list events = { 0 };
	unsigned int flags = help->spec_flags;

	if (help->action == CHECK_EVENTS && !(flags & OP_SPEC_ANY_COUNT))
		flags |= OP_SPEC_NEEDS_COUNT;
	for (const char **word = help->words; *word; word++) {
		bool counting = help->action == ENCODING || (!help->action && !strchr(*word, ':'));

		OP_TRY(op_catalog_parse_list(help->catalog, *word,
					     flags | (counting ? OP_SPEC_COUNTING : 0), &events));
	}
	if (help->action == CHECK_EVENTS)
		OP_TRY(op_events_assign(help->catalog, OP_ASSIGN_FOR_PERF, events.items,
					events.count));
	op_vector_for_each(event, &events)
		OP_TRY(show_event(help, event));
	if (help->action == CHECK_EVENTS)
		put_line(help, "");
	return NULL;
}

struct checker {
	struct op_reviewer reviewer;
	struct help *help;
	/* A file that several types include has its problems reported once. */
	struct op_string_pool told;
	unsigned int errors;
};

static void report_problem(struct op_reviewer *reviewer, bool is_error, const char *message)
{
	struct checker *checker = OP_CONTAINER_OF(reviewer, struct checker, reviewer);
	size_t known = op_string_pool_count(&checker->told);
	uint32_t id;

	if (op_succeeds(op_string_pool_add(&checker->told, message, &id)) && id < known)
		return;
	checker->errors += is_error;
	cli_note("%s", message);
}

static void report_type(struct op_reviewer *reviewer, const char *cpu_type, size_t events)
{
	struct op_buffer *out = &OP_CONTAINER_OF(reviewer, struct checker, reviewer)->help->out;

	op_text_append_escaped(out, cpu_type);
	op_buffer_printf(out, ": %zu event%s\n", events, events == 1 ? "" : "s");
}

static struct op_error *check_files(struct help *help)
{
	struct checker checker = { .reviewer = { report_problem, report_type }, .help = help };
	struct op_error *error = op_directory_check(help->directory, &checker.reviewer);

	op_string_pool_deinit(&checker.told);
	if (error || !checker.errors)
		return error;
	return op_error_create(OP_ERROR_INVALID, "found %u error%s", checker.errors,
			       checker.errors == 1 ? "" : "s");
}

static struct op_error *check_words(const struct help *help)
{
	bool takes_words = help->action >= CHECK_EVENTS && help->action <= ENCODING;
	bool shapes_listing =
		help->xml || help->choice.search || help->choice.all || help->choice.available_only;

	if (takes_words && !help->words[0])
		return op_error_create(OP_ERROR_INVALID, "--%s needs an event",
				       option_name(help->action));
	if (help->words[0] && help->action && !takes_words)
		return op_error_create(OP_ERROR_INVALID,
				       "--%s does not take the further argument '%s'",
				       option_name(help->action), help->words[0]);
	if (shapes_listing && (help->action || help->words[0]))
		return op_error_create(
			OP_ERROR_INVALID,
			"--search, --available, --all and --xml are for the listing alone; put several words to search for in quotes");
	return NULL;
}

static struct op_error *run(struct help *help)
{
	if (help->action == SHOW_VERSION) {
		cli_print_version();
		return NULL;
	}
	OP_TRY(check_words(help));
	if (help->action == CHECK_FILES)
		return check_files(help);
	OP_TRY(op_catalog_create(help->cpu_type, &help->catalog));
	switch (help->action) {
	case GET_CPU_TYPE:
		put_line(help, op_catalog_cpu_type(help->catalog)->display_name);
		return NULL;
	case GET_DEFAULT_EVENT:
		return show_default_event(help);
	case LIST_CPU_TYPES:
		return list_cpu_types(help);
	default:
		return help->words[0] ? show_events(help) : list_events(help);
	}
}

int main(int argc, char **argv)
{
	static const struct cli_syntax syntax = { .table = option_table,
						  .usage = "[OPTION...] [EVENT...]",
						  .handle = handle_option };
	OP_SCOPED(cli_options_deinit) struct cli_options options = { 0 };
	struct help help = { 0 };
	struct op_error *error = cli_options_parse(&options, &syntax, argc, argv, &help);

	help.words = options.arguments;
	if (!error)
		error = run(&help);
	if (!error)
		error = op_buffer_check(&help.out);
	if (!error || help.action == CHECK_FILES)
		fputs(op_buffer_text(&help.out), stdout);
	op_buffer_deinit(&help.out);
	op_catalog_destroy(help.catalog);
	return cli_finish(error, EXIT_FAILURE);
}
