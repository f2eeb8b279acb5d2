/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The pipeline from a source to the session store, which oprofiled, operf and replay all run. */
#ifndef OP_DAEMON_RECORDER_RECORDER_H
#define OP_DAEMON_RECORDER_RECORDER_H

#include <poll.h>

#include "daemon/source/source.h"

struct recorder {
	const struct settings *settings;
	/* Owned. Set it before the first start. */
	struct source *source;
	bool sampling;
	/* If the session directory is removed, recorder_wait() stops sampling and does not fail. */
	bool outlives_directory;
	struct tally tally;
	struct session_dir directory;
	/* On the wall clock. */
	int64_t created_ns;

	/* The rest is private. */
	const char *log_name;
	int log;
	struct session *session;
	bool in_run;
	int64_t woken_ns;
	int64_t last_chores_ns;
};

/* Takes the session directory's lock. `settings` and `log_name` must outlive the recorder. */
OP_MUST_CHECK struct op_error *recorder_create(const struct settings *settings,
					       const char *log_name, bool system_wide,
					       struct recorder **recorder);
void recorder_destroy(struct recorder *recorder);
OP_DEFINE_AUTO(struct recorder, recorder_destroy)

/* Once the source is open, and before anything is read from it: gives up all privilege. */
OP_MUST_CHECK struct op_error *recorder_confine(struct recorder *recorder);

/* Makes sure that the program of that process is copied, however few its samples. Call it once. */
void recorder_set_program(struct recorder *recorder, uint32_t pid);

/* Fails if the disk is so full that no sample would be stored. */
OP_MUST_CHECK struct op_error *recorder_check_room(const struct recorder *recorder);

/* Begins a run. Starting or stopping twice is harmless. */
OP_MUST_CHECK struct op_error *recorder_start(struct recorder *recorder);

/* After these two, every earlier sample is in the store. What is not goes there once it can. */
OP_MUST_CHECK struct op_error *recorder_stop(struct recorder *recorder);
OP_MUST_CHECK struct op_error *recorder_dump(struct recorder *recorder);

/* The last stop: what cannot be stored now is lost, and the error says how much. */
OP_MUST_CHECK struct op_error *recorder_finish(struct recorder *recorder);

/* Fails if a full disk has cost samples at any time. */
OP_MUST_CHECK struct op_error *recorder_check_whole(const struct recorder *recorder);

/*
 * Between closing and reopening, the session can be renamed or removed, while the kernel goes on
 * sampling. One that cannot be written stays open unless it is abandoned, which costs the samples
 * that it returns.
 */
OP_MUST_CHECK struct op_error *recorder_close_session(struct recorder *recorder);
uint64_t recorder_abandon_session(struct recorder *recorder);
OP_MUST_CHECK struct op_error *recorder_reopen_session(struct recorder *recorder);

#define MOST_OTHER_DESCRIPTORS 3

/* One turn of a main loop: waits a little for the source or for `others`, and reads the source. */
OP_MUST_CHECK struct op_error *recorder_wait(struct recorder *recorder, struct pollfd *others,
					     size_t count);

#endif
