/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Where a report goes: views write to stdout, and this makes that a file, a pager or neither. */
#ifndef OP_PP_VIEW_OUTPUT_H
#define OP_PP_VIEW_OUTPUT_H

#include <stdbool.h>

#include "libop/base/error.h"

enum pp_colour {
	PP_COLOUR_AUTO,
	PP_COLOUR_ALWAYS,
	PP_COLOUR_NEVER,
};

struct pp_output {
	/* The file to write, or NULL for stdout. */
	const char *path;
	enum pp_colour colour;
	bool no_pager;
	/* The file is read while it grows, so it replaces an older one from the start. */
	bool streams;
};

/* The first call of main(): a closed pipe then ends the program quietly. */
void pp_output_prepare(void);

/* Call it once all inputs are read, since a file is made as private as they are. */
OP_MUST_CHECK struct op_error *pp_output_begin(const struct pp_output *output, bool *coloured);

/* Whether stdout is a terminal that knows escape sequences. */
bool pp_output_is_terminal(void);

/*
 * The last call of main(): as cli_finish(), and then waits for the pager. Only a report that was
 * written whole replaces an older file.
 */
int pp_output_finish(struct op_error *error);

#endif
