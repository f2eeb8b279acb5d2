/* SPDX-License-Identifier: GPL-2.0-or-later */
/* --help. popt's own starts every description behind the longest option, which leaves no room. */
#ifndef OP_CLI_HELP_H
#define OP_CLI_HELP_H

#include <popt.h>
#include <stdio.h>

/* In lines of at most 80 columns. `usage` follows the program's name, and may be NULL. */
void cli_help_print(const struct poptOption *table, const char *usage, FILE *stream);

#endif
