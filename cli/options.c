// SPDX-License-Identifier: GPL-2.0-or-later
#include "cli/options.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>

#include "cli/help.h"
#include "cli/message.h"
#include "libop/base/text.h"

const struct poptOption cli_help_options[] = {
	{ "help", '?', POPT_ARG_NONE, NULL, CLI_OPTION_HELP_AND_EXIT, "show this", NULL },
	{ "usage", 0, POPT_ARG_NONE, NULL, CLI_OPTION_USAGE_AND_EXIT, "show the options in brief",
	  NULL },
	POPT_TABLEEND
};

static struct op_error *handle_option(struct cli_options *options, const struct cli_syntax *syntax,
				      int option, void *state)
{
	OP_AUTO_FREE char *given = poptGetOptArg(options->context);
	const char *value = given ? op_arena_strdup(&options->values, given) : NULL;

	if (given && !value)
		return op_error_no_memory();
	if (option < CLI_OPTION_VERSION)
		return syntax->handle(state, option, value);
	options->question = option;
	if (option < CLI_OPTION_HELP_AND_EXIT)
		return NULL;
	options->question = option == CLI_OPTION_HELP_AND_EXIT ? CLI_OPTION_HELP : CLI_OPTION_USAGE;
	cli_options_answer(options);
	exit(cli_finish(NULL, EXIT_FAILURE));
}

struct op_error *cli_options_parse(struct cli_options *options, const struct cli_syntax *syntax,
				   int argc, char **argv, void *state)
{
	static const char *no_arguments[] = { NULL };
	unsigned int flags = syntax->takes_command ? POPT_CONTEXT_POSIXMEHARDER : 0;
	int option;

	options->arguments = no_arguments;
	options->table = syntax->table;
	options->usage = syntax->usage;
	options->context = poptGetContext(NULL, argc, (const char **)argv, syntax->table,
					  flags | POPT_CONTEXT_NO_EXEC);
	if (!options->context)
		return op_error_no_memory();
	if (syntax->usage)
		poptSetOtherOptionHelp(options->context, syntax->usage);
	while ((option = poptGetNextOpt(options->context)) > 0)
		OP_TRY(handle_option(options, syntax, option, state));
	if (option < -1)
		return op_error_create(OP_ERROR_INVALID, "%s: %s; see '%s --help'",
				       poptBadOption(options->context, POPT_BADOPTION_NOALIAS),
				       poptStrerror(option), program_invocation_short_name);

	const char **arguments = poptGetArgs(options->context);

	if (arguments)
		options->arguments = arguments;
	return NULL;
}

void cli_options_deinit(struct cli_options *options)
{
	poptFreeContext(options->context);
	op_arena_deinit(&options->values);
	*options = (struct cli_options){ 0 };
}

bool cli_options_answer(const struct cli_options *options)
{
	if (options->question == CLI_OPTION_VERSION)
		cli_print_version();
	else if (options->question == CLI_OPTION_HELP)
		cli_help_print(options->table, options->usage, stdout);
	else if (options->question == CLI_OPTION_USAGE)
		poptPrintUsage(options->context, stdout, 0);
	return options->question;
}

struct op_error *cli_options_refuse_arguments(const struct cli_options *options)
{
	if (!*options->arguments)
		return NULL;
	return op_error_create(OP_ERROR_INVALID, "'%s' is not an option; see '%s --help'",
			       *options->arguments, program_invocation_short_name);
}

struct op_error *cli_parse_number(const char *what, const char *text, uint64_t least, uint64_t most,
				  uint64_t *number)
{
	uint64_t parsed;

	if (!op_text_to_u64(text, op_text_after(text, "0x") ? 16 : 10, &parsed) || parsed < least ||
	    parsed > most)
		return op_error_create(OP_ERROR_INVALID,
				       "%s takes a whole number from %" PRIu64 " to %" PRIu64
				       ", not '%s'",
				       what, least, most, text);
	*number = parsed;
	return NULL;
}

void cli_print_version(void)
{
	printf("%s: %s\n", program_invocation_short_name, PACKAGE_STRING);
}
