// SPDX-License-Identifier: LGPL-2.1-or-later
#include "libop/base/privilege.h"

#include <errno.h>
#include <grp.h>
#include <pwd.h>
#include <sys/prctl.h>

#define OVERFLOW_ID 65534

struct op_account op_privilege_account(void)
{
	const struct passwd *entry = getpwnam("oprofile");

	if (!entry || !entry->pw_uid)
		entry = getpwnam("nobody");
	if (!entry || !entry->pw_uid)
		return (struct op_account){ OVERFLOW_ID, OVERFLOW_ID };
	return (struct op_account){ entry->pw_uid, entry->pw_gid };
}

struct op_error *op_privilege_drop(void)
{
	if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0)
		return op_error_from_errno(errno, "cannot give up gaining privileges");
	if (geteuid() != 0)
		return NULL;

	struct op_account account = op_privilege_account();

	if (setresgid(account.group, account.group, account.group) < 0) {
		/* The root of a user namespace with one id is an ordinary user already. */
		if (errno == EINVAL)
			return NULL;
		return op_error_from_errno(errno, "cannot become group %u", account.group);
	}
	if (setgroups(0, NULL) < 0 || setresuid(account.user, account.user, account.user) < 0)
		return op_error_from_errno(errno, "cannot become user %u", account.user);
	return NULL;
}
