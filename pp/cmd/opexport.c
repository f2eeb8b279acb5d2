// SPDX-License-Identifier: GPL-2.0-or-later
#include <inttypes.h>
#include <string.h>

#include "pp/cmd/command.h"
#include "pp/export/formats.h"
#include "pp/fleet/fleet.h"

#define DEFAULT_INTERVAL_SECONDS 10
#define DEFAULT_RETRY_SECONDS 60
#define MOST_SECONDS 86400

enum option {
	FORMAT = PP_OPTION_OWN,
	OUTPUT_FILE,
	INLINE,
	VALUE,
	PUSH,
	LABEL,
	FOLLOW,
	INTERVAL,
	RETRY_FOR,
	INIT_FLEET,
	CLUSTER,
	OPTIONS,
};

enum format {
	FOLDED,
	PPROF,
	CALLGRIND,
	LLVM_SAMPLE,
};

static const char *const format_names[] = { "folded", "pprof", "callgrind", "llvm-sample", NULL };

static struct op_error *(*const writers[])(const struct pp_export *) = {
	[FOLDED] = pp_export_folded,
	[PPROF] = pp_export_pprof,
	[CALLGRIND] = pp_export_callgrind,
	[LLVM_SAMPLE] = pp_export_llvm_sample,
};

static const struct poptOption format_options[] = {
	{ "format", 'f', POPT_ARG_STRING, NULL, FORMAT, "folded, pprof, callgrind or llvm-sample",
	  "FORMAT" },
	{ "output-file", 'o', POPT_ARG_STRING, NULL, OUTPUT_FILE, "write to a file", "FILE" },
	{ "inline", 0, POPT_ARG_NONE, NULL, INLINE,
	  "make frames of inlined calls in folded and callgrind; the others always have them",
	  NULL },
	{ "value", 0, POPT_ARG_STRING, NULL, VALUE, "what folded and llvm-sample count",
	  "samples|weight" },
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
	{ "init-fleet", 0, POPT_ARG_STRING, NULL, INIT_FLEET, "create the tables on this server",
	  "URL" },
	{ "cluster", 0, POPT_ARG_STRING, NULL, CLUSTER, "also create Distributed tables over it",
	  "NAME" },
	POPT_TABLEEND
};

static const struct poptOption options[] = {
	PP_INCLUDE_OPTIONS(format_options, "Writing a file for another tool:"),
	PP_INCLUDE_OPTIONS(sending_options, "Sending to ClickHouse:"),
	PP_INCLUDE_OPTIONS(pp_fleet_options, "Many machines:"),
	PP_INCLUDE_OPTIONS(pp_session_options, "Where to look:"), POPT_AUTOHELP POPT_TABLEEND
};

struct opexport {
	struct pp_command command;
	bool given[OPTIONS];
	unsigned int format;
	unsigned int by_weight;
	/* Of --push or --init-fleet. */
	const char *url;
	const char *cluster;
	struct pp_push push;
};

static void opexport_deinit(struct opexport *tool)
{
	pp_list_deinit(&tool->push.labels);
	pp_command_deinit(&tool->command);
}

static struct op_error *handle_option(void *state, int option, const char *value)
{
	static const char *const values[] = { "samples", "weight", NULL };
	struct opexport *tool = state;

	if ((option == PUSH || option == INIT_FLEET) && tool->given[option])
		return op_error_create(
			OP_ERROR_INVALID,
			"give one URL, and run the command again for another server");
	tool->given[option] = true;
	switch (option) {
	case FORMAT:
		return pp_choose("--format", format_names, value, &tool->format);
	case VALUE:
		return pp_choose("--value", values, value, &tool->by_weight);
	case OUTPUT_FILE:
		tool->command.output.path = value;
		return NULL;
	case PUSH:
	case INIT_FLEET:
		tool->url = value;
		return NULL;
	case CLUSTER:
		tool->cluster = value;
		return NULL;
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

static bool has_one_value(const struct opexport *tool)
{
	return tool->format == FOLDED || tool->format == LLVM_SAMPLE;
}

static struct op_error *check_options(const struct opexport *tool)
{
	const bool *given = tool->given;
	const struct pp_rule rules[] = {
		{ given[FORMAT] + given[PUSH] + given[INIT_FLEET] != 1,
		  "give one of --format=folded|pprof|callgrind|llvm-sample, --push=URL and --init-fleet=URL" },
		{ !given[FORMAT] && (given[OUTPUT_FILE] || given[INLINE] || given[VALUE] ||
				     tool->command.query.loader),
		  "--output-file, --inline, --value and --fleet need --format" },
		{ !given[PUSH] && (given[LABEL] || given[FOLLOW] || given[RETRY_FOR]),
		  "--label, --follow and --retry-for need --push; a report chooses with label:KEY=VALUE" },
		{ given[INTERVAL] && !given[FOLLOW], "--interval needs --follow" },
		{ given[RETRY_FOR] && given[FOLLOW],
		  "--follow never gives up; leave out --retry-for" },
		{ given[CLUSTER] && !given[INIT_FLEET],
		  "--cluster needs --init-fleet; the server remembers it for all else" },
		{ given[INIT_FLEET] && *tool->command.options.arguments,
		  "--init-fleet takes no specification" },
		{ given[VALUE] && !has_one_value(tool),
		  "--value is for folded and llvm-sample; this format holds both samples and weight" },
		{ tool->format == PPROF && !given[OUTPUT_FILE] && isatty(STDOUT_FILENO),
		  "pprof's format is binary; name a file with -o" },
	};

	return pp_check_rules(rules, OP_COUNT_OF(rules));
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
				format_names[tool->format], first->name, event->name);
		if (event->unit_mask != first->unit_mask)
			return op_error_create(
				OP_ERROR_INVALID,
				"--format=%s holds one event, so choose a unit mask, such as 'unit-mask:%" PRIu64
				"'",
				format_names[tool->format], first->unit_mask);
	}
	return NULL;
}

static bool counts_weight(const struct opexport *tool, const struct pp_model *model)
{
	if (tool->given[VALUE])
		return tool->by_weight;
	if (model->columns.count > 1)
		return true;
	return tool->format == FOLDED &&
	       (model->columns.items->event->stored->timed || !pp_model_has_fixed_periods(model));
}

static struct op_error *write_format(struct opexport *tool)
{
	struct pp_command *command = &tool->command;
	OP_AUTO(pp_model_destroy) struct pp_model *model = NULL;
	bool coloured;

	command->output.no_pager = true;
	command->query.detail.depth =
		tool->format == LLVM_SAMPLE ? PP_DEPTH_SYMBOLS : PP_DEPTH_STACKS;
	command->query.detail.inlined = tool->format != FOLDED || tool->given[INLINE];
	command->query.detail.without_addresses = !command->query.detail.inlined;
	/* Weights as they are would overflow LLVM's branch weights, which have 32 bits. */
	command->query.detail.samples_follow_weight =
		tool->format == LLVM_SAMPLE && !tool->given[VALUE];
	command->query.detail.contexts = tool->format == PPROF;
	command->query.layout.merge = PP_MERGE_CPU | PP_MERGE_TID | PP_MERGE_TGID;
	OP_TRY(pp_command_load(command, &command->specs.current, NULL, &model));
	if (has_one_value(tool))
		OP_TRY(require_one_event(tool, model));
	if (tool->format == LLVM_SAMPLE)
		OP_TRY(pp_export_check_llvm_sample(model));
	OP_TRY(pp_output_begin(&command->output, &coloured));
	return writers[tool->format](&(struct pp_export){ .model = model,
							  .by_weight = counts_weight(tool, model),
							  .inlined = tool->given[INLINE] });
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
	tool->push.options = &tool->command.fleet.options;
	tool->push.session_dir = tool->command.query.session_dir;
	tool->push.verbose = tool->command.query.verbosity.verbose;
	tool->push.spec = &tool->command.specs.current;
	tool->push.follow = tool->given[FOLLOW];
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

	OP_TRY(pp_command_parse(&tool.command, &syntax, argc, argv, &tool));
	if (tool.command.done)
		return NULL;
	OP_TRY(check_options(&tool));
	OP_TRY(pp_command_parse_one_spec(&tool.command));
	if (tool.given[FORMAT])
		return write_format(&tool);
	tool.command.fleet.options.url = tool.url;
	return tool.given[PUSH] ? push(&tool) :
				  pp_fleet_create(&tool.command.fleet.options, tool.cluster);
}

int main(int argc, char **argv)
{
	return pp_output_finish(run(argc, argv));
}
