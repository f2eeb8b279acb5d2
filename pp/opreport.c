// SPDX-License-Identifier: GPL-2.0-or-later
#include <stdio.h>

#include "cli/message.h"
#include "pp/model/labels.h"
#include "pp/view/preamble.h"
#include "pp/view/views.h"

enum option {
	SYMBOLS = PP_OPTION_OWN,
	DETAILS,
	CALL_GRAPH,
	DEBUG_INFO,
	SHOW_ADDRESS,
	ACCUMULATED,
	SORT,
	REVERSE_SORT,
	LONG_FILENAMES,
	NO_HEADER,
	OUTPUT_FILE,
	XML,
	JSON,
	GLOBAL_PERCENT,
	INLINE,
	OPTIONS,
};

static const struct poptOption options[] = {
	{ "symbols", 'l', POPT_ARG_NONE, NULL, SYMBOLS, "list symbols, not images", NULL },
	{ "details", 'd', POPT_ARG_NONE, NULL, DETAILS, "list each symbol's addresses", NULL },
	{ "callgraph", 'c', POPT_ARG_NONE, NULL, CALL_GRAPH, "list callers and callees", NULL },
	{ "inline", 0, POPT_ARG_NONE, NULL, INLINE, "show inlined calls as functions", NULL },
	{ "debug-info", 'g', POPT_ARG_NONE, NULL, DEBUG_INFO, "add source file and line", NULL },
	{ "show-address", 'w', POPT_ARG_NONE, NULL, SHOW_ADDRESS, "add the address", NULL },
	{ "accumulated", 'a', POPT_ARG_NONE, NULL, ACCUMULATED, "add running totals", NULL },
	{ "sort", 's', POPT_ARG_STRING, NULL, SORT,
	  "sort by sample, image, app-name, symbol, debug or vma", "LIST" },
	{ "reverse-sort", 'r', POPT_ARG_NONE, NULL, REVERSE_SORT, "reverse the order", NULL },
	{ "long-filenames", 'f', POPT_ARG_NONE, NULL, LONG_FILENAMES, "show whole paths", NULL },
	{ "no-header", 'n', POPT_ARG_NONE, NULL, NO_HEADER, "leave out preamble and titles", NULL },
	{ "global-percent", '%', POPT_ARG_NONE, NULL, GLOBAL_PERCENT,
	  "measure nested rows against the grand total", NULL },
	{ "output-file", 'o', POPT_ARG_STRING, NULL, OUTPUT_FILE, "write to a file", "FILE" },
	{ "xml", 'X', POPT_ARG_NONE, NULL, XML, "write XML", NULL },
	{ "json", 0, POPT_ARG_NONE, NULL, JSON, "write JSON", NULL },
	PP_INCLUDE_OPTIONS(pp_view_options, "What to show:"),
	PP_INCLUDE_OPTIONS(pp_session_options, "Where to look:"),
	POPT_AUTOHELP POPT_TABLEEND
};

struct opreport {
	struct pp_command command;
	bool given[OPTIONS];
	struct pp_order order;
	enum pp_grouping grouping;
	/* The current profile, and the old one of a differential. */
	struct pp_model *models[2];
	struct pp_report *reports[2];
};

static void opreport_deinit(struct opreport *tool)
{
	for (size_t i = 0; i < OP_COUNT_OF(tool->models); i++) {
		pp_report_destroy(tool->reports[i]);
		pp_model_destroy(tool->models[i]);
	}
	pp_command_deinit(&tool->command);
}

static bool sorts_by(const struct pp_order *order, enum pp_sort_key key)
{
	for (size_t i = 0; i < order->count; i++) {
		if (order->keys[i] == key)
			return true;
	}
	return false;
}

static struct op_error *parse_sort(struct pp_order *order, const char *text)
{
	static const char *const keys[] = { "sample", "image", "app-name", "symbol",
					    "debug",  "vma",   NULL };
	OP_SCOPED(pp_list_deinit) struct pp_list words = { 0 };

	OP_TRY(pp_list_split(&words, text));
	op_vector_for_each(word, &words.words) {
		unsigned int key;

		OP_TRY(pp_choose("--sort", keys, *word, &key));
		if (!sorts_by(order, key))
			order->keys[order->count++] = key;
	}
	return NULL;
}

static struct op_error *handle_option(void *state, int option, const char *value)
{
	struct opreport *tool = state;

	tool->given[option] = true;
	if (option == OUTPUT_FILE)
		tool->command.output.path = value;
	return option == SORT ? parse_sort(&tool->order, value) : NULL;
}

static struct op_error *check_options(const struct opreport *tool)
{
	const bool *given = tool->given;
	const struct pp_query *query = &tool->command.query;
	bool differential = tool->command.specs.differential;
	bool by_image = tool->grouping == PP_BY_IMAGE;
	const struct pp_rule rules[] = {
		{ given[CALL_GRAPH] && given[DETAILS], "--callgraph does not go with --details" },
		{ given[XML] && given[JSON], "--xml does not go with --json" },
		{ given[XML] && given[ACCUMULATED], "--xml does not go with --accumulated" },
		{ given[XML] && given[GLOBAL_PERCENT], "--xml does not go with --global-percent" },
		{ given[XML] && given[INLINE], "--xml does not go with --inline" },
		{ by_image && given[INLINE], "--inline needs --symbols" },
		{ differential && given[XML], "a differential has no XML form; use --json" },
		{ differential && given[DETAILS],
		  "a differential does not go with --details, as addresses change between builds" },
		{ differential && by_image, "a differential needs --symbols or --callgraph" },
		{ by_image && given[SHOW_ADDRESS], "--show-address needs --symbols" },
		{ by_image && given[DEBUG_INFO], "--debug-info needs --symbols" },
		{ by_image && given[ACCUMULATED], "--accumulated needs --symbols" },
		{ by_image && query->include_symbols.words.count,
		  "--include-symbols needs --symbols" },
		{ by_image && query->exclude_symbols.words.count,
		  "--exclude-symbols needs --symbols" },
		{ by_image && sorts_by(&tool->order, PP_SORT_ADDRESS),
		  "--sort=vma needs --symbols" },
		{ tool->grouping == PP_BY_SYMBOL && given[GLOBAL_PERCENT],
		  "--global-percent is for nested rows, and plain --symbols has none" },
	};

	return pp_check_rules(rules, OP_COUNT_OF(rules));
}

static void settle_options(struct opreport *tool)
{
	const bool *given = tool->given;
	struct pp_query *query = &tool->command.query;

	query->depth = PP_DEPTH_SYMBOLS;
	if (given[CALL_GRAPH]) {
		tool->grouping = PP_BY_CALL;
		query->depth = PP_DEPTH_STACKS;
	} else if (given[DETAILS]) {
		tool->grouping = PP_BY_ADDRESS;
	} else if (given[SYMBOLS] || given[XML]) {
		tool->grouping = PP_BY_SYMBOL;
	} else {
		tool->grouping = PP_BY_IMAGE;
		query->depth = PP_DEPTH_IMAGES;
	}
	query->inlined = given[INLINE];
	/* Eclipse logs whatever is on stderr as an error. */
	query->quiet = query->threads_in_samples = given[XML];
	tool->order.reverse = given[REVERSE_SORT];
	tool->order.long_names = given[LONG_FILENAMES];
	if (given[XML])
		tool->order = (struct pp_order){ .all_columns = true };
}

static void warn_without_calls(const struct pp_model *model)
{
	op_vector_for_each(sample, &model->samples) {
		if (sample->stack->root != OP_STACK_FLAT)
			return;
	}
	if (!model->calls.count)
		cli_warn(
			"these samples have no callers; record with 'operf --callgraph' or 'opcontrol --callgraph=DEPTH'");
}

static struct op_error *build_side(struct opreport *tool, size_t side, struct pp_spec *spec)
{
	OP_TRY(pp_model_load(&tool->command.query, spec, &tool->models[side]));
	if (tool->grouping == PP_BY_CALL)
		warn_without_calls(tool->models[side]);
	return pp_report_create(tool->models[side], tool->grouping, tool->given[GLOBAL_PERCENT],
				&tool->reports[side]);
}

static struct op_error *build(struct opreport *tool)
{
	struct pp_command *command = &tool->command;

	OP_TRY(build_side(tool, 0, &command->specs.current));

	struct pp_report *report = tool->reports[0];

	if (command->specs.differential) {
		struct op_error *error = build_side(tool, 1, &command->specs.old);

		if (error)
			return op_error_prefix(error, "the old profile");
		OP_TRY(pp_report_compare(report, tool->reports[1]));
	}
	if (!tool->given[XML])
		pp_report_apply_threshold(report, command->threshold);
	if (!report->rows.all.count)
		cli_warn("--threshold=%g hides every row", command->threshold);
	if (tool->given[DEBUG_INFO] || sorts_by(&tool->order, PP_SORT_DEBUG))
		OP_TRY(pp_lines_resolve(report));
	pp_report_sort(report, &tool->order);
	pp_labels_explain(report);
	return NULL;
}

static struct op_error *show(struct opreport *tool)
{
	const bool *given = tool->given;
	struct pp_report *report = tool->reports[0];
	OP_AUTO_BUFFER struct op_buffer preamble = { 0 };
	const struct pp_code *code = NULL;
	struct pp_style style = {
		.header = !given[NO_HEADER],
		.long_names = given[LONG_FILENAMES],
		.addresses = given[SHOW_ADDRESS] || given[DETAILS],
		.accumulated = given[ACCUMULATED],
		.lines = given[DEBUG_INFO],
	};

	if (given[XML] && given[DETAILS])
		OP_TRY(pp_code_load(report, &(struct pp_code_request){ .bytes = true }, &code));
	OP_TRY(pp_output_begin(&tool->command.output, &style.coloured));
	if (given[XML])
		return pp_view_xml(report, &tool->command, style.lines, code);
	if (given[JSON])
		return pp_view_json(report);
	if (style.header)
		pp_preamble_append(report->model, "", &preamble);
	OP_TRY(op_buffer_check(&preamble));
	fputs(op_buffer_text(&preamble), stdout);
	return tool->grouping == PP_BY_IMAGE ? pp_view_images(report, &style) :
					       pp_view_symbols(report, &style);
}

static struct op_error *run(int argc, char **argv)
{
	static const struct cli_syntax syntax = { .table = options,
						  .usage = "[OPTION...] [SPECIFICATION]",
						  .handle = handle_option };
	OP_SCOPED(opreport_deinit) struct opreport tool = { 0 };

	OP_TRY(pp_command_parse(&tool.command, &syntax, argc, argv, &tool));
	if (tool.command.done)
		return NULL;
	OP_TRY(pp_specs_parse(&tool.command.specs, tool.command.options.arguments));
	settle_options(&tool);
	OP_TRY(check_options(&tool));
	OP_TRY(build(&tool));
	return show(&tool);
}

int main(int argc, char **argv)
{
	return pp_output_finish(run(argc, argv));
}
