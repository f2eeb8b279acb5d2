// SPDX-License-Identifier: GPL-2.0-or-later
#include "cli/message.h"
#include "pp/cmd/command.h"
#include "pp/view/annotate.h"

enum option {
	SOURCE = PP_OPTION_OWN,
	ASSEMBLY,
	OUTPUT_DIR,
	BASE_DIRS,
	INCLUDE_FILE,
	EXCLUDE_FILE,
	OBJDUMP_PARAMS,
	CONTEXT,
	TOTAL,
	INLINE,
};

static const struct poptOption options[] = {
	{ "source", 's', POPT_ARG_NONE, NULL, SOURCE, "annotate source", NULL },
	{ "assembly", 'a', POPT_ARG_NONE, NULL, ASSEMBLY, "annotate instructions", NULL },
	{ "total", 0, POPT_ARG_NONE, NULL, TOTAL,
	  "count for each line its inlined code and callees too", NULL },
	{ "inline", 0, POPT_ARG_NONE, NULL, INLINE, "take inlined calls for functions", NULL },
	{ "context", 0, POPT_ARG_STRING, NULL, CONTEXT,
	  "show only this many lines around those with samples", "N" },
	{ "output-dir", 'o', POPT_ARG_STRING, NULL, OUTPUT_DIR,
	  "write one annotated file for each source below this directory", "DIR" },
	{ "search-dirs", 'd', POPT_ARG_STRING, NULL, PP_OPTION_SEARCH_DIRS,
	  "also look for sources here", "DIRS" },
	{ "base-dirs", 'b', POPT_ARG_STRING, NULL, BASE_DIRS,
	  "beginnings of source paths that --search-dirs replace", "DIRS" },
	{ "include-file", 0, POPT_ARG_STRING, NULL, INCLUDE_FILE, "show only these sources",
	  "GLOBS" },
	{ "exclude-file", 0, POPT_ARG_STRING, NULL, EXCLUDE_FILE, "leave out these sources",
	  "GLOBS" },
	{ "objdump-params", 0, POPT_ARG_STRING, NULL, OBJDUMP_PARAMS,
	  "disassemble through objdump, with these arguments", "ARGS" },
	PP_INCLUDE_OPTIONS(pp_view_options, "What to show:"),
	PP_INCLUDE_OPTIONS(pp_stack_options, "Which stacks and frames:"),
	PP_INCLUDE_OPTIONS(pp_session_options, "Where to look:"),
	CLI_AUTOHELP POPT_TABLEEND
};

struct opannotate {
	struct pp_command command;
	struct pp_annotation annotation;
	struct pp_list objdump_words;
	struct pp_model *model;
};

static void opannotate_deinit(struct opannotate *tool)
{
	pp_line_deinit(&tool->annotation.line);
	pp_report_destroy(tool->annotation.report);
	pp_model_destroy(tool->model);
	pp_list_deinit(&tool->objdump_words);
	pp_command_deinit(&tool->command);
}

/* Spaces part the words and quotes join them, but no shell is involved. */
static struct op_error *add_objdump_words(struct pp_list *list, const char *text)
{
	OP_AUTO_FREE const char **words = NULL;
	int count = 0;
	int result = poptParseArgvString(text, &count, &words);

	if (result != 0 && result != POPT_ERROR_NOARG)
		return op_error_create(OP_ERROR_INVALID, "--objdump-params: %s",
				       poptStrerror(result));
	for (int i = 0; i < count; i++)
		OP_TRY(pp_list_add(list, words[i]));
	return NULL;
}

static struct op_error *handle_option(void *state, int option, const char *value)
{
	struct opannotate *tool = state;
	struct pp_sources *sources = &tool->command.sources;
	uint64_t lines;

	switch (option) {
	case BASE_DIRS:
		return pp_list_split(&sources->base_dirs, value);
	case INCLUDE_FILE:
		return pp_list_split(&sources->include_files, value);
	case EXCLUDE_FILE:
		return pp_list_split(&sources->exclude_files, value);
	case OBJDUMP_PARAMS:
		return add_objdump_words(&tool->objdump_words, value);
	case CONTEXT:
		OP_TRY(cli_parse_number("--context", value, 0, INT32_MAX, &lines));
		tool->annotation.context = (size_t)lines;
		return NULL;
	default:
		return NULL;
	}
}

static struct op_error *check_options(const struct opannotate *tool)
{
	const struct pp_annotation *annotation = &tool->annotation;
	const struct pp_sources *sources = annotation->sources;
	const struct pp_rule rules[] = {
		{ !annotation->source && !annotation->assembly,
		  "give --source, --assembly or both" },
		{ tool->command.given[INLINE] && annotation->assembly,
		  "--inline is for --source alone, as inlined code has no listing of its own" },
		{ annotation->output_dir && annotation->assembly,
		  "--output-dir is for --source alone" },
		{ annotation->output_dir && !*annotation->output_dir,
		  "--output-dir needs a directory" },
		{ annotation->output_dir && annotation->context != SIZE_MAX,
		  "--output-dir keeps every line in its place, so it does not go with --context" },
		{ sources->base_dirs.words.count && !sources->search_dirs.words.count,
		  "--base-dirs needs --search-dirs" },
		{ tool->objdump_words.words.count && !annotation->assembly,
		  "--objdump-params needs --assembly" },
	};

	return pp_check_rules(rules, OP_COUNT_OF(rules));
}

static struct op_error *build(struct opannotate *tool)
{
	struct pp_query *query = &tool->command.query;
	struct pp_report **report = &tool->annotation.report;
	bool total = tool->command.given[TOTAL], by_line = !tool->annotation.assembly;

	query->detail.depth = total ? PP_DEPTH_STACKS : PP_DEPTH_SYMBOLS;
	query->detail.is_flat_view = total;
	query->detail.lines = by_line;
	query->detail.inlined = by_line && (total || tool->command.given[INLINE]);
	/* A function is listed once, whichever applications ran it. */
	query->layout.merge |= PP_MERGE_LIB;
	OP_TRY(pp_command_load(&tool->command, &tool->command.specs.current, NULL, &tool->model));
	if (!total)
		return pp_report_create(tool->model, PP_BY_ADDRESS, true, report);
	if (!pp_model_has_callers(tool->model))
		cli_note(
			"these samples have no callers, so --total adds only inlined code; record with 'operf --callgraph'");
	OP_TRY(pp_report_create_empty(tool->model, PP_BY_ADDRESS, true, report));
	OP_TRY(pp_totals_count(*report, by_line));
	pp_totals_hide_excluded(*report);
	return NULL;
}

static struct op_error *run(int argc, char **argv)
{
	static const struct cli_syntax syntax = {
		.table = options,
		.usage = "--source|--assembly [OPTION...] [SPECIFICATION]",
		.handle = handle_option
	};
	OP_SCOPED(opannotate_deinit) struct opannotate tool = { .annotation.context = SIZE_MAX };
	struct pp_annotation *annotation = &tool.annotation;

	OP_TRY(pp_command_parse(&tool.command, &syntax, argc, argv, &tool));
	if (tool.command.given[PP_OPTION_VERSION])
		return NULL;
	annotation->source = tool.command.given[SOURCE];
	annotation->assembly = tool.command.given[ASSEMBLY];
	annotation->output_dir = tool.command.values[OUTPUT_DIR];
	annotation->sources = &tool.command.sources;
	OP_TRY(check_options(&tool));
	OP_TRY(pp_command_parse_one_spec(&tool.command));
	if (tool.objdump_words.words.count)
		OP_TRY(op_vector_push(&tool.objdump_words.words, NULL));
	annotation->objdump_words = tool.objdump_words.words.items;
	annotation->command_line = op_buffer_text(&tool.command.line);
	annotation->output = &tool.command.output;
	annotation->threshold = tool.command.threshold;
	OP_TRY(build(&tool));
	pp_report_sort(annotation->report, &(struct pp_order){ .all_columns = true });
	pp_view_hints(annotation->report);
	return annotation->assembly ? pp_annotate_assembly(annotation) :
				      pp_annotate_source(annotation);
}

int main(int argc, char **argv)
{
	return pp_output_finish(run(argc, argv));
}
