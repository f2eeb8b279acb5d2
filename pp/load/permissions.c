// SPDX-License-Identifier: GPL-2.0-or-later
/*
 * What another user may do with a file, going by the modes and access control lists along its whole
 * path. The kernel could answer this only for root, who can take on that user's ids.
 */
#include "pp/load/inputs.h"

#include <errno.h>
#include <grp.h>
#include <limits.h>
#include <linux/posix_acl.h>
#include <pwd.h>
#include <sys/xattr.h>

#include "libop/base/cursor.h"
#include "libop/base/file.h"

/* Room for 500 entries. A longer list permits nothing here. */
#define MOST_LIST_BYTES 4096

/* What the entries of an access control list say of one kind of access, apart from the owner's. */
struct verdict {
	bool names_user, user_may;
	bool names_group, group_may;
	/* Of all the entries for users and groups, whoever they name. */
	bool one_may_not;
	bool masked;
	bool others_may;
};

struct op_error *pp_user_init(struct pp_user *user, uid_t id)
{
	const struct passwd *account = id == PP_ANY_USER ? NULL : getpwuid(id);
	int count = NGROUPS_MAX;

	*user = (struct pp_user){ .id = id };
	if (!account)
		return NULL;

	OP_AUTO_FREE gid_t *groups = calloc(NGROUPS_MAX, sizeof(*groups));

	if (!groups)
		return op_error_no_memory();
	if (getgrouplist(account->pw_name, account->pw_gid, groups, &count) < 0)
		count = 0;
	for (int i = 0; i < count; i++)
		OP_TRY(op_vector_push(&user->groups, groups[i]));
	return NULL;
}

void pp_user_deinit(struct pp_user *user)
{
	op_vector_deinit(&user->groups);
}

static void weigh(struct verdict *verdict, const struct pp_user *user, unsigned int tag,
		  uint32_t id, bool may)
{
	if (tag == ACL_MASK) {
		verdict->masked = !may;
	} else if (tag == ACL_OTHER) {
		verdict->others_may = may;
	} else if (tag == ACL_USER) {
		verdict->one_may_not |= !may;
		verdict->names_user |= id == user->id;
		verdict->user_may |= id == user->id && may;
	} else if (tag != ACL_USER_OBJ) {
		verdict->one_may_not |= !may;
		op_vector_for_each(group, &user->groups) {
			verdict->names_group |= id == *group;
			verdict->group_may |= id == *group && may;
		}
	}
}

/* The access check algorithm of acl(5). R_OK, W_OK and X_OK have the values of the mode's bits. */
static bool permits(const struct pp_user *user, unsigned int wanted, int fd,
		    const struct stat *status)
{
	/* An owner can change the mode. */
	if (!user->id || user->id == status->st_uid)
		return true;

	char bytes[MOST_LIST_BYTES];
	ssize_t size =
		getxattr(op_file_link_of(fd).path, "system.posix_acl_access", bytes, sizeof(bytes));
	struct verdict verdict = { 0 };

	if (size < 0 && errno == ERANGE)
		return false;
	if (size > 0) {
		struct op_cursor list = op_cursor_over(bytes, (size_t)size, false);

		/* A version comes first. */
		for (op_cursor_u32(&list); op_cursor_left(&list) && !list.failed;) {
			unsigned int tag = (unsigned int)op_cursor_uint(&list, 2);
			bool may = (op_cursor_uint(&list, 2) & wanted) == wanted;
			uint32_t id = op_cursor_u32(&list);

			weigh(&verdict, user, tag, tag == ACL_GROUP_OBJ ? status->st_gid : id, may);
		}
	} else {
		weigh(&verdict, user, ACL_GROUP_OBJ, status->st_gid,
		      (status->st_mode >> 3 & wanted) == wanted);
		weigh(&verdict, user, ACL_OTHER, 0, (status->st_mode & wanted) == wanted);
	}
	if (verdict.names_user || verdict.names_group)
		return !verdict.masked &&
		       (verdict.names_user ? verdict.user_may : verdict.group_may);
	return verdict.others_may &&
	       (user->id != PP_ANY_USER || (!verdict.one_may_not && !verdict.masked));
}

/* Walks by descriptors and follows no link, so that a name that is swapped meanwhile fails. */
bool pp_user_may(const struct pp_user *user, int wanted, const char *top, const char *path,
		 const struct stat *status)
{
	OP_AUTO_FREE char *start = realpath(top ? top : "/", NULL);
	OP_AUTO_FREE char *real = realpath(path, NULL);
	char *rest = start && real ? (char *)op_text_after(real, start[1] ? start : "") : NULL;

	if (!rest || *rest++ != '/')
		return false;

	OP_AUTO_CLOSE int at = open(start, O_PATH | O_DIRECTORY | O_CLOEXEC);
	struct stat reached;

	while (at >= 0 && fstat(at, &reached) == 0) {
		if (!rest)
			return op_file_is_same(&reached, status) &&
			       permits(user, (unsigned int)wanted, at, &reached);
		if (!permits(user, X_OK, at, &reached))
			return false;

		int next = openat(at, strsep(&rest, "/"), O_PATH | O_NOFOLLOW | O_CLOEXEC);

		op_close(&at);
		at = next;
	}
	return false;
}
