/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The ids that the recorder and the symbolizer take when root starts them. */
#ifndef OP_SANDBOX_ACCOUNTS_H
#define OP_SANDBOX_ACCOUNTS_H

#include "libop/base/privilege.h"

#define ACCOUNT_NAME "oprofile"

/*
 * An id that no account has, which is the recorder's until its account is made. Never `nobody`,
 * which other programs share, and which would then own the session.
 */
uid_t op_accounts_spare_recorder(void);
/* The user and the group `oprofile`, each as far as it exists, or else `spare`. */
struct op_account op_accounts_recorder(uid_t spare);

/* Another id that no account has, so that a symbolizer can touch nothing of the recorder's. */
struct op_account op_accounts_symbolizer(void);

/* The user who ran sudo, or NO_USER. */
uid_t op_accounts_invoking_user(void);

#endif
