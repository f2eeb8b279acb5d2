// SPDX-License-Identifier: GPL-2.0-or-later
#include "pp/cmd/command.h"
#include "pp/export/formats.h"

enum option {
	OUTPUT_DIRECTORY = PP_OPTION_OWN,
	LIST_FILES,
	SOURCES,
	SEARCH_DIRS,
};

static const struct poptOption options[] = {
	{ "output-directory", 'o', POPT_ARG_STRING, NULL, OUTPUT_DIRECTORY, "make the archive here",
	  "DIR" },
	{ "list-files", 'l', POPT_ARG_NONE, NULL, LIST_FILES, "only list what would be copied",
	  NULL },
	{ "exclude-dependent", 'x', POPT_ARG_NONE, NULL, PP_OPTION_EXCLUDE_DEPENDENT,
	  "leave out the libraries and kernel filed under an application", NULL },
	{ "sources", 0, POPT_ARG_NONE, NULL, SOURCES, "also copy the sampled source files", NULL },
	{ "search-dirs", 0, POPT_ARG_STRING, NULL, SEARCH_DIRS, "also look for sources here",
	  "DIRS" },
	PP_INCLUDE_OPTIONS(pp_session_options, "Where to look:"),
	POPT_AUTOHELP POPT_TABLEEND
};

struct oparchive {
	struct pp_command command;
	struct pp_archive archive;
	struct pp_sources sources;
	bool lists;
};

static void oparchive_deinit(struct oparchive *tool)
{
	pp_sources_deinit(&tool->sources);
	pp_model_destroy(tool->archive.model);
	pp_command_deinit(&tool->command);
}

static struct op_error *handle_option(void *state, int option, const char *value)
{
	struct oparchive *tool = state;

	if (option == OUTPUT_DIRECTORY)
		tool->archive.directory = value;
	else if (option == LIST_FILES)
		tool->lists = true;
	else if (option == SOURCES)
		tool->archive.sources = &tool->sources;
	else
		return pp_list_split(&tool->sources.search_dirs, value);
	return NULL;
}

static struct op_error *run(int argc, char **argv)
{
	static const struct cli_syntax syntax = { .table = options,
						  .usage = "-o DIR [OPTION...] [SPECIFICATION]",
						  .handle = handle_option };
	OP_SCOPED(oparchive_deinit) struct oparchive tool = { 0 };
	struct pp_archive *archive = &tool.archive;
	struct pp_query *query = &tool.command.query;

	OP_TRY(pp_command_parse(&tool.command, &syntax, argc, argv, &tool));
	if (tool.command.done)
		return NULL;

	const struct pp_rule rules[] = {
		{ !tool.lists && (!archive->directory || !*archive->directory),
		  "name the archive with --output-directory, or give --list-files" },
		{ tool.sources.search_dirs.words.count && !archive->sources,
		  "--search-dirs needs --sources" },
	};

	OP_TRY(pp_check_rules(rules, OP_COUNT_OF(rules)));
	OP_TRY(pp_command_parse_one_spec(&tool.command));
	if (tool.lists)
		archive->directory = NULL;
	query->detail.depth = PP_DEPTH_STACKS;
	query->layout.merge = PP_MERGE_ALL;
	tool.sources.search = &query->search;
	archive->filter = &query->filter;
	archive->spec = &tool.command.specs.current;
	OP_TRY(pp_command_load(&tool.command, archive->spec, NULL, &archive->model));
	return pp_archive_write(archive);
}

int main(int argc, char **argv)
{
	return pp_output_finish(run(argc, argv));
}
