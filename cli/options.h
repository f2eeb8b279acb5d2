/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Command lines, through popt. */
#ifndef OP_CLI_OPTIONS_H
#define OP_CLI_OPTIONS_H

#include <popt.h>
#include <stdint.h>

#include "libop/base/arena.h"
#include "libop/base/error.h"

/* The `val` of options that ask about the command itself. They never reach its handler. */
enum {
	CLI_OPTION_VERSION = 1 << 16,
	CLI_OPTION_HELP,
	CLI_OPTION_USAGE,
	CLI_OPTION_HELP_AND_EXIT,
	CLI_OPTION_USAGE_AND_EXIT,
};

/* In place of POPT_AUTOHELP: --help and --usage, which print their answer and exit. */
extern const struct poptOption cli_help_options[];
#define CLI_AUTOHELP \
	{ NULL, 0, POPT_ARG_INCLUDE_TABLE, (void *)cli_help_options, 0, "Help options:", NULL },

struct cli_options {
	poptContext context;
	/* Those of the struct cli_syntax. */
	const struct poptOption *table;
	const char *usage;
	struct op_arena values;
	/* After parsing: the words that are no options, ending in NULL. Never NULL itself. */
	const char **arguments;
	/* The last of the CLI_OPTION_ options that was given, or 0. */
	int question;
};

/*
 * Called for each option whose table row has a `val`. `value` is NULL for an option without one,
 * and otherwise lives as long as the struct cli_options.
 */
typedef struct op_error *cli_option_handler(void *state, int option, const char *value);

struct cli_syntax {
	const struct poptOption *table;
	/* What follows the program's name in the usage line. */
	const char *usage;
	/* The first word that is no option ends the options, as it starts another command. */
	_Bool takes_command;
	cli_option_handler *handle;
};

/* `options` starts as zeros, and needs cli_options_deinit() even after a failure. */
OP_MUST_CHECK struct op_error *cli_options_parse(struct cli_options *options,
						 const struct cli_syntax *syntax, int argc,
						 char **argv, void *state);
void cli_options_deinit(struct cli_options *options);

/* Prints the version, help or usage, if that was asked for. The command then does no more. */
bool cli_options_answer(const struct cli_options *options);

/* Fails if there is a word that is no option. */
OP_MUST_CHECK struct op_error *cli_options_refuse_arguments(const struct cli_options *options);

/* `what` names the option or setting in the message. */
OP_MUST_CHECK struct op_error *cli_parse_number(const char *what, const char *text, uint64_t least,
						uint64_t most, uint64_t *number);

void cli_print_version(void);

#endif
