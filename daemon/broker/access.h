/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Who owns a recording's files, and who else may read them. */
#ifndef OP_DAEMON_BROKER_ACCESS_H
#define OP_DAEMON_BROKER_ACCESS_H

#include <sys/stat.h>

#include "libop/base/privilege.h"

/* All zeros leaves everything to the umask. */
struct access {
	/* The recording may show other users' work, so it is closed to all but those below. */
	bool is_private;
	struct op_account owner;
	bool group_reads;
	/* The invoking user, who ran sudo, or NO_USER. */
	uid_t invoker;
	/* The invoking user owns the session directory, and so may also change its content. */
	bool invoker_removes;
	/* The id that the recorder has where no account was made for it. */
	uid_t spare_recorder;
};

/* False where the file system has no access control lists, or the file names no further user. */
bool access_has_list(int fd);

/* The permissions for a file that only the owner and the invoking user may read. */
void access_share_with_invoker(const struct access *access, int fd);

/* The permissions for a file or a folder that all who read the session may read. */
void access_share(const struct access *access, int fd);

/*
 * A file that has been closed to someone is exposed, since they may still have it open. The two
 * functions at the end mark it with the sticky bit, which lasts until the file is replaced.
 */
static inline bool access_is_exposed(const struct stat *status)
{
	return S_ISREG(status->st_mode) && (status->st_mode & S_ISVTX);
}

/* Gives `copy` the owner and the readers of `original`, but not its mark. Sets errno if false. */
bool access_give_same(int original, int copy);

/*
 * Gives a folder of the session directory, and what is ours in it, that owner and those readers.
 * Links and others' files are left alone, and a session or a log keeps the reader that it had.
 */
OP_MUST_CHECK struct op_error *access_take_over(const struct access *access, int folder,
						const char *name);

/*
 * Before adding to a session or a log in the folder `samples`. One that another user began will
 * hold the work of both, so it is closed to both. False if that shuts out the user who ran sudo.
 */
bool access_prepare_append(const struct access *access, int samples, int fd);

#endif
