/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The options and the specification that the report tools share. */
#ifndef OP_PP_CMD_COMMAND_H
#define OP_PP_CMD_COMMAND_H

#include "cli/options.h"
#include "pp/fleet/fleet.h"
#include "pp/load/sources.h"
#include "pp/view/output.h"

enum pp_option {
	PP_OPTION_SESSION_DIR = 1,
	PP_OPTION_IMAGE_PATH,
	PP_OPTION_ROOT,
	PP_OPTION_VMLINUX,
	PP_OPTION_KALLSYMS,
	PP_OPTION_VERBOSE,
	PP_OPTION_VERSION,
	PP_OPTION_INCLUDE_SYMBOLS,
	PP_OPTION_EXCLUDE_SYMBOLS,
	PP_OPTION_THRESHOLD,
	PP_OPTION_MERGE,
	PP_OPTION_SEPARATE,
	PP_OPTION_EXCLUDE_DEPENDENT,
	PP_OPTION_DEMANGLE,
	PP_OPTION_COLOUR,
	PP_OPTION_NO_PAGER,
	PP_OPTION_FLEET,
	PP_OPTION_CREDENTIALS,
	PP_OPTION_CA_FILE,
	PP_OPTION_OUTPUT_FILE,
	PP_OPTION_SEARCH_DIRS,
	PP_OPTION_TIMEOUT,
	PP_OPTION_FOCUS,
	PP_OPTION_IGNORE,
	PP_OPTION_CHARGE,
	PP_OPTION_HIDE_KERNEL,
	PP_OPTION_WIDTH,
	/* A tool numbers its own from here. */
	PP_OPTION_OWN,
	PP_MOST_OPTIONS = 96,
};

/* Options for every tool, and for those that print a report, read stacks or read a fleet. */
extern const struct poptOption pp_session_options[];
extern const struct poptOption pp_view_options[];
extern const struct poptOption pp_stack_options[];
extern const struct poptOption pp_fleet_options[];

#define PP_INCLUDE_OPTIONS(table, heading)                                         \
	{                                                                          \
		NULL, 0, POPT_ARG_INCLUDE_TABLE, (void *)(table), 0, heading, NULL \
	}

/* All zeros before pp_command_parse(), and needs pp_command_deinit() even after a failure. */
struct pp_command {
	struct cli_options options;
	/* By option: whether it was given, and its last value or NULL. */
	bool given[PP_MOST_OPTIONS];
	const char *values[PP_MOST_OPTIONS];
	struct pp_query query;
	struct pp_specs specs;
	/* Becomes the query's loader when --fleet gives it a URL. */
	struct pp_fleet_loader fleet;
	struct pp_sources sources;
	struct pp_output output;
	double threshold;
	/* The command line and the words of --merge, for the reports that repeat them. */
	struct op_buffer line;
	struct pp_list merged;
	/* For the options from PP_OPTION_OWN. */
	cli_option_handler *handle;
	void *state;
};

/*
 * `syntax->handle`, which may be NULL, gets each of the tool's own options before it is noted in
 * `given`. The specification is left unparsed. After PP_OPTION_VERSION nothing is left to do.
 */
OP_MUST_CHECK struct op_error *pp_command_parse(struct pp_command *command,
						const struct cli_syntax *syntax, int argc,
						char **argv, void *state);
void pp_command_deinit(struct pp_command *command);

/* Reads a number from `least` to 100, which a percent sign may follow. */
bool pp_parse_percent(const char *text, double least, double *percent);

/* A rule on which options go together, and whether the command line breaks it. */
struct pp_rule {
	bool broken;
	const char *message;
};

OP_MUST_CHECK struct op_error *pp_check_rules(const struct pp_rule *rules, size_t count);

/* For a tool that makes no differentials. */
OP_MUST_CHECK struct op_error *pp_command_parse_one_spec(struct pp_command *command);

/* Fails for a term that only a fleet can answer, unless --fleet was given. */
OP_MUST_CHECK struct op_error *pp_command_check_spec(const struct pp_command *command,
						     const struct pp_spec *spec);

/* Loads a model by the command's query, and counts its sessions among the command's inputs. */
OP_MUST_CHECK struct op_error *pp_command_load(const struct pp_command *command,
					       struct pp_spec *spec, pp_arc_list *arcs,
					       struct pp_model **model);

#endif
