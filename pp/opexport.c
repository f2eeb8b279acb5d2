// SPDX-License-Identifier: GPL-2.0-or-later
#include <inttypes.h>
#include <string.h>

#include "pp/command.h"
#include "pp/export/formats.h"

enum option {
	FORMAT = PP_OPTION_OWN,
	OUTPUT_FILE,
	INLINE,
	VALUE,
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
	  "let image: take lib, kernel or none with the application", "LIST" },
	POPT_TABLEEND
};

static const struct poptOption options[] = {
	PP_INCLUDE_OPTIONS(format_options, "Writing a file for another tool:"),
	PP_INCLUDE_OPTIONS(pp_session_options, "Where to look:"), POPT_AUTOHELP POPT_TABLEEND
};

struct opexport {
	struct pp_command command;
	bool given[OPTIONS];
	unsigned int format;
	unsigned int by_weight;
};

static void opexport_deinit(struct opexport *tool)
{
	pp_command_deinit(&tool->command);
}

static struct op_error *handle_option(void *state, int option, const char *value)
{
	static const char *const values[] = { "samples", "weight", NULL };
	struct opexport *tool = state;

	tool->given[option] = true;
	switch (option) {
	case FORMAT:
		return pp_choose("--format", format_names, value, &tool->format);
	case VALUE:
		return pp_choose("--value", values, value, &tool->by_weight);
	case OUTPUT_FILE:
		tool->command.output.path = value;
		return NULL;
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
		{ !given[FORMAT],
		  "say what to write: --format=folded, pprof, callgrind or llvm-sample" },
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
	return model->columns.count > 1 ||
	       (tool->format == FOLDED && model->columns.items->event->stored->timed);
}

static struct op_error *write_format(struct opexport *tool)
{
	struct pp_command *command = &tool->command;
	OP_AUTO(pp_model_destroy) struct pp_model *model = NULL;
	bool coloured;

	command->output.no_pager = true;
	command->query.depth = tool->format == LLVM_SAMPLE ? PP_DEPTH_SYMBOLS : PP_DEPTH_STACKS;
	command->query.inlined = tool->format != FOLDED || tool->given[INLINE];
	command->query.merge = PP_MERGE_CPU | PP_MERGE_TID | PP_MERGE_TGID;
	OP_TRY(pp_model_load(&command->query, &command->specs.current, &model));
	if (has_one_value(tool))
		OP_TRY(require_one_event(tool, model));
	if (tool->format == LLVM_SAMPLE)
		OP_TRY(pp_export_check_llvm_sample(model));
	OP_TRY(pp_output_begin(&command->output, &coloured));
	return writers[tool->format](&(struct pp_export){ .model = model,
							  .by_weight = counts_weight(tool, model),
							  .inlined = tool->given[INLINE] });
}

static struct op_error *run(int argc, char **argv)
{
	static const struct cli_syntax syntax = { .table = options,
						  .usage = "[OPTION...] [SPECIFICATION]",
						  .handle = handle_option };
	OP_SCOPED(opexport_deinit) struct opexport tool = { 0 };

	OP_TRY(pp_command_parse(&tool.command, &syntax, argc, argv, &tool));
	if (tool.command.done)
		return NULL;
	OP_TRY(check_options(&tool));
	OP_TRY(pp_command_parse_one_spec(&tool.command));
	return write_format(&tool);
}

int main(int argc, char **argv)
{
	return pp_output_finish(run(argc, argv));
}
