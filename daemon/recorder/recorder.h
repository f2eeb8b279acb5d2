/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * A recording from a source into a session directory, as oprofiled, operf and a replay all run it.
 * These functions are for the main thread. It starts and stops the sampling thread, and begins and
 * ends the session's runs, which can take long while sampling goes on.
 */
#ifndef OP_DAEMON_RECORDER_RECORDER_H
#define OP_DAEMON_RECORDER_RECORDER_H

#include <poll.h>

#include "daemon/commit/committer.h"
#include "daemon/recorder/sampler.h"
#include "daemon/recorder/settings.h"

struct recorder {
	const struct settings *settings;
	struct session_dir directory;
	/* Owned. Set it before recorder_confine(). */
	struct source *source;
	bool is_sampling;
	/* A run of the session is open. */
	bool is_in_run;
	/* If the session directory is removed, recorder_wait() stops sampling and does not fail. */
	bool outlives_directory;
	/* The target has ended by itself, so the last stop tells of descendants that still run. */
	bool has_target_ended;
	/* Unless empty, a line that the last stop adds to the run's notes. */
	char last_note[160];
	/* On the wall clock. */
	int64_t created_ns;
	struct committer *committer;
	struct session *session;

	/* The rest is private. */
	const char *log_name;
	int log;
	struct host *host;
	struct pipeline *pipeline;
	/* NULL unless a live source is sampling. */
	struct sampler *sampler;
	/* The wall clock less the monotonic one, in the run that is open. */
	int64_t wall_offset_ns;
	/* Where the last flush has ended, or sampling has started. */
	struct run_start {
		int64_t time_ns;
		int64_t wall_offset_ns;
	} next_run;
	int64_t next_periodic_ns;
	uint64_t flushes;
};

/* Takes the session directory's lock. `settings` and `log_name` must outlive the recorder. */
OP_MUST_CHECK struct op_error *recorder_create(const struct settings *settings,
					       const char *log_name, bool system_wide,
					       struct recorder **recorder);
void recorder_destroy(struct recorder *recorder);
OP_DEFINE_AUTO(struct recorder, recorder_destroy)

/*
 * Once the source is open, and before anything is read from it: gives up all privilege. The broker
 * may signal the `command`, unless that is 0, and remove the socket, unless that is NULL.
 */
OP_MUST_CHECK struct op_error *recorder_confine(struct recorder *recorder, pid_t command,
						const char *socket_path);

/* Makes sure that the program of that process is copied, however few its samples. Call it once. */
void recorder_set_program(struct recorder *recorder, uint32_t pid);

/* Fails if the disk is so full that no sample would be stored. */
OP_MUST_CHECK struct op_error *recorder_check_room(const struct recorder *recorder);

/* Starts sampling, and leaves the session alone. The samples wait for recorder_start(). */
OP_MUST_CHECK struct op_error *recorder_start_sampling(struct recorder *recorder);

/* Begins a run, and starts sampling. Starting or stopping twice is harmless. */
OP_MUST_CHECK struct op_error *recorder_start(struct recorder *recorder);

/* After these two, every earlier sample is in the store, or goes there once the disk has room. */
OP_MUST_CHECK struct op_error *recorder_stop(struct recorder *recorder);
OP_MUST_CHECK struct op_error *recorder_dump(struct recorder *recorder);

/* The last stop: what cannot be stored now is lost, and the error says how much. */
OP_MUST_CHECK struct op_error *recorder_finish(struct recorder *recorder);

/* After a stop: fails if a full disk has cost samples at any time. */
OP_MUST_CHECK struct op_error *recorder_check_whole(const struct recorder *recorder);

/*
 * Between closing and reopening, the session can be renamed or removed. Sampling goes on, and its
 * slices wait for the next run. A session that cannot be written stays open unless it is abandoned,
 * which costs the samples that this returns. It cannot be abandoned after OP_ERROR_BUSY.
 */
OP_MUST_CHECK struct op_error *recorder_close_session(struct recorder *recorder);
uint64_t recorder_abandon_session(struct recorder *recorder);
/* `note` is NULL, or a line for the notes of the new run. */
OP_MUST_CHECK struct op_error *recorder_reopen_session(struct recorder *recorder, const char *note);

#define MOST_OTHER_DESCRIPTORS 18

/* One turn of a main loop: waits up to a second for `others`, and does the periodic work. */
OP_MUST_CHECK struct op_error *recorder_wait(struct recorder *recorder, struct pollfd *others,
					     size_t count);

#endif
