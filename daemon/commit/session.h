/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Writes slices into the store, finding out on the way what their images are and naming them. */
#ifndef OP_DAEMON_COMMIT_SESSION_H
#define OP_DAEMON_COMMIT_SESSION_H

#include "daemon/aggregate/slice.h"
#include "daemon/commit/session_dir.h"
#include "daemon/recorder/settings.h"

struct session;

/* `settings` and `dir` must outlive it. Nothing is opened before the first run. */
OP_MUST_CHECK struct op_error *session_create(const struct settings *settings,
					      const struct session_dir *dir,
					      struct session **session);
void session_destroy(struct session *session);

/* The path of the profiled program. Any thread may call this, once. */
void session_set_program(struct session *session, const char *path);

OP_MUST_CHECK struct op_error *session_begin_run(struct session *session, const struct op_run *run,
						 const struct op_stored_event *events,
						 size_t count);

/*
 * Closes the store too, so that it is one file that can be copied or renamed. After an error the
 * run goes on, with all that could not be written.
 */
OP_MUST_CHECK struct op_error *session_end_run(struct session *session, int64_t duration_ns);

/* Closes the store as it is. Returns the samples that this costs. */
uint64_t session_abandon_run(struct session *session);

/* The samples that the disk's reserve has cost, or that found no room in memory on a full disk. */
uint64_t session_lost_to_disk(const struct session *session);

/* Identifies and loads an image. Trouble with it costs a warning and its own names. */
void session_prepare_image(struct session *session, struct image *image);

/*
 * If the store cannot be written, the counts are kept for the next commit. At the disk's reserve
 * this fails too, and they are counted as lost.
 */
OP_MUST_CHECK struct op_error *session_commit(struct session *session, const struct slice *slice);

/* Someone has deleted the open database, so what is written to it is lost. */
bool session_is_removed(const struct session *session);

#endif
