// SPDX-License-Identifier: GPL-2.0-or-later
#include "cli/message.h"
#include "libop/base/clock.h"
#include "pp/analyze/cost.h"
#include "pp/cmd/command.h"
#include "pp/view/html/html.h"
#include "pp/view/views.h"

/* In percent. A real program's whole tree has more lines than anyone reads. */
#define TREE_THRESHOLD 0.5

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
	XML,
	JSON,
	GLOBAL_PERCENT,
	INLINE,
	TREE,
	LIVE,
	CONFIDENCE,
	FAIL_ON_REGRESSION,
	HTML,
	NO_CODE,
	OPTIONS,
};

static const struct poptOption options[] = {
	{ "symbols", 'l', POPT_ARG_NONE, NULL, SYMBOLS, "list symbols, not images", NULL },
	{ "details", 'd', POPT_ARG_NONE, NULL, DETAILS, "list each symbol's addresses", NULL },
	{ "callgraph", 'c', POPT_ARG_NONE, NULL, CALL_GRAPH, "list callers and callees", NULL },
	{ "tree", 0, POPT_ARG_STRING | POPT_ARGFLAG_OPTIONAL, NULL, TREE,
	  "show the call tree from the top, or with =callers from the sampled functions",
	  "callers" },
	{ "live", 0, POPT_ARG_STRING | POPT_ARGFLAG_OPTIONAL, NULL, LIVE,
	  "keep showing the last seconds of a recording (5)", "SECONDS" },
	{ "confidence", 0, POPT_ARG_NONE, NULL, CONFIDENCE,
	  "add 95% intervals, and mark only the changes beyond the noise", NULL },
	{ "fail-on-regression", 0, POPT_ARG_STRING, NULL, FAIL_ON_REGRESSION,
	  "exit 2 if a cost grew by over this percentage of the old total, or 3 if that cannot be told",
	  "POINTS" },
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
	{ "output-file", 'o', POPT_ARG_STRING, NULL, PP_OPTION_OUTPUT_FILE, "write to a file",
	  "FILE" },
	{ "xml", 'X', POPT_ARG_NONE, NULL, XML, "write XML", NULL },
	{ "json", 0, POPT_ARG_NONE, NULL, JSON, "write JSON", NULL },
	{ "html", 0, POPT_ARG_NONE, NULL, HTML,
	  "write a page with a flame graph, code and a time line", NULL },
	{ "search-dirs", 0, POPT_ARG_STRING, NULL, PP_OPTION_SEARCH_DIRS,
	  "also look for the page's sources here", "DIRS" },
	{ "no-code", 0, POPT_ARG_NONE, NULL, NO_CODE, "leave source and assembly out of the page",
	  NULL },
	PP_INCLUDE_OPTIONS(pp_view_options, "What to show:"),
	PP_INCLUDE_OPTIONS(pp_session_options, "Where to look:"),
	PP_INCLUDE_OPTIONS(pp_fleet_options, "Many machines:"),
	POPT_AUTOHELP POPT_TABLEEND
};

struct opreport {
	struct pp_command command;
	struct pp_order order;
	enum pp_grouping grouping;
	bool inverts_tree;
	double most_growth;
	struct pp_model *models[PP_SIDES];
	struct pp_report *reports[PP_SIDES];
	struct pp_paths paths[PP_SIDES];
};

static void opreport_deinit(struct opreport *tool)
{
	for (size_t i = 0; i < OP_COUNT_OF(tool->models); i++) {
		pp_paths_deinit(&tool->paths[i]);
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
	static const char *const directions[] = { "callees", "callers", NULL };
	struct opreport *tool = state;
	uint64_t seconds;
	unsigned int direction;

	switch (option) {
	case SORT:
		return parse_sort(&tool->order, value);
	case TREE:
		OP_TRY(pp_choose("--tree", directions, value ? value : "", &direction));
		tool->inverts_tree = direction != 0;
		return NULL;
	case LIVE:
		OP_TRY(cli_parse_number("--live", value ? value : "", 1, PP_LIVE_MOST_SECONDS,
					&seconds));
		tool->command.query.filter.last_ns = (int64_t)seconds * OP_NS_PER_SECOND;
		return NULL;
	case FAIL_ON_REGRESSION:
		if (pp_parse_percent(value, 0.001, &tool->most_growth))
			return NULL;
		return op_error_create(
			OP_ERROR_INVALID,
			"--fail-on-regression takes the percentage points of the old total by which a cost may grow, from 0.001 to 100, not '%s'",
			value);
	default:
		return NULL;
	}
}

static struct op_error *check_conflicts(const bool *given)
{
	/* Each option, and then those that do not go with it. */
	static const enum option conflicts[][OPTIONS] = {
		{ CALL_GRAPH, DETAILS },
		{ XML, JSON, ACCUMULATED, GLOBAL_PERCENT, INLINE, TREE, CONFIDENCE },
		{ TREE, CALL_GRAPH, DETAILS, ACCUMULATED, GLOBAL_PERCENT },
		{ FAIL_ON_REGRESSION, CALL_GRAPH, TREE },
		{ HTML, XML, JSON, LIVE, TREE, DETAILS, ACCUMULATED, GLOBAL_PERCENT, SORT,
		  REVERSE_SORT },
		{ LIVE, CALL_GRAPH, DETAILS, TREE, XML, JSON, DEBUG_INFO, INLINE },
	};
	const char *names[OPTIONS] = { NULL };

	for (const struct poptOption *option = options; option->longName; option++)
		names[option->val] = option->longName;
	for (size_t i = 0; i < OP_COUNT_OF(conflicts); i++) {
		for (const enum option *other = conflicts[i] + 1; given[*conflicts[i]] && *other;
		     other++) {
			if (given[*other])
				return op_error_create(OP_ERROR_INVALID,
						       "--%s does not go with --%s",
						       names[*conflicts[i]], names[*other]);
		}
	}
	return NULL;
}

static struct op_error *check_options(const struct opreport *tool)
{
	const bool *given = tool->command.given;
	const struct pp_query *query = &tool->command.query;
	bool differential = tool->command.specs.differential;
	bool by_image = tool->grouping == PP_BY_IMAGE;
	const struct pp_rule rules[] = {
		{ given[FAIL_ON_REGRESSION] && !differential,
		  "--fail-on-regression needs a differential, such as '{ session:old } { session:new }'" },
		{ given[FAIL_ON_REGRESSION] && query->filter.include_symbols.words.count,
		  "--fail-on-regression does not go with --include-symbols, as its points are of the whole cost; leave it out" },
		{ given[HTML] && !given[PP_OPTION_OUTPUT_FILE] && isatty(STDOUT_FILENO),
		  "--html writes a page; name its file with -o" },
		{ given[HTML] && given[PP_OPTION_THRESHOLD],
		  "--html does not go with --threshold" },
		{ !given[HTML] && given[PP_OPTION_SEARCH_DIRS], "--search-dirs needs --html" },
		{ !given[HTML] && given[NO_CODE], "--no-code needs --html" },
		{ given[LIVE] && query->loader, "--live does not go with --fleet" },
		{ given[LIVE] && differential, "--live does not go with a differential" },
		{ given[LIVE] && tool->command.specs.current.terms[PP_TAG_TIME].values.count,
		  "--live does not go with time:; its own value is how many seconds it shows" },
		{ by_image && given[INLINE], "--inline needs --symbols" },
		{ differential && given[XML], "a differential has no XML form; use --json" },
		{ differential && given[DETAILS],
		  "a differential does not go with --details, as addresses change between builds" },
		{ differential && by_image, "a differential needs --symbols or --callgraph" },
		{ by_image && given[SHOW_ADDRESS], "--show-address needs --symbols" },
		{ by_image && given[DEBUG_INFO], "--debug-info needs --symbols" },
		{ by_image && given[ACCUMULATED], "--accumulated needs --symbols" },
		{ by_image && query->filter.include_symbols.words.count,
		  "--include-symbols needs --symbols" },
		{ by_image && query->filter.exclude_symbols.words.count,
		  "--exclude-symbols needs --symbols" },
		{ by_image && sorts_by(&tool->order, PP_SORT_ADDRESS),
		  "--sort=vma needs --symbols" },
		{ tool->grouping == PP_BY_SYMBOL && given[GLOBAL_PERCENT],
		  "--global-percent is for nested rows, and plain --symbols has none" },
	};

	OP_TRY(check_conflicts(given));
	return pp_check_rules(rules, OP_COUNT_OF(rules));
}

static void settle_options(struct opreport *tool)
{
	const bool *given = tool->command.given;
	struct pp_query *query = &tool->command.query;

	query->detail.depth = PP_DEPTH_SYMBOLS;
	if (given[TREE] || given[HTML]) {
		tool->grouping = PP_BY_SYMBOL;
		query->detail.depth = PP_DEPTH_STACKS;
	} else if (given[CALL_GRAPH]) {
		tool->grouping = PP_BY_CALL;
		query->detail.depth = PP_DEPTH_STACKS;
	} else if (given[DETAILS]) {
		tool->grouping = PP_BY_ADDRESS;
	} else if (given[SYMBOLS] || given[XML] || given[LIVE] || given[FAIL_ON_REGRESSION]) {
		tool->grouping = PP_BY_SYMBOL;
	} else {
		tool->grouping = PP_BY_IMAGE;
		query->detail.depth = PP_DEPTH_IMAGES;
	}
	query->detail.inlined = given[INLINE];
	query->timeline.wanted = given[HTML] || given[CONFIDENCE] || given[FAIL_ON_REGRESSION];
	query->timeline.shown = given[HTML];
	query->timeline.counts_runs = given[FAIL_ON_REGRESSION];
	if (given[TREE] && !given[PP_OPTION_THRESHOLD])
		tool->command.threshold = TREE_THRESHOLD;
	/* A screen has no room for a column a thread, and no two runs have the same threads. */
	if (given[LIVE] || given[HTML] || given[FAIL_ON_REGRESSION])
		query->layout.merge |= PP_MERGE_CPU | PP_MERGE_TGID;
	query->detail.without_addresses = !query->detail.inlined &&
					  tool->grouping != PP_BY_ADDRESS &&
					  (!given[HTML] || given[NO_CODE]);
	/* Eclipse logs whatever is on stderr as an error. */
	query->verbosity.quiet = query->layout.threads_in_samples = given[XML];
	query->detail.samples_follow_weight = given[XML];
	tool->order.reverse = given[REVERSE_SORT];
	tool->order.long_names = given[LONG_FILENAMES];
	if (given[XML])
		tool->order = (struct pp_order){ .all_columns = true };
}

static void warn_without_calls(const struct pp_model *model)
{
	op_vector_for_each(sample, &model->samples) {
		if (sample->root != OP_STACK_FLAT)
			return;
	}
	cli_warn(
		"these samples have no callers; record with 'operf --callgraph' or 'opcontrol --callgraph=DEPTH'");
}

static struct op_error *build_side(struct opreport *tool, size_t side, struct pp_spec *spec)
{
	const struct pp_query *query = &tool->command.query;
	OP_SCOPED(op_vector_deinit) pp_arc_list arcs = { 0 };

	OP_TRY(pp_command_load(&tool->command, spec, &arcs, &tool->models[side]));
	if (query->detail.depth == PP_DEPTH_STACKS && !arcs.count)
		warn_without_calls(tool->models[side]);
	if (query->timeline.wanted)
		pp_noise_explain(tool->models[side]);
	OP_TRY(pp_report_create(tool->models[side], tool->grouping,
				tool->command.given[GLOBAL_PERCENT], &tool->reports[side]));
	if (tool->grouping == PP_BY_CALL)
		return pp_calls_add_arcs(tool->reports[side], &arcs);
	return query->detail.depth == PP_DEPTH_STACKS ?
		       pp_paths_init_with_rows(&tool->paths[side], tool->reports[side]) :
		       NULL;
}

static struct op_error *compare_with_old(struct opreport *tool)
{
	struct pp_report *report = tool->reports[PP_CURRENT];
	struct op_error *error = build_side(tool, PP_OLD, &tool->command.specs.old);

	if (error)
		return op_error_prefix(error, "the old profile");
	OP_TRY(pp_report_compare(report, tool->reports[PP_OLD]));
	pp_report_count_comparisons(report);
	if (tool->command.given[FAIL_ON_REGRESSION]) {
		OP_TRY(pp_costs_measure(tool->reports, &tool->command.specs, tool->most_growth));
		pp_gate_judge(report);
	}
	return tool->paths[PP_OLD].all.count ?
		       pp_paths_merge(&tool->paths[PP_CURRENT], report, &tool->paths[PP_OLD]) :
		       NULL;
}

static struct op_error *grow_tree(struct opreport *tool)
{
	struct pp_report *report = tool->reports[PP_CURRENT];
	bool pruned;

	OP_TRY(pp_tree_grow(report, &tool->paths[PP_CURRENT],
			    tool->inverts_tree ? PP_BY_CALLER_TREE : PP_BY_CALLEE_TREE,
			    tool->command.threshold, &pruned));
	pp_report_count_comparisons(report);
	if (pruned && !tool->command.given[PP_OPTION_THRESHOLD])
		cli_note("branches below %g%% are hidden; --threshold=0 shows all", TREE_THRESHOLD);
	return NULL;
}

static struct op_error *build(struct opreport *tool)
{
	struct pp_command *command = &tool->command;

	OP_TRY(build_side(tool, PP_CURRENT, &command->specs.current));

	struct pp_report *report = tool->reports[PP_CURRENT];

	if (command->specs.differential)
		OP_TRY(compare_with_old(tool));
	if (command->given[TREE])
		OP_TRY(grow_tree(tool));
	else if (!command->given[XML])
		pp_report_apply_threshold(report, command->threshold);
	if (!report->rows.all.count)
		cli_warn("--threshold=%g hides every row", command->threshold);
	if (command->given[DEBUG_INFO] || sorts_by(&tool->order, PP_SORT_DEBUG))
		OP_TRY(pp_lines_resolve(report));
	pp_report_sort(report, &tool->order);
	if (command->given[TREE])
		pp_tree_arrange(report);
	pp_view_hints(report);
	return NULL;
}

static struct pp_style style_of(const bool *given)
{
	return (struct pp_style){
		.header = !given[NO_HEADER],
		.long_names = given[LONG_FILENAMES],
		.addresses = given[SHOW_ADDRESS] || given[DETAILS],
		.accumulated = given[ACCUMULATED],
		.lines = given[DEBUG_INFO],
		.confidence = given[CONFIDENCE] || given[FAIL_ON_REGRESSION],
	};
}

static struct op_error *show(struct opreport *tool)
{
	const bool *given = tool->command.given;
	struct pp_report *report = tool->reports[PP_CURRENT];
	struct pp_command *command = &tool->command;
	const char *command_line = op_buffer_text(&command->line);
	struct pp_xml_options xml = { .command_line = command_line,
				      .spec = &command->specs.current,
				      .filter = &command->query.filter,
				      .merged = &command->merged,
				      .threshold = command->threshold,
				      .lines = given[DEBUG_INFO] };
	struct pp_style style = style_of(given);

	if (given[HTML])
		return pp_page_write(&(struct pp_page){
			command_line, &command->output, report, &tool->paths[PP_CURRENT],
			given[NO_CODE] ? NULL : &command->sources });
	if (given[XML] && given[DETAILS])
		OP_TRY(pp_code_load(report, &(struct pp_code_request){ .bytes = true }, &xml.code));
	OP_TRY(pp_output_begin(&command->output));
	if (given[XML])
		return pp_view_xml(report, &xml);
	if (given[JSON])
		return pp_view_json(report, &style);
	return tool->grouping == PP_BY_IMAGE ? pp_view_images(report, &style) :
					       pp_view_symbols(report, &style);
}

static struct op_error *show_live(struct opreport *tool)
{
	struct pp_command *command = &tool->command;
	struct op_error *error = pp_command_check_spec(command, &command->specs.current);

	if (error)
		return op_error_prefix(error, PP_LIVE_NEEDS_RECORDER);
	return pp_view_live(&(struct pp_live_options){ .query = &command->query,
						       .spec = &command->specs.current,
						       .output = command->output,
						       .order = &tool->order,
						       .style = style_of(tool->command.given),
						       .threshold = command->threshold });
}

/* popt would take the first word of the specification for an optional value. */
static void spell_out_defaults(char **argv)
{
	for (char **word = argv; *word && strcmp(*word, "--") != 0; word++) {
		if (!strcmp(*word, "--tree"))
			*word = (char *)"--tree=callees";
		else if (!strcmp(*word, "--live"))
			*word = (char *)"--live=5";
	}
}

static struct op_error *run(int argc, char **argv, enum pp_verdict *verdict)
{
	static const struct cli_syntax syntax = { .table = options,
						  .usage = "[OPTION...] [SPECIFICATION]",
						  .handle = handle_option };
	OP_SCOPED(opreport_deinit) struct opreport tool = { 0 };

	spell_out_defaults(argv);
	OP_TRY(pp_command_parse(&tool.command, &syntax, argc, argv, &tool));
	if (tool.command.given[PP_OPTION_VERSION])
		return NULL;
	OP_TRY(pp_specs_parse(&tool.command.specs, tool.command.options.arguments));
	settle_options(&tool);
	OP_TRY(check_options(&tool));
	if (tool.command.given[LIVE])
		return show_live(&tool);
	OP_TRY(build(&tool));
	if (tool.command.given[FAIL_ON_REGRESSION])
		*verdict = tool.reports[PP_CURRENT]->costs->verdict;
	return show(&tool);
}

int main(int argc, char **argv)
{
	enum pp_verdict verdict = PP_VERDICT_PASS;
	int status = pp_output_finish(run(argc, argv, &verdict));

	return status ? status : (int)verdict;
}
