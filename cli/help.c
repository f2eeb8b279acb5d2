// SPDX-License-Identifier: GPL-2.0-or-later
#include "cli/help.h"

#include <errno.h>
#include <stdbool.h>
#include <string.h>

#define WIDTH 79
#define DESCRIPTION_COLUMN 28

/* `column` is where the line has come to. */
static void print_wrapped(const char *text, int column, int indent, FILE *stream)
{
	for (bool is_first = true; *(text += strspn(text, " ")); is_first = false) {
		int length = (int)strcspn(text, " ");

		if (!is_first && column + 1 + length > WIDTH)
			column = fprintf(stream, "\n%*s", indent, "") - 1;
		else if (!is_first)
			column += fprintf(stream, " ");
		column += fprintf(stream, "%.*s", length, text);
		text += length;
	}
	fputc('\n', stream);
}

static void print_option(const struct poptOption *option, FILE *stream)
{
	bool is_optional = option->argInfo & POPT_ARGFLAG_OPTIONAL;
	int column = option->shortName ? fprintf(stream, "  -%c%s", option->shortName,
						 option->longName ? ", " : "") :
					 fprintf(stream, "      ");

	if (option->longName)
		column += fprintf(stream, "--%s", option->longName);
	if (option->argDescrip)
		column += fprintf(stream, is_optional ? "[=%s]" : "=%s", option->argDescrip);
	if (!option->descrip) {
		fputc('\n', stream);
		return;
	}
	if (column + 2 > DESCRIPTION_COLUMN)
		column = fprintf(stream, "\n") - 1;
	fprintf(stream, "%*s", DESCRIPTION_COLUMN - column, "");
	print_wrapped(option->descrip, DESCRIPTION_COLUMN, DESCRIPTION_COLUMN, stream);
}

static bool is_table(const struct poptOption *option)
{
	return (option->argInfo & POPT_ARG_MASK) == POPT_ARG_INCLUDE_TABLE;
}

/* NOLINTNEXTLINE(misc-no-recursion): the tables are the program's own, and nest once or twice. */
static void print_table(const struct poptOption *table, FILE *stream)
{
	const struct poptOption *end = table;

	for (; end->longName || end->shortName || end->arg; end++)
		if ((end->longName || end->shortName) && !(end->argInfo & POPT_ARGFLAG_DOC_HIDDEN))
			print_option(end, stream);
	for (const struct poptOption *option = table; option < end; option++) {
		if (!is_table(option) || (option->argInfo & POPT_ARGFLAG_DOC_HIDDEN))
			continue;
		if (option->descrip) {
			fputc('\n', stream);
			print_wrapped(option->descrip, 0, 0, stream);
		}
		print_table(option->arg, stream);
	}
}

void cli_help_print(const struct poptOption *table, const char *usage, FILE *stream)
{
	int column = fprintf(stream, "Usage: %s ", program_invocation_short_name);

	print_wrapped(usage ? usage : "[OPTION...]", column, column, stream);
	print_table(table, stream);
}
