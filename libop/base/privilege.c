// SPDX-License-Identifier: LGPL-2.1-or-later
#include "libop/base/privilege.h"

#include <errno.h>
#include <grp.h>
#include <linux/capability.h>
#include <pwd.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "libop/base/text.h"

#define OVERFLOW_ID 65534

struct capabilities {
	struct __user_cap_header_struct header;
	struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3];
};

bool op_privilege_is_held(void)
{
	struct capabilities own = { .header.version = _LINUX_CAPABILITY_VERSION_3 };

	return geteuid() == 0 || (syscall(SYS_capget, &own.header, own.sets) == 0 &&
				  (own.sets[0].permitted || own.sets[1].permitted));
}

static uint32_t id_in_environment(const char *variable)
{
	const char *text = getenv(variable);
	uint64_t id;

	return text && op_text_to_u64(text, 10, &id) && id < UINT32_MAX ? (uint32_t)id : UINT32_MAX;
}

bool op_privilege_find_invoker(struct op_account *invoker)
{
	uint32_t user = id_in_environment("SUDO_UID");

	if (getuid() != 0 || !user || user == UINT32_MAX)
		return false;
	*invoker = (struct op_account){ user, id_in_environment("SUDO_GID") };
	return true;
}

static struct op_error *change_ids(struct op_account account)
{
	if (setresgid(account.group, account.group, account.group) < 0) {
		/* The root of a user namespace with one id is an ordinary user already. */
		if (errno == EINVAL)
			return NULL;
		return op_error_from_errno(errno, "cannot become group %u", account.group);
	}
	/* A user namespace with one id may also forbid changing the groups. */
	if ((setgroups(0, NULL) < 0 && account.user) ||
	    setresuid(account.user, account.user, account.user) < 0)
		return op_error_from_errno(errno, "cannot become user %u", account.user);
	return NULL;
}

struct op_error *op_privilege_become(struct op_account account)
{
	struct capabilities none = { .header.version = _LINUX_CAPABILITY_VERSION_3 };

	if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0)
		return op_error_from_errno(errno, "cannot give up gaining privileges");
	/* Ends after the last capability, or at once if the bounding set may not be shrunk. */
	for (unsigned long capability = 0; prctl(PR_CAPBSET_DROP, capability, 0, 0, 0) == 0;)
		capability++;
	if (geteuid() == 0)
		OP_TRY(change_ids(account));
	if (syscall(SYS_capset, &none.header, none.sets) < 0)
		return op_error_from_errno(errno, "cannot give up capabilities");
	return NULL;
}

struct op_error *op_privilege_drop(void)
{
	const struct passwd *entry = geteuid() == 0 ? getpwnam("nobody") : NULL;

	if (!entry || !entry->pw_uid)
		return op_privilege_become((struct op_account){ OVERFLOW_ID, OVERFLOW_ID });
	return op_privilege_become((struct op_account){ entry->pw_uid, entry->pw_gid });
}
