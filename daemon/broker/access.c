// SPDX-License-Identifier: GPL-2.0-or-later
#include "daemon/broker/access.h"

#include <dirent.h>
#include <endian.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/posix_acl.h>
#include <linux/posix_acl_xattr.h>
#include <string.h>
#include <sys/xattr.h>

#include "libop/base/safe_path.h"
#include "libop/store/layout.h"

#define ACCESS_LIST "system.posix_acl_access"
#define DEFAULT_LIST "system.posix_acl_default"
/* OProfile's sessions repeat two or three whole paths. */
#define DEEPEST_SESSION 100

#define READ_AND_ENTER (ACL_READ | ACL_EXECUTE)
#define EVERYTHING (ACL_READ | ACL_WRITE | ACL_EXECUTE)

struct rights {
	unsigned int owner, invoker, group;
};

/* An access control list with one named user, in the order that the kernel wants. */
struct list {
	struct posix_acl_xattr_header header;
	struct posix_acl_xattr_entry owner, invoker, group, mask, others;
};

static struct posix_acl_xattr_entry entry(uint16_t tag, unsigned int rights, uint32_t id)
{
	return (struct posix_acl_xattr_entry){ htole16(tag), htole16((uint16_t)rights),
					       htole32(id) };
}

static bool set_list(int fd, const char *name, uid_t invoker, struct rights rights)
{
	const uint32_t nobody = (uint32_t)ACL_UNDEFINED_ID;
	const struct list list = { { htole32(POSIX_ACL_XATTR_VERSION) },
				   entry(ACL_USER_OBJ, rights.owner, nobody),
				   entry(ACL_USER, rights.invoker, invoker),
				   entry(ACL_GROUP_OBJ, rights.group, nobody),
				   entry(ACL_MASK, rights.invoker | rights.group, nobody),
				   entry(ACL_OTHER, 0, nobody) };

	if (invoker != NO_USER && fsetxattr(fd, name, &list, sizeof(list), 0) == 0)
		return true;
	fremovexattr(fd, name);
	return false;
}

static void set_rights(const struct access *access, int fd, struct rights rights)
{
	if (!set_list(fd, ACCESS_LIST, access->invoker, rights))
		fchmod(fd, rights.owner << 6 | rights.group << 3);
}

void access_share_with_invoker(const struct access *access, int fd)
{
	set_rights(access, fd, (struct rights){ ACL_READ | ACL_WRITE, ACL_READ, 0 });
}

void access_share(const struct access *access, int fd)
{
	struct rights rights = { EVERYTHING, access->invoker_removes ? EVERYTHING : READ_AND_ENTER,
				 access->group_reads ? READ_AND_ENTER : 0 };
	struct stat status;

	if (fstat(fd, &status) == 0 && S_ISDIR(status.st_mode))
		set_list(fd, DEFAULT_LIST, access->invoker, rights);
	else
		rights = (struct rights){ ACL_READ | ACL_WRITE, rights.invoker & ~ACL_EXECUTE,
					  rights.group & ACL_READ };
	set_rights(access, fd, rights);
}

/* Where a file has an access control list, its mode's group bits show the list's mask. */
static bool is_shared_copy(int fd, const struct stat *status)
{
	struct list list;
	ssize_t size = fgetxattr(fd, ACCESS_LIST, &list, sizeof(list));

	if (size < 0 && errno != ERANGE)
		return status->st_mode & S_IRGRP;
	return size == sizeof(list) && le16toh(list.group.e_tag) == ACL_GROUP_OBJ &&
	       (le16toh(list.group.e_perm) & ACL_READ) && (status->st_mode & S_IRGRP);
}

static bool is_session(int folder, const char *name)
{
	return strcmp(name, OP_CURRENT_SESSION) == 0 || strcmp(name, OP_PREVIOUS_SESSION) == 0 ||
	       faccessat(folder, OP_DATABASE_FILE, F_OK, 0) == 0;
}

/* Whoever can write to a folder could have put another name for one of root's files there. */
static bool belongs_there(const struct access *access, const struct stat *file, uid_t folder_owner)
{
	return S_ISREG(file->st_mode) && file->st_nlink == 1 &&
	       (file->st_uid == folder_owner || file->st_uid == access->owner.user ||
		file->st_uid == access->invoker);
}

static bool take(const struct access *access, int fd)
{
	gid_t group = access->group_reads ? access->owner.group : (gid_t)-1;

	if (fchown(fd, access->owner.user, group) < 0)
		return false;
	access_share(access, fd);
	return true;
}

/* The user whom the file's list names, or NO_USER. */
static uid_t listed_user(int fd)
{
	struct list list;

	if (fgetxattr(fd, ACCESS_LIST, &list, sizeof(list)) != sizeof(list) ||
	    le16toh(list.invoker.e_tag) != ACL_USER || !(le16toh(list.invoker.e_perm) & ACL_READ))
		return NO_USER;
	return le32toh(list.invoker.e_id);
}

/* Whether someone could open the file as it is, and cannot once it has these readers. */
static bool loses_reader(const struct access *access, int fd, const struct stat *status)
{
	uid_t listed = listed_user(fd), owner = status->st_uid;

	return access_is_exposed(status) || (status->st_mode & S_IROTH) ||
	       ((status->st_mode & S_IRGRP) && status->st_gid != access->owner.group) ||
	       (listed != NO_USER && listed != access->invoker) ||
	       (owner && owner != access->owner.user && owner != access->invoker);
}

static void take_file(const struct access *access, int fd, struct stat status)
{
	bool is_exposed = access->group_reads && loses_reader(access, fd, &status);

	take(access, fd);
	if (is_exposed && fstat(fd, &status) == 0)
		fchmod(fd, status.st_mode | S_ISVTX);
}

bool access_give_same(int original, int copy)
{
	struct stat status;
	struct list list;
	ssize_t size = fgetxattr(original, ACCESS_LIST, &list, sizeof(list));

	if (fstat(original, &status) < 0 || fchown(copy, status.st_uid, status.st_gid) < 0)
		return false;
	if (size > 0)
		return fsetxattr(copy, ACCESS_LIST, &list, (size_t)size, 0) == 0;
	fremovexattr(copy, ACCESS_LIST);
	return fchmod(copy, status.st_mode & ACCESSPERMS) == 0;
}

static struct access for_another_user(struct access access, uid_t user)
{
	access.invoker = user;
	access.invoker_removes = false;
	return access;
}

/* A session or a log that is there already gets no reader that it did not have. */
static struct access for_earlier_file(const struct access *access, int fd,
				      const struct stat *status)
{
	uid_t reader = listed_user(fd);

	if (reader == access->invoker || status->st_uid == access->invoker ||
	    (status->st_mode & S_IROTH))
		return *access;
	return for_another_user(*access, reader);
}

enum place {
	IN_IMAGES,
	IN_SAMPLES,
	IN_SESSION
};

/* Below IN_SESSION, `place` counts on with each level of folders. */
// NOLINTNEXTLINE(misc-no-recursion): no deeper than DEEPEST_SESSION.
static void take_content(const struct access *access, int folder, uid_t folder_owner, int place)
{
	OP_AUTO(closedir) DIR *listing = op_safe_path_list(folder);

	for (const char *name; (name = op_safe_path_next(listing));) {
		OP_AUTO_CLOSE int fd = -1;
		struct stat status;

		if (!op_succeeds(op_safe_path_open_plain(folder, name, &fd, &status)))
			continue;

		const struct access own =
			place == IN_SAMPLES ? for_earlier_file(access, fd, &status) : *access;

		if (S_ISDIR(status.st_mode)) {
			if (place != IN_IMAGES && place < DEEPEST_SESSION &&
			    (place != IN_SAMPLES || is_session(fd, name)) && take(&own, fd))
				take_content(&own, fd, status.st_uid, place + 1);
		} else if (belongs_there(access, &status, folder_owner) &&
			   (place != IN_IMAGES || is_shared_copy(fd, &status)) &&
			   (place != IN_SAMPLES || strstr(name, ".log"))) {
			if (place == IN_IMAGES)
				take(&own, fd);
			else
				take_file(&own, fd, status);
		}
	}
}

bool access_has_list(int fd)
{
	return fgetxattr(fd, ACCESS_LIST, NULL, 0) >= 0;
}

bool access_prepare_append(const struct access *access, int samples, int fd)
{
	const struct access closed = for_another_user(*access, NO_USER);
	struct stat status;

	/* The folder lists nobody where the file system has no lists. */
	if (!access->is_private || listed_user(fd) == listed_user(samples) ||
	    fstat(fd, &status) < 0)
		return true;
	if (S_ISDIR(status.st_mode)) {
		access_share(&closed, fd);
		take_content(&closed, fd, status.st_uid, IN_SESSION);
	} else {
		take_file(&closed, fd, status);
	}
	return access->invoker == NO_USER;
}

/* A folder's owner may hold its files open, and could go on reading them after we take them. */
static struct op_error *check_owner(const struct access *access, uid_t owner, const char *name)
{
	if (!access->group_reads || owner == 0 || owner == access->owner.user ||
	    owner == access->invoker || owner == access->spare_recorder)
		return NULL;
	return op_error_create(
		OP_ERROR_INVALID,
		"%s belongs to user %u, who could read what root records there; run this through that user's sudo, or choose another --session-dir",
		name, owner);
}

struct op_error *access_take_over(const struct access *access, int folder, const char *name)
{
	bool is_cache = strcmp(name, OP_IMAGES_FOLDER) == 0;
	struct stat status;

	if (!access->is_private)
		return NULL;
	if (fstat(folder, &status) < 0)
		return op_error_from_errno(errno, "cannot open %s", name);
	OP_TRY(check_owner(access, status.st_uid, name));
	if (!take(access, folder) && access->group_reads)
		return op_error_from_errno(errno, "cannot give %s to user %u", name,
					   access->owner.user);
	take_content(access, folder, status.st_uid, is_cache ? IN_IMAGES : IN_SAMPLES);
	return NULL;
}
