/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Giving up root before reading what other users wrote. */
#ifndef OP_BASE_PRIVILEGE_H
#define OP_BASE_PRIVILEGE_H

#include <stdbool.h>
#include <sys/types.h>

#include "libop/base/error.h"

#define NO_USER ((uid_t)-1)

struct op_account {
	uid_t user;
	gid_t group;
};

/* Whether this process is root, or has a capability. */
bool op_privilege_is_held(void);

/* Whether root runs this through sudo, and for whom. An unknown group is (gid_t)-1. */
bool op_privilege_find_invoker(struct op_account *invoker);

/*
 * Gives up all capabilities, and gaining any. Root also becomes that account for good, with no
 * other groups; anyone else stays who they are. The process must have a single thread.
 */
OP_MUST_CHECK struct op_error *op_privilege_become(struct op_account account);

/* Becomes `nobody`, or the kernel's overflow id where there is no such account. */
OP_MUST_CHECK struct op_error *op_privilege_drop(void);

#endif
