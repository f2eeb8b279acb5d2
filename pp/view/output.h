/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Where a report goes. Views write to stdout, which may lead to a file or a pager. Some commands
 * fill an output tree instead: a directory in which sessions and debug information choose the
 * names. All output is as private as the command's inputs, so those must have been read before.
 */
#ifndef OP_PP_VIEW_OUTPUT_H
#define OP_PP_VIEW_OUTPUT_H

#include <stdbool.h>

#include "cli/output_path.h"
#include "libop/base/buffer.h"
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
	/* Replaces the terminal's width, also in a pipe. 0 shortens nothing. */
	bool has_width;
	uint64_t width;
	/* The file is read while it grows, so it replaces an older one from the start. */
	bool streams;
};

/* The first call of main(): a closed pipe then ends the program quietly. */
void pp_output_prepare(void);

/* Call it once all inputs are read, since a file is made as private as they are. */
OP_MUST_CHECK struct op_error *pp_output_begin(const struct pp_output *output);

/* False until the output has begun. */
bool pp_output_is_coloured(void);

/* How many characters a line should have at most, or 0 for any. 0 until the output has begun. */
size_t pp_output_width(void);

/* For a view that stays on the screen, whose size may have changed. */
void pp_output_measure(const struct pp_output *output);

/* Whether the output that has begun goes to a terminal, perhaps through a pager. */
bool pp_output_is_on_screen(void);

/* Whether stdout is a terminal that knows escape sequences. */
bool pp_output_is_terminal(void);

/*
 * The last call of main(): as cli_finish(), and then waits for the pager. Only a report that was
 * written whole replaces an older file.
 */
int pp_output_finish(struct op_error *error);

/* Makes the directory, if need be, and opens it. */
OP_MUST_CHECK struct op_error *pp_output_tree_open(const char *directory, int *tree);

/* Makes the folders that `path` has below `tree`. Neither ".." nor a link leads out of the tree. */
OP_MUST_CHECK struct op_error *pp_output_tree_enter(int tree, const char *path,
						    struct cli_output_place *place);

/* Writes a file `name` into `folder`, which is empty and closed to all others. */
typedef struct op_error *pp_file_maker(const void *state, const char *folder, const char *name);

/*
 * For a library that writes by path and chooses the mode itself. Its file moves to `place` when it
 * is whole and has the right owner and mode. `folder_path` names the place's folder.
 */
OP_MUST_CHECK struct op_error *pp_output_tree_make(const struct cli_output_place *place,
						   const char *folder_path, pp_file_maker *make,
						   const void *state);

/* Replaces the content of `packed`. Fails if `plain` ran out of memory. */
OP_MUST_CHECK struct op_error *pp_gzip(const struct op_buffer *plain, struct op_buffer *packed);

#endif
