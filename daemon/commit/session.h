/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Writes slices into the store, with their images identified and their addresses named. */
#ifndef OP_DAEMON_COMMIT_SESSION_H
#define OP_DAEMON_COMMIT_SESSION_H

#include "daemon/aggregate/slice.h"
#include "daemon/commit/session_dir.h"
#include "libop/store/writer.h"

struct session_options {
	struct op_store_limits limits;
	bool no_image_cache;
	bool verbose;
	/* An earlier run has shown its notes, so this one's go only to the log and the session. */
	bool is_repeated;
};

/* A capture, which needs a copy of each sampled file and its identity. */
struct session_capture {
	const char *path;
	/* The folder for the copies, which the session takes over. */
	int images;
	void (*add_identity)(void *state, const struct image *image, const char *identity);
	void *state;
};

/* The samples of all runs so far. */
struct session_totals {
	uint64_t counted;
	/* Counted samples that stand for work of which no sample could be taken. */
	uint64_t unsampled;
	/* Samples that were lost before they came to the session. */
	uint64_t lost;
	/* Counted samples that found no room on the disk, nor in memory meanwhile. */
	uint64_t lost_to_disk;
};

/* One thread at a time may use it, unless a function says otherwise. */
struct session;

/* `dir` must outlive it. Nothing is opened before the first run. */
OP_MUST_CHECK struct op_error *session_create(struct session_options options,
					      const struct session_dir *dir,
					      struct session **session);
void session_destroy(struct session *session);

void session_set_capture(struct session *session, struct session_capture capture);

/* The path of the profiled program. Any thread may call this, once. */
void session_set_program(struct session *session, const char *path);

OP_MUST_CHECK struct op_error *session_begin_run(struct session *session, const struct op_run *run,
						 const struct op_stored_event *events,
						 size_t count);

/*
 * Closes the store too, so that it is one file that can be copied or renamed. After an error the
 * run goes on, with all that could not be written. The time is on CLOCK_MONOTONIC.
 */
OP_MUST_CHECK struct op_error *session_end_run(struct session *session, int64_t end_ns);

/* Closes the store as it is. Returns the samples that this costs. */
uint64_t session_abandon_run(struct session *session);

struct session_totals session_totals(const struct session *session);

/* Tells the user, and adds the line to the run's notes. */
void session_note(struct session *session, const char *line);

/* Outside a run, the next two do nothing. */

/* Identifies and loads an image, once. A file that cannot be read costs a warning and its names. */
OP_MUST_CHECK struct op_error *session_prepare_image(struct session *session, struct image *image);

/*
 * If the store cannot be written, the counts are kept for the next commit. At the disk's reserve
 * this fails too, and they are counted as lost.
 */
OP_MUST_CHECK struct op_error *session_commit(struct session *session, const struct slice *slice);

/*
 * Someone has deleted the open database, so what is written to it is lost. The thread that begins
 * and ends the runs may call this at any time.
 */
bool session_is_removed(const struct session *session);

#endif
