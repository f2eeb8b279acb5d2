/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Command lines, through popt. */
#ifndef OP_CLI_OPTIONS_H
#define OP_CLI_OPTIONS_H

#include <popt.h>
#include <stdint.h>

#include "libop/base/arena.h"
#include "libop/base/error.h"

struct cli_options {
	poptContext context;
	struct op_arena values;
	/* After parsing: the words that are no options, ending in NULL. Never NULL itself. */
	const char **arguments;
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

/* `what` names the option or setting in the message. */
OP_MUST_CHECK struct op_error *cli_parse_number(const char *what, const char *text, uint64_t least,
						uint64_t most, uint64_t *number);

void cli_print_version(void);

#endif
