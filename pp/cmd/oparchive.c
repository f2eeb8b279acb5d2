// SPDX-License-Identifier: GPL-2.0-or-later
#include "pp/cmd/command.h"
#include "pp/export/formats.h"

enum option {
	OUTPUT_DIRECTORY = PP_OPTION_OWN,
	LIST_FILES,
	SOURCES,
};

static const struct poptOption options[] = {
	{ "output-directory", 'o', POPT_ARG_STRING, NULL, OUTPUT_DIRECTORY, "make the archive here",
	  "DIR" },
	{ "list-files", 'l', POPT_ARG_NONE, NULL, LIST_FILES, "only list what would be copied",
	  NULL },
	{ "exclude-dependent", 'x', POPT_ARG_NONE, NULL, PP_OPTION_EXCLUDE_DEPENDENT,
	  "leave out the libraries and kernel filed under an application", NULL },
	{ "sources", 0, POPT_ARG_NONE, NULL, SOURCES, "also copy the sampled source files", NULL },
	{ "search-dirs", 0, POPT_ARG_STRING, NULL, PP_OPTION_SEARCH_DIRS,
	  "also look for sources here", "DIRS" },
	PP_INCLUDE_OPTIONS(pp_session_options, "Where to look:"),
	CLI_AUTOHELP POPT_TABLEEND
};

static struct op_error *run(int argc, char **argv)
{
	static const struct cli_syntax syntax = { .table = options,
						  .usage = "-o DIR [OPTION...] [SPECIFICATION]" };
	OP_SCOPED(pp_command_deinit) struct pp_command command = { 0 };
	OP_AUTO(pp_model_destroy) struct pp_model *model = NULL;
	const bool *given = command.given;

	OP_TRY(pp_command_parse(&command, &syntax, argc, argv, NULL));
	if (given[PP_OPTION_VERSION])
		return NULL;

	const char *directory = given[LIST_FILES] ? NULL : command.values[OUTPUT_DIRECTORY];
	const struct pp_rule rules[] = {
		{ !given[LIST_FILES] && (!directory || !*directory),
		  "name the archive with --output-directory, or give --list-files" },
		{ command.sources.search_dirs.words.count && !given[SOURCES],
		  "--search-dirs needs --sources" },
	};

	OP_TRY(pp_check_rules(rules, OP_COUNT_OF(rules)));
	OP_TRY(pp_command_parse_one_spec(&command));
	command.query.detail.depth = PP_DEPTH_STACKS;
	command.query.detail.keeps_profiles = true;
	command.query.detail.tasks = true;
	command.query.layout.merge = PP_MERGE_ALL;
	OP_TRY(pp_command_load(&command, &command.specs.current, NULL, &model));
	return pp_archive_write(&(struct pp_archive){ .directory = directory,
						      .copies_sources = given[SOURCES],
						      .sources = &command.sources,
						      .model = model,
						      .spec = &command.specs.current,
						      .filter = &command.query.filter });
}

int main(int argc, char **argv)
{
	return pp_output_finish(run(argc, argv));
}
