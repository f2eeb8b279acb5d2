// SPDX-License-Identifier: GPL-2.0-or-later
#include "libop/sandbox/accounts.h"

#include <grp.h>
#include <pwd.h>

/* Debian and systemd hand out no ids in this range, and a container with 65,536 ids has it. */
#define RECORDER_SPARE_ID 65530
#define SYMBOLIZER_SPARE_ID 65529

/* In steps of two, so that the recorder and the symbolizer never get the same id. */
static struct op_account find_spare(uid_t id)
{
	while (id > 2 && (getpwuid(id) || getgrgid(id)))
		id -= 2;
	return (struct op_account){ id, id };
}

struct op_account op_accounts_recorder(uid_t spare)
{
	const struct passwd *user = getpwnam(ACCOUNT_NAME);
	struct op_account account = { user && user->pw_uid ? user->pw_uid : spare, spare };
	const struct group *group = getgrnam(ACCOUNT_NAME);

	/* The user's own group could be one that everybody is in. */
	if (group)
		account.group = group->gr_gid;
	return account;
}

uid_t op_accounts_spare_recorder(void)
{
	return find_spare(RECORDER_SPARE_ID).user;
}

struct op_account op_accounts_symbolizer(void)
{
	return find_spare(SYMBOLIZER_SPARE_ID);
}

uid_t op_accounts_invoking_user(void)
{
	struct op_account invoker;

	return op_privilege_find_invoker(&invoker) ? invoker.user : NO_USER;
}
