/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * A session directory as a whole: who may write to it, its log, and its named sessions. All of it
 * is reached from descriptors, since the recorder may not be allowed along the directory's path.
 */
#ifndef OP_DAEMON_COMMIT_SESSION_DIR_H
#define OP_DAEMON_COMMIT_SESSION_DIR_H

#include "daemon/broker/access.h"
#include "libop/store/layout.h"

struct session_dir {
	/* For messages. Borrowed. */
	const char *path;
	/* The name of the session that is recorded. Borrowed. */
	const char *session;
	int top, lock, samples;
	/* -1 where no copies are kept. */
	int images;
	bool wants_images;
	struct access access;
};

#define SESSION_DIR_INIT                                      \
	((struct session_dir){ .session = OP_CURRENT_SESSION, \
			       .top = -1,                     \
			       .lock = -1,                    \
			       .samples = -1,                 \
			       .images = -1 })

/*
 * Creates the directory if need be, and becomes its only writer until session_dir_close(). The
 * kernel holds the lock, so it cannot go stale. A process can have one of these open.
 */
OP_MUST_CHECK struct op_error *session_dir_lock(struct session_dir *dir, const char *path);
void session_dir_close(struct session_dir *dir);

/* After locking: gives the folders to the recorder, and closes them to all but its readers. */
OP_MUST_CHECK struct op_error *session_dir_prepare(struct session_dir *dir, bool system_wide,
						   bool wants_images);

/* Locks the directory for --save or --reset. Root takes the id of the folders' owner for good. */
OP_MUST_CHECK struct op_error *session_dir_enter(struct session_dir *dir, const char *path);

/* Creates the lock and the folders again, if someone has removed them. */
OP_MUST_CHECK struct op_error *session_dir_restore(struct session_dir *dir);

/* The directory itself has been removed, which a confined recorder cannot get over. */
bool session_dir_is_gone(const struct session_dir *dir);

OP_MUST_CHECK struct op_error *session_dir_open_log(const struct session_dir *dir, const char *name,
						    int *fd);

/* The folder of the session that is recorded, which is created if need be. */
OP_MUST_CHECK struct op_error *session_dir_open_current(const struct session_dir *dir, int *fd);

/* Before a run is added to that folder: keeps two users of sudo from reading each other's runs. */
OP_MUST_CHECK struct op_error *session_dir_prepare_append(const struct session_dir *dir,
							  int folder);

bool session_dir_has(const struct session_dir *dir, const char *name);

/* Whether OProfile wrote that session. */
bool session_dir_has_old_samples(const struct session_dir *dir, const char *name);

/* The functions below need the recorded session closed. */

OP_MUST_CHECK struct op_error *session_dir_rename(const struct session_dir *dir, const char *from,
						  const char *to);

OP_MUST_CHECK struct op_error *session_dir_remove(const struct session_dir *dir, const char *name);

/* Removes the current session, and the unneeded copies that were last used before `before_ns`. */
OP_MUST_CHECK struct op_error *session_dir_reset(const struct session_dir *dir, int64_t before_ns);

OP_MUST_CHECK struct op_error *session_dir_check_name(const char *name);

/* `*saved` is false when the current session has nothing in it. */
OP_MUST_CHECK struct op_error *session_dir_save(const struct session_dir *dir, const char *name,
						bool *saved);

/* For scripts that wait for OProfile's sign of a dump. */
void session_dir_mark_dump(const struct session_dir *dir);

/*
 * exposed_file.c: if the file is exposed, as access.h calls it, puts a copy in its place. What is
 * added then does not reach whoever has the former file open.
 */
OP_MUST_CHECK struct op_error *exposed_file_replace(int folder, const char *name);

#endif
