/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * The files that this command has read, and who else may read them. The inputs are sessions,
 * images, debug files and sources. They decide how private the command's output is, and the output
 * may overwrite none of them.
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

/* An unknown user in the listed groups, who may do only what every such user may. */
#define PP_ANY_USER ((uid_t)-1)

struct pp_user {
	uid_t id;
	OP_VECTOR(gid_t) groups;
};

/* With the groups that the account has. An id without an account has none. */
OP_MUST_CHECK struct op_error *pp_user_init(struct pp_user *user, uid_t id);
void pp_user_deinit(struct pp_user *user);

/*
 * Whether `path` leads to the file that `status` describes, and the user may reach that file and
 * use it as `wanted`, a sum of R_OK and W_OK. With a `top`, the file must lie below that folder,
 * and the folders above `top` do not count.
 */
bool pp_user_may(const struct pp_user *user, int wanted, const char *top, const char *path,
		 const struct stat *status);

/*
 * Debug information can name any file as a source, such as /etc/shadow. So a source is read only
 * with the rights of the image's builders: all who could have written it or one of its debug files.
 */
struct pp_builders {
	const struct pp_image *image;
	/* Root and the user of this command are left out. */
	OP_VECTOR(struct pp_user) users;
};

/* Goes by the files that were read for the image. It needs a deinit even after a failure. */
OP_MUST_CHECK struct op_error *pp_builders_init(struct pp_builders *builders,
						const struct pp_image *image);
void pp_builders_deinit(struct pp_builders *builders);

/*
 * Fails, with the reason, unless every builder may read the file or the image's archive holds it.
 * `sysroot` may be NULL.
 */
OP_MUST_CHECK struct op_error *pp_builders_check(const struct pp_builders *builders,
						 const char *sysroot, const char *path,
						 const struct stat *status);

#endif
