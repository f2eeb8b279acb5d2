// SPDX-License-Identifier: GPL-2.0-or-later
/* opreport's options: which go together, and what they need loaded. */
#include "libop/base/clock.h"
#include "libop/perf/file.h"
#include "pp/cmd/opreport.h"
#include "pp/view/views.h"

static const struct poptOption options[] = {
	{ "symbols", 'l', POPT_ARG_NONE, NULL, SYMBOLS, "list symbols, not images", NULL },
	{ "details", 'd', POPT_ARG_NONE, NULL, DETAILS, "list each symbol's addresses", NULL },
	{ "callgraph", 'c', POPT_ARG_NONE, NULL, CALL_GRAPH, "list callers and callees", NULL },
	{ "tree", 0, POPT_ARG_STRING | POPT_ARGFLAG_OPTIONAL, NULL, TREE,
	  "show the call tree from the top, or with =callers from the sampled functions",
	  "callers" },
	{ "depth", 0, POPT_ARG_STRING, NULL, DEPTH,
	  "end the tree so many calls from its root, or from the function of --focus", "N" },
	{ "by", 0, POPT_ARG_STRING, NULL, BY,
	  "group by process, thread, comm, cgroup, cpu, host, application, image, file or line",
	  "KEYS" },
	{ "total", 0, POPT_ARG_NONE, NULL, TOTAL,
	  "show and sort by each function's cost with its callees", NULL },
	{ "diff", 0, POPT_ARG_NONE, NULL, DIFF,
	  "show the old and new cost, largest change first; the old session is 'previous' by default",
	  NULL },
	{ "ratio", 0, POPT_ARG_STRING | POPT_ARGFLAG_OPTIONAL, NULL, RATIO,
	  "add one event per another, such as instructions per cycle", "EVENT/EVENT" },
	{ "live", 0, POPT_ARG_STRING | POPT_ARGFLAG_OPTIONAL, NULL, LIVE,
	  "keep showing the last seconds of a recording (5)", "SECONDS" },
	{ "timeline", 0, POPT_ARG_NONE, NULL, TIMELINE,
	  "show the cost over time, and where the spike was", NULL },
	{ "sessions", 0, POPT_ARG_NONE, NULL, SESSIONS, "list the sessions", NULL },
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
	  "sort by sample, total, self, image, app-name, symbol, debug or vma", "LIST" },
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
	PP_INCLUDE_OPTIONS(pp_stack_options, "Which stacks and frames:"),
	PP_INCLUDE_OPTIONS(pp_session_options, "Where to look:"),
	PP_INCLUDE_OPTIONS(pp_fleet_options, "Many machines:"),
	CLI_AUTOHELP POPT_TABLEEND
};

static struct op_error *parse_sort(struct opreport *tool, const char *text)
{
	static const char *const keys[] = { "sample", "image", "app-name", "symbol", "debug",
					    "vma",    "self",  "total",	   NULL };
	struct pp_order *order = &tool->order;
	OP_SCOPED(pp_list_deinit) struct pp_list words = { 0 };

	OP_TRY(pp_list_split(&words, text));
	op_vector_for_each(word, &words.words) {
		unsigned int key;

		OP_TRY(pp_choose("--sort", keys, *word, &key));
		/* Total costs take the place of the samples. */
		tool->sorts_by_total |= key == PP_SORT_KEYS;
		key = key == PP_SORT_KEYS ? PP_SORT_SAMPLE : key;
		if (!pp_order_has(order, key))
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
		return parse_sort(tool, value);
	case BY:
		return pp_keys_parse(&tool->command.query.layout.keys, value);
	case DEPTH:
		return cli_parse_number("--depth", value, 0, INT32_MAX, &tool->depth);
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
		{ LIVE, CALL_GRAPH, DETAILS, TREE, XML, JSON, DEBUG_INFO, INLINE, TOTAL, DIFF,
		  RATIO },
		{ BY, CALL_GRAPH, DETAILS, XML, HTML, FAIL_ON_REGRESSION },
		{ TOTAL, CALL_GRAPH, TREE, ACCUMULATED, XML, HTML, FAIL_ON_REGRESSION },
		{ DIFF, CALL_GRAPH, DETAILS, ACCUMULATED, SHOW_ADDRESS, XML, CONFIDENCE },
		{ RATIO, XML, HTML },
		{ TIMELINE, SESSIONS, CALL_GRAPH, DETAILS, TREE, XML, JSON, HTML, LIVE, BY, TOTAL,
		  DIFF, RATIO, CONFIDENCE, FAIL_ON_REGRESSION },
		{ SESSIONS, SYMBOLS, CALL_GRAPH, DETAILS, TREE, XML, JSON, HTML, LIVE, BY, TOTAL,
		  DIFF, RATIO, CONFIDENCE, FAIL_ON_REGRESSION },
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
	bool has_symbols = !by_image && tool->grouping != PP_BY_GROUP;
	const struct pp_rule rules[] = {
		{ given[DEPTH] && !given[TREE], "--depth needs --tree" },
		{ given[TOTAL] && !has_symbols && !pp_keys_depend_on_frame(&query->layout.keys),
		  "--total needs --symbols, or --by with image, file or line" },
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
		{ !has_symbols && given[TOTAL] &&
			  (given[PP_OPTION_INCLUDE_SYMBOLS] || given[PP_OPTION_EXCLUDE_SYMBOLS]),
		  "with --total, -i and -e choose rows of --symbols; choose stacks with --focus and --ignore" },
		{ given[LIVE] && pp_keys_need_lines(&query->layout.keys),
		  "--live reads no image, so it does not go with --by=file or --by=line" },
		{ (given[TIMELINE] || given[SESSIONS]) && differential,
		  "--timeline and --sessions do not go with a differential" },
		{ given[SESSIONS] && query->loader, "--sessions does not go with --fleet" },
		{ given[LIVE] && query->loader, "--live does not go with --fleet" },
		{ given[LIVE] && differential, "--live does not go with a differential" },
		{ given[LIVE] && tool->command.specs.current.terms[PP_TAG_TIME].values.count,
		  "--live does not go with time:; its own value is how many seconds it shows" },
		{ by_image && given[INLINE] && !given[PP_OPTION_FOCUS] && !given[PP_OPTION_IGNORE],
		  "--inline needs --symbols" },
		{ differential && given[XML], "a differential has no XML form; use --json" },
		{ differential && given[DETAILS],
		  "a differential does not go with --details, as addresses change between builds" },
		{ differential && by_image, "a differential needs --symbols or --callgraph" },
		{ !has_symbols && given[SHOW_ADDRESS], "--show-address needs --symbols" },
		{ !has_symbols && given[DEBUG_INFO], "--debug-info needs --symbols" },
		{ by_image && given[ACCUMULATED], "--accumulated needs --symbols" },
		{ by_image && query->filter.include_symbols.words.count,
		  "--include-symbols needs --symbols" },
		{ by_image && query->filter.exclude_symbols.words.count,
		  "--exclude-symbols needs --symbols" },
		{ !has_symbols && pp_order_has(&tool->order, PP_SORT_ADDRESS),
		  "--sort=vma needs --symbols" },
		{ (tool->grouping == PP_BY_SYMBOL || given[BY]) && given[GLOBAL_PERCENT],
		  "--global-percent is for nested rows, and plain --symbols has none" },
	};

	OP_TRY(check_conflicts(given));
	return pp_check_rules(rules, OP_COUNT_OF(rules));
}

static void settle_groups(struct opreport *tool)
{
	struct pp_query *query = &tool->command.query;
	const struct pp_keys *keys = &query->layout.keys;

	query->layout.merge |= PP_MERGE_CPU | PP_MERGE_TGID;
	query->detail.tasks = pp_keys_have(keys, PP_KEY_PROCESS) ||
			      pp_keys_have(keys, PP_KEY_THREAD) || pp_keys_have(keys, PP_KEY_CPU);
	query->detail.contexts =
		pp_keys_have(keys, PP_KEY_COMM) || pp_keys_have(keys, PP_KEY_CGROUP);
	/* The host is known of a run, so the runs stay apart. */
	if (pp_keys_have(keys, PP_KEY_HOST))
		query->timeline.wanted = query->timeline.counts_runs = true;
	if (pp_keys_need_lines(keys)) {
		query->detail.lines = true;
		query->detail.without_addresses = false;
		/* A line's total has the code that was inlined there. */
		query->detail.inlined |= tool->command.given[TOTAL];
	}
}

/* For --total, --diff and --ratio. */
static void settle_costs(struct opreport *tool)
{
	const bool *given = tool->command.given;
	struct pp_query *query = &tool->command.query;

	if (given[TOTAL]) {
		query->detail.depth = PP_DEPTH_STACKS;
		query->detail.is_flat_view = true;
	}
	if (given[DIFF] || given[RATIO])
		query->layout.merge |= PP_MERGE_CPU | PP_MERGE_TGID;
	if (!given[DIFF] || given[HTML])
		return;
	query->timeline.wanted = query->timeline.counts_runs = true;
	if (!given[PP_OPTION_THRESHOLD] && !given[TREE])
		tool->command.threshold = DIFF_THRESHOLD;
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
	} else if (given[BY] && !given[SYMBOLS]) {
		tool->grouping = PP_BY_GROUP;
	} else if (given[SYMBOLS] || given[XML] || given[LIVE] || given[FAIL_ON_REGRESSION] ||
		   given[TOTAL] || given[DIFF] || given[TIMELINE]) {
		tool->grouping = PP_BY_SYMBOL;
	} else {
		tool->grouping = PP_BY_IMAGE;
		query->detail.depth = given[INLINE] ? PP_DEPTH_SYMBOLS : PP_DEPTH_IMAGES;
	}
	query->detail.inlined = given[INLINE];
	query->timeline.wanted = given[HTML] || given[CONFIDENCE] || given[FAIL_ON_REGRESSION];
	query->timeline.shown = given[HTML];
	/* A fleet's sums, which make a long range affordable, know nothing of threads. */
	query->detail.tasks = given[HTML] && !query->loader;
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
	query->detail.lines = given[DETAILS] && given[DEBUG_INFO];
	query->verbosity.has_heading = pp_output_is_terminal() && !given[PP_OPTION_OUTPUT_FILE] &&
				       !given[NO_HEADER] && !given[XML] && !given[JSON] &&
				       !given[HTML] && !tool->command.specs.differential;
	if (given[TIMELINE]) {
		query->timeline.wanted = query->timeline.shown = query->timeline.on_grid = true;
		query->layout.merge |= PP_MERGE_CPU | PP_MERGE_TGID;
	}
	settle_costs(tool);
	if (given[BY])
		settle_groups(tool);
	tool->order.reverse = given[REVERSE_SORT];
	tool->order.long_names = given[LONG_FILENAMES];
	if (given[XML])
		tool->order = (struct pp_order){ .all_columns = true };
}

/* popt would take the first word of the specification for an optional value. */
static void spell_out_defaults(char **argv)
{
	for (char **word = argv; *word && strcmp(*word, "--") != 0; word++) {
		if (!strcmp(*word, "--tree"))
			*word = (char *)"--tree=callees";
		else if (!strcmp(*word, "--live"))
			*word = (char *)"--live=5";
		else if (!strcmp(*word, "--ratio"))
			*word = (char *)"--ratio=/";
	}
}

/* Without braces, --diff compares with the session that the last recording has replaced. */
static struct op_error *parse_specs(struct pp_command *command)
{
	static const char *const sides[] = { "{", "session:previous", "}", "{}", NULL };
	OP_SCOPED(op_vector_deinit) OP_VECTOR(const char *) words = { 0 };
	bool has_braces = false;

	for (const char *const *word = command->options.arguments; *word; word++) {
		has_braces |= !strcmp(*word, "{") || !strcmp(*word, "}") || !strcmp(*word, "{}");
		OP_TRY(op_vector_push(&words, *word));
	}
	if (has_braces || !command->given[DIFF])
		return pp_specs_parse(&command->specs, command->options.arguments);
	if (command->query.loader)
		return op_error_create(
			OP_ERROR_INVALID,
			"--diff on a fleet needs both sides, such as '{ label:release=1 } { label:release=2 }'");
	op_vector_for_each(word, &words)
		if (op_perf_is_recording(*word))
			return op_error_create(
				OP_ERROR_INVALID,
				"--diff on perf's files needs both sides, such as '{ old.data } { new.data }'");
	for (size_t i = 0; i < OP_COUNT_OF(sides); i++)
		OP_TRY(op_vector_push(&words, sides[i]));
	return pp_specs_parse(&command->specs, words.items);
}

struct op_error *opreport_parse(struct opreport *tool, int argc, char **argv)
{
	static const struct cli_syntax syntax = { .table = options,
						  .usage = "[OPTION...] [SPECIFICATION]",
						  .handle = handle_option };

	spell_out_defaults(argv);
	OP_TRY(pp_command_parse(&tool->command, &syntax, argc, argv, tool));
	if (tool->command.given[PP_OPTION_VERSION])
		return NULL;
	OP_TRY(parse_specs(&tool->command));
	/* A tree has total costs anyway. */
	tool->command.given[TOTAL] |= tool->sorts_by_total && !tool->command.given[TREE];
	settle_options(tool);
	return check_options(tool);
}
