// SPDX-License-Identifier: GPL-2.0-or-later
#include <inttypes.h>
#include <stdio.h>

#include "pp/cmd/command.h"
#include "pp/export/formats.h"

#define DEFAULT_INTERVAL_SECONDS 10
#define DEFAULT_RETRY_SECONDS 60
#define MOST_SECONDS 86400
#define TEXT_SIZE 512

enum option {
	FORMAT = PP_OPTION_OWN,
	INLINE,
	VALUE,
	PUSH,
	LABEL,
	FOLLOW,
	INTERVAL,
	RETRY_FOR,
	INIT_FLEET,
	CLUSTER,
	KEEP,
};

/* The lists of formats in the help and in messages. describe_formats() fills them. */
static char all_formats[TEXT_SIZE];
static char inline_help[TEXT_SIZE];
static char value_help[TEXT_SIZE];

static const struct poptOption format_options[] = {
	{ "format", 'f', POPT_ARG_STRING, NULL, FORMAT, all_formats, "FORMAT" },
	{ "output-file", 'o', POPT_ARG_STRING, NULL, PP_OPTION_OUTPUT_FILE, "write to a file",
	  "FILE" },
	{ "inline", 0, POPT_ARG_NONE, NULL, INLINE, inline_help, NULL },
	{ "value", 0, POPT_ARG_STRING, NULL, VALUE, value_help, "samples|weight" },
	{ "demangle", 'D', POPT_ARG_STRING, NULL, PP_OPTION_DEMANGLE,
	  "how to write C++ and Rust names", "none|normal|smart" },
	{ "separate", 0, POPT_ARG_STRING, NULL, PP_OPTION_SEPARATE,
	  "file lib, kernel or none under the application, as image: sees it", "LIST" },
	POPT_TABLEEND
};

static const struct poptOption sending_options[] = {
	{ "push", 0, POPT_ARG_STRING, NULL, PUSH, "send what the server does not have yet", "URL" },
	{ "label", 0, POPT_ARG_STRING, NULL, LABEL, "attach this to what is sent; may be repeated",
	  "KEY=VALUE" },
	{ "follow", 0, POPT_ARG_NONE, NULL, FOLLOW, "keep sending as the session grows", NULL },
	{ "interval", 0, POPT_ARG_STRING, NULL, INTERVAL, "how often --follow sends (10)",
	  "SECONDS" },
	{ "retry-for", 0, POPT_ARG_STRING, NULL, RETRY_FOR,
	  "how long a single push waits for a server that fails (60)", "SECONDS" },
	{ "init-fleet", 0, POPT_ARG_STRING, NULL, INIT_FLEET,
	  "create or upgrade the tables on this server", "URL" },
	{ "cluster", 0, POPT_ARG_STRING, NULL, CLUSTER, "also create Distributed tables over it",
	  "NAME" },
	{ "keep", 0, POPT_ARG_STRING, NULL, KEEP, "have the server drop older samples, such as 30d",
	  "DAYS|none" },
	POPT_TABLEEND
};

static const struct poptOption options[] = {
	PP_INCLUDE_OPTIONS(format_options, "Writing a file for another tool:"),
	PP_INCLUDE_OPTIONS(pp_stack_options, "Which stacks and frames:"),
	PP_INCLUDE_OPTIONS(sending_options, "Sending to ClickHouse:"),
	PP_INCLUDE_OPTIONS(pp_fleet_options, "Many machines:"),
	PP_INCLUDE_OPTIONS(pp_session_options, "Where to look:"),
	CLI_AUTOHELP POPT_TABLEEND
};

struct opexport {
	struct pp_command command;
	const struct pp_format *format;
	unsigned int by_weight;
	struct pp_fleet_keep keep;
	struct pp_push push;
};

static void opexport_deinit(struct opexport *tool)
{
	pp_list_deinit(&tool->push.labels);
	pp_command_deinit(&tool->command);
}

enum format_set {
	ALL_FORMATS,
	WITH_ONE_VALUE,
	WITH_INLINE_OPTION,
};

static bool is_in(enum format_set set, const struct pp_format *format)
{
	return set == ALL_FORMATS ||
	       (set == WITH_ONE_VALUE ? format->has_one_value : format->inlines_on_request);
}

/* Such as "a, b or c". The text lasts until the next call. */
static const char *list_formats(enum format_set set, const char *separator, const char *last)
{
	static char text[TEXT_SIZE / 2];
	size_t left = 0, size = 0;

	for (const struct pp_format *format = pp_formats; format->name; format++)
		left += is_in(set, format);
	for (const struct pp_format *format = pp_formats; format->name; format++) {
		if (!is_in(set, format) || size >= sizeof(text))
			continue;
		left--;
		size += (size_t)snprintf(text + size, sizeof(text) - size, "%s%s",
					 size ? (left ? separator : last) : "", format->name);
	}
	return text;
}

static void describe_formats(void)
{
	snprintf(all_formats, TEXT_SIZE, "%s", list_formats(ALL_FORMATS, ", ", " or "));
	snprintf(inline_help, TEXT_SIZE,
		 "make frames of inlined calls in %s; the others always have them",
		 list_formats(WITH_INLINE_OPTION, ", ", " and "));
	snprintf(value_help, TEXT_SIZE, "what %s count",
		 list_formats(WITH_ONE_VALUE, ", ", " and "));
}

static struct op_error *choose_format(const char *name, const struct pp_format **format)
{
	for (*format = pp_formats; (*format)->name; ++*format) {
		if (!strcmp((*format)->name, name))
			return NULL;
	}
	return op_error_create(OP_ERROR_INVALID, "--format takes %s, not '%s'", all_formats, name);
}

static struct op_error *handle_option(void *state, int option, const char *value)
{
	static const char *const values[] = { "samples", "weight", NULL };
	struct opexport *tool = state;

	if ((option == PUSH || option == INIT_FLEET) && tool->command.given[option])
		return op_error_create(
			OP_ERROR_INVALID,
			"give one URL, and run the command again for another server");
	switch (option) {
	case FORMAT:
		return choose_format(value, &tool->format);
	case VALUE:
		return pp_choose("--value", values, value, &tool->by_weight);
	case KEEP:
		return pp_fleet_parse_keep(value, &tool->keep);
	case LABEL:
		return pp_push_add_label(&tool->push, value);
	case INTERVAL:
		return cli_parse_number("--interval", value, 1, MOST_SECONDS,
					&tool->push.interval_seconds);
	case RETRY_FOR:
		return cli_parse_number("--retry-for", value, 0, MOST_SECONDS,
					&tool->push.retry_seconds);
	default:
		return NULL;
	}
}

static struct op_error *check_options(const struct opexport *tool)
{
	const bool *given = tool->command.given;
	const struct pp_rule rules[] = {
		{ !given[FORMAT] && (given[PP_OPTION_OUTPUT_FILE] || given[INLINE] ||
				     given[VALUE] || tool->command.query.loader),
		  "--output-file, --inline, --value and --fleet need --format" },
		{ !given[FORMAT] && (given[PP_OPTION_FOCUS] || given[PP_OPTION_IGNORE] ||
				     given[PP_OPTION_HIDE_KERNEL] || given[PP_OPTION_CHARGE]),
		  "--focus, --ignore, --hide-kernel and --charge need --format; a push sends whole sessions" },
		{ !given[PUSH] && (given[LABEL] || given[FOLLOW] || given[RETRY_FOR]),
		  "--label, --follow and --retry-for need --push; a report chooses with label:KEY=VALUE" },
		{ given[INTERVAL] && !given[FOLLOW], "--interval needs --follow" },
		{ given[RETRY_FOR] && given[FOLLOW],
		  "--follow never gives up; leave out --retry-for" },
		{ given[CLUSTER] && !given[INIT_FLEET],
		  "--cluster needs --init-fleet; the server remembers it for all else" },
		{ given[KEEP] && !given[INIT_FLEET], "--keep needs --init-fleet" },
		{ given[INIT_FLEET] && *tool->command.options.arguments,
		  "--init-fleet takes no specification" },
	};

	if (given[FORMAT] + given[PUSH] + given[INIT_FLEET] != 1)
		return op_error_create(OP_ERROR_INVALID,
				       "give one of --format=%s, --push=URL and --init-fleet=URL",
				       list_formats(ALL_FORMATS, "|", "|"));
	OP_TRY(pp_check_rules(rules, OP_COUNT_OF(rules)));
	if (!tool->format)
		return NULL;
	if (given[VALUE] && !tool->format->has_one_value)
		return op_error_create(
			OP_ERROR_INVALID,
			"--value is for %s; this format holds both samples and weight",
			list_formats(WITH_ONE_VALUE, ", ", " and "));
	if (tool->format->is_binary && !given[PP_OPTION_OUTPUT_FILE] && isatty(STDOUT_FILENO))
		return op_error_create(OP_ERROR_INVALID,
				       "%s's format is binary; name a file with -o",
				       tool->format->name);
	return NULL;
}

/* Runs of one event at several rates can be summed, by weight. */
static struct op_error *require_one_event(const struct opexport *tool, const struct pp_model *model)
{
	const struct op_stored_event *first = model->columns.items->event->stored;

	op_vector_for_each(column, &model->columns) {
		const struct op_stored_event *event = column->event->stored;

		if (strcmp(event->name, first->name) != 0)
			return op_error_create(
				OP_ERROR_INVALID,
				"--format=%s holds one event, so choose one, such as 'event:%s' or 'event:%s'",
				tool->format->name, first->name, event->name);
		if (event->unit_mask != first->unit_mask)
			return op_error_create(
				OP_ERROR_INVALID,
				"--format=%s holds one event, so choose a unit mask, such as 'unit-mask:%" PRIu64
				"'",
				tool->format->name, first->unit_mask);
	}
	return NULL;
}

static bool counts_weight(const struct opexport *tool, const struct pp_model *model)
{
	if (tool->command.given[VALUE])
		return tool->by_weight;
	if (model->columns.count > 1)
		return true;
	return tool->format->prefers_weight &&
	       (model->columns.items->event->stored->timed || !pp_model_has_fixed_periods(model));
}

static struct op_error *write_format(struct opexport *tool)
{
	struct pp_command *command = &tool->command;
	OP_AUTO(pp_model_destroy) struct pp_model *model = NULL;
	const struct pp_format *format = tool->format;
	struct pp_detail *detail = &command->query.detail;
	enum op_demangling demangling = detail->demangling;

	command->output.no_pager = true;
	*detail = format->detail;
	detail->demangling = demangling;
	detail->inlined |= command->given[INLINE];
	detail->without_addresses &= !detail->inlined;
	detail->samples_follow_weight &= !command->given[VALUE];
	command->query.layout.merge = PP_MERGE_CPU | PP_MERGE_TID | PP_MERGE_TGID;
	OP_TRY(pp_command_load(command, &command->specs.current, NULL, &model));
	if (format->has_one_value)
		OP_TRY(require_one_event(tool, model));
	if (format->check)
		OP_TRY(format->check(model));
	OP_TRY(pp_output_begin(&command->output));
	return format->write(&(struct pp_export){ .model = model,
						  .by_weight = counts_weight(tool, model),
						  .inlined = command->given[INLINE] });
}

/* How far a run has come is all that the server remembers, so a part of one cannot be sent. */
static struct op_error *push(struct opexport *tool)
{
	for (enum pp_tag tag = PP_TAG_SESSION_EXCLUDE + 1; tag < PP_TAGS; tag++) {
		if (tool->command.specs.current.terms[tag].values.count)
			return op_error_create(
				OP_ERROR_INVALID,
				"--push sends whole sessions, so it takes only session:, session-exclude: and archive:; choose among the samples in the report");
	}
	tool->command.fleet.options.url = tool->command.values[PUSH];
	tool->push.options = &tool->command.fleet.options;
	tool->push.session_dir = tool->command.query.session_dir;
	tool->push.verbose = tool->command.query.verbosity.verbose;
	tool->push.spec = &tool->command.specs.current;
	tool->push.follow = tool->command.given[FOLLOW];
	return pp_push_run(&tool->push);
}

static struct op_error *run(int argc, char **argv)
{
	static const struct cli_syntax syntax = { .table = options,
						  .usage = "[OPTION...] [SPECIFICATION]",
						  .handle = handle_option };
	OP_SCOPED(opexport_deinit)
	struct opexport tool = { .push = { .interval_seconds = DEFAULT_INTERVAL_SECONDS,
					   .retry_seconds = DEFAULT_RETRY_SECONDS } };

	describe_formats();
	OP_TRY(pp_command_parse(&tool.command, &syntax, argc, argv, &tool));
	if (tool.command.given[PP_OPTION_VERSION])
		return NULL;
	OP_TRY(check_options(&tool));
	OP_TRY(pp_command_parse_one_spec(&tool.command));
	if (tool.format)
		return write_format(&tool);
	if (tool.command.given[PUSH])
		return push(&tool);
	tool.command.fleet.options.url = tool.command.values[INIT_FLEET];
	return pp_fleet_create(&tool.command.fleet.options, tool.command.values[CLUSTER],
			       tool.keep);
}

int main(int argc, char **argv)
{
	return pp_output_finish(run(argc, argv));
}
