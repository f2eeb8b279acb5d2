/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Frees the name of the session that operf is to record, by renaming alone. `current` becomes
 * `previous`, and any other session that is in the way is named by its start time.
 */
#ifndef OP_DAEMON_COMMIT_ROTATION_H
#define OP_DAEMON_COMMIT_ROTATION_H

#include <limits.h>

#include "daemon/commit/session_dir.h"

/* All zeros renames nothing. */
struct rotation {
	const struct session_dir *dir;
	struct rotation_step {
		const char *from;
		char to[NAME_MAX + 1];
		/* Why the session cannot be read, or NULL. */
		struct op_error *damage;
	} steps[2];
	size_t planned, done;
	/* Whatever has the session's name from now on is the new recording. */
	bool name_is_free;
};

void rotation_deinit(struct rotation *rotation);

/* Reads the sessions that are in the way, which can take a while, and changes nothing. */
void rotation_plan(struct rotation *rotation, const struct session_dir *dir);

OP_MUST_CHECK struct op_error *rotation_apply(struct rotation *rotation);

/* Once the recording has begun: tells the user the new names. */
void rotation_announce(const struct rotation *rotation);

/* The recording could not begin, and its session is closed: removes it and restores the names. */
OP_MUST_CHECK struct op_error *rotation_undo(struct rotation *rotation);

/* If OProfile wrote the session that is to be recorded, renames that one to oprofile-NUMBER. */
OP_MUST_CHECK struct op_error *rotation_spare_old_samples(const struct session_dir *dir);

/* Whether the name ends in a start time, as that of a displaced session does. */
bool rotation_is_displaced(const char *name);

#endif
