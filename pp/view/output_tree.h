/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * An output directory, in which sessions and debug information choose the names. All that is made
 * in it is as private as the command's inputs, so those must all have been read before.
 */
#ifndef OP_PP_VIEW_OUTPUT_TREE_H
#define OP_PP_VIEW_OUTPUT_TREE_H

#include "cli/output_path.h"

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

#endif
