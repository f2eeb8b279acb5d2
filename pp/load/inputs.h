/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * The files that this command has read: sessions, images, debug files and sources. They decide how
 * private its output is, and none of them may be overwritten by it.
 */
#ifndef OP_PP_LOAD_INPUTS_H
#define OP_PP_LOAD_INPUTS_H

#include <sys/stat.h>

#include "pp/model/model.h"

struct pp_input {
	/* Empty for a file that was downloaded. */
	const char *path;
	/* Of the file that was opened, whatever the path leads to by now. */
	struct stat status;
	/* The image that it is, or whose debug information it holds. Or NULL. */
	const struct op_stored_image *image;
};

typedef OP_VECTOR(struct pp_input) pp_input_list;

const pp_input_list *pp_inputs(void);

/* The path is copied. */
OP_MUST_CHECK struct op_error *pp_inputs_add(struct pp_input input);

/* A file, or a folder with all that is in it. */
OP_MUST_CHECK struct op_error *pp_inputs_add_samples(const char *path);
OP_MUST_CHECK struct op_error *pp_inputs_add_sessions(const struct pp_sessions *sessions);

/*
 * The most permissions that an output may have: all if everyone can read every input, and else
 * only its owner's. The samples must have been added, or the answer is the latter.
 */
mode_t pp_inputs_output_permissions(void);

/* Fails if `status` describes an input. `path` is for the message. */
OP_MUST_CHECK struct op_error *pp_inputs_protect(const char *path, const struct stat *status);

#endif
