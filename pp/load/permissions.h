/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * What another user may do with a file, going by the modes and access control lists along its whole
 * path. The kernel could answer this only for root, who can take on that user's ids.
 */
#ifndef OP_PP_LOAD_PERMISSIONS_H
#define OP_PP_LOAD_PERMISSIONS_H

#include <stdbool.h>
#include <sys/stat.h>

#include "libop/base/vector.h"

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

#endif
