/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Giving up root before reading what other users wrote. */
#ifndef OP_BASE_PRIVILEGE_H
#define OP_BASE_PRIVILEGE_H

#include <sys/types.h>

#include "libop/base/error.h"

struct op_account {
	uid_t user;
	gid_t group;
};

/* `oprofile` where it exists, else `nobody`, else the kernel's overflow id. */
struct op_account op_privilege_account(void);

/* Becomes that account for good, with no other groups. Anyone but root stays who they are. */
OP_MUST_CHECK struct op_error *op_privilege_drop(void);

#endif
