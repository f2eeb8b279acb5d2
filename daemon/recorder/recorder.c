// SPDX-License-Identifier: GPL-2.0-or-later
#include "daemon/recorder/recorder.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>

#include "cli/message.h"
#include "daemon/system/broker.h"
#include "daemon/system/split.h"
#include "libop/base/clock.h"
#include "libop/base/memory.h"
#include "libop/store/layout.h"
#include "libop/store/loss.h"

/* How soon a second's slice is committed once the second is over. */
#define TICK_MS 100
/* A source that wakes us for every mapping is read at most this often. */
#define REST_MS 4
#define CHORES_MS 1000
#define COMMIT_PATIENCE_SECONDS 90
#define LOG_RESERVE_BYTES 8192
/* Each second needs about as much memory again as the last one has freed. */
#define SPARE_BYTES (512 << 10)
#define SPARE_WITH_STACKS (8 << 20)
#define SMALLEST_STEP_NS (OP_NS_PER_SECOND / 2)

/* So that the log can still say that the disk is full. Not every file system can do it. */
static void reserve_room_in_log(const struct recorder *recorder)
{
	struct stat status;

	if (fstat(recorder->log, &status) == 0 &&
	    status.st_blocks * S_BLKSIZE < status.st_size + LOG_RESERVE_BYTES)
		fallocate(recorder->log, FALLOC_FL_KEEP_SIZE, status.st_size, LOG_RESERVE_BYTES);
}

static struct op_error *open_log(struct recorder *recorder)
{
	OP_AUTO_CLOSE int log = -1;

	OP_TRY(session_dir_open_log(&recorder->directory, recorder->log_name, &log));
	/* Under the same number, since another thread may be writing to it. */
	if (recorder->log < 0)
		recorder->log = op_steal_fd(&log);
	else
		dup3(log, recorder->log, O_CLOEXEC);
	cli_copy_to_log(recorder->log);
	reserve_room_in_log(recorder);
	return NULL;
}

static struct op_error *claim_directory(struct recorder *recorder)
{
	OP_TRY(session_dir_restore(&recorder->directory));
	return open_log(recorder);
}

struct op_error *recorder_create(const struct settings *settings, const char *log_name,
				 bool system_wide, struct recorder **result)
{
	OP_AUTO(recorder_destroy) struct recorder *recorder = malloc(sizeof(*recorder));

	if (!recorder)
		return op_error_no_memory();
	*recorder = (struct recorder){ .settings = settings,
				       .tally = { .settings = settings,
						  .directory = &recorder->directory },
				       .directory = SESSION_DIR_INIT,
				       .created_ns = op_clock_ns(CLOCK_REALTIME),
				       .log_name = log_name,
				       .log = -1 };
	/* A closed terminal or a file size limit is a failed write, not the end of the recording.
	 */
	signal(SIGPIPE, SIG_IGN);
	signal(SIGXFSZ, SIG_IGN);
	op_memory_keep_spare(settings_callgraph(settings) ? SPARE_WITH_STACKS : SPARE_BYTES);
	broker_raise_descriptor_limit();
	OP_TRY(session_dir_lock(&recorder->directory, settings_session_dir(settings)));
	OP_TRY(session_dir_prepare(&recorder->directory, system_wide, !settings->no_image_cache));
	OP_TRY(claim_directory(recorder));
	if (recorder->directory.access.group_reads &&
	    fchown(recorder->log, recorder->directory.access.owner.user,
		   recorder->directory.access.owner.group) < 0)
		return op_error_from_errno(errno, "cannot give the log to the recorder");
	OP_TRY(session_create(settings, &recorder->directory, &recorder->session));
	OP_TRY(committer_create(recorder->session, &recorder->tally.committer));
	*result = op_steal(recorder);
	return NULL;
}

struct op_error *recorder_confine(struct recorder *recorder)
{
	OP_TRY(split_privilege());
	if (recorder->source->ops->confined)
		OP_TRY(recorder->source->ops->confined(recorder->source));
	return committer_start(recorder->tally.committer);
}

void recorder_set_program(struct recorder *recorder, uint32_t pid)
{
	char path[PATH_MAX];

	broker_program_path(pid, path, sizeof(path));
	session_set_program(recorder->session, path);
}

struct op_error *recorder_check_room(const struct recorder *recorder)
{
	struct disk_room room = retention_disk_room(recorder->directory.samples);

	if (room.free >= room.reserve)
		return NULL;
	return op_error_create(OP_ERROR_SYSTEM,
			       "the disk of %s is nearly full: %" PRIu64
			       " KB are free, and recording leaves %" PRIu64
			       " KB alone; make room, or choose another --session-dir",
			       recorder->directory.path, room.free >> 10, room.reserve >> 10);
}

void recorder_destroy(struct recorder *recorder)
{
	if (!recorder)
		return;
	committer_destroy(recorder->tally.committer);
	source_destroy(recorder->source);
	tally_deinit(&recorder->tally);
	session_destroy(recorder->session);
	cli_copy_to_log(-1);
	op_close(&recorder->log);
	session_dir_close(&recorder->directory);
	split_end();
	free(recorder);
}

static struct op_error *read_source(struct recorder *recorder, enum read_extent extent)
{
	struct jits *jits = recorder->tally.jits;

	OP_TRY(recorder->source->ops->read(recorder->source, extent));
	return jits ? jits_follow(jits, extent == READ_EVERYTHING) : NULL;
}

static struct op_error *tell_source_of_flush(struct recorder *recorder, struct op_error *error)
{
	struct source *source = recorder->source;

	/* On a full disk this would only say the same again. */
	if (source->ops->flushed && !committer_is_failing(recorder->tally.committer))
		cli_warn_of(source->ops->flushed(source));
	return error;
}

static struct op_error *flush(struct recorder *recorder)
{
	struct op_error *error = read_source(recorder, READ_EVERYTHING);

	error = op_error_first(error, tally_cut(&recorder->tally));
	committer_wait(recorder->tally.committer);
	return tell_source_of_flush(recorder, error);
}

/* A large image or a slow disk must not cost the samples that are taken meanwhile. */
static struct op_error *read_until_committed(struct recorder *recorder)
{
	int64_t start_ns = op_clock_ns(CLOCK_MONOTONIC);

	while (!committer_wait_briefly(recorder->tally.committer)) {
		if (op_clock_ns(CLOCK_MONOTONIC) - start_ns >
		    COMMIT_PATIENCE_SECONDS * OP_NS_PER_SECOND)
			return op_error_create(
				OP_ERROR_BUSY,
				"the session has been busy for %d s; see 'dmesg' for a disk that does not answer, and try again",
				COMMIT_PATIENCE_SECONDS);
		if (recorder->sampling)
			OP_TRY(read_source(recorder, READ_AT_HAND));
	}
	return NULL;
}

static struct op_error *start_source(struct recorder *recorder)
{
	recorder->sampling = true;
	return recorder->source->ops->start(recorder->source);
}

/* Making a session waits for the disk several times, and samples may be coming already. */
static struct op_error *open_session(struct recorder *recorder, const struct run_plan *plan)
{
	struct op_error *error = NULL;

	OP_TRY(committer_begin_run(recorder->tally.committer, plan));
	if (!recorder->sampling && recorder->source->starts_by_itself)
		error = start_source(recorder);
	while (!error && recorder->sampling &&
	       !committer_await_run_briefly(recorder->tally.committer))
		error = read_source(recorder, READ_AT_HAND);

	struct op_error *refusal = committer_await_run(recorder->tally.committer);

	recorder->in_run = !refusal;
	return op_error_first(refusal, error);
}

static struct op_error *begin_run(struct recorder *recorder)
{
	const struct source *source = recorder->source;
	OP_AUTO_BUFFER struct op_buffer text = { 0 };
	struct run_plan plan = { source->run, source->events.items, source->events.count };

	plan.run.vmlinux = recorder->settings->vmlinux;
	plan.run.separation = recorder->settings->separation;
	plan.run.callgraph_depth = settings_callgraph(recorder->settings);
	if (!plan.run.wall_start_ns) {
		plan.run.wall_start_ns = op_clock_ns(CLOCK_REALTIME);
		plan.run.monotonic_start_ns = op_clock_ns(CLOCK_MONOTONIC);
	}
	OP_TRY(claim_directory(recorder));
	OP_TRY(session_dir_spare_old_samples(&recorder->directory, recorder->directory.session));
	OP_TRY(tally_begin_run(&recorder->tally, &plan.run));
	OP_TRY(open_session(recorder, &plan));
	source_describe_events(source, &text);
	op_buffer_append_text(&text, " through ");
	source_describe(source, &text);
	cli_log("sampling %s", op_buffer_text(&text));
	return NULL;
}

static struct op_error *removal_error(const struct recorder *recorder)
{
	return op_error_create(
		OP_ERROR_NOT_FOUND,
		"the session in %s was removed while it was recorded, and its samples with it; use a --session-dir that nothing cleans",
		recorder->directory.path);
}

static struct op_error *check_still_there(const struct recorder *recorder)
{
	return session_is_removed(recorder->session) ? removal_error(recorder) : NULL;
}

struct op_error *recorder_dump(struct recorder *recorder)
{
	if (session_dir_is_gone(&recorder->directory))
		return removal_error(recorder);
	OP_TRY(check_still_there(recorder));
	if (recorder->in_run) {
		OP_TRY(read_source(recorder, READ_EVERYTHING));
		OP_TRY(tally_cut(&recorder->tally));
		OP_TRY(read_until_committed(recorder));
		OP_TRY(tell_source_of_flush(recorder, committer_sync(recorder->tally.committer)));
	}
	session_dir_mark_dump();
	return NULL;
}

struct op_error *recorder_close_session(struct recorder *recorder)
{
	if (!recorder->in_run)
		return NULL;
	if (recorder->sampling)
		OP_TRY(read_until_committed(recorder));

	struct op_error *error = flush(recorder);
	struct op_error *unwritten = session_end_run(recorder->session, recorder->tally.latest_ns);

	if (unwritten)
		return op_error_first(error, unwritten);
	recorder->in_run = false;
	cli_log("Nr. samples counted: %" PRIu64, recorder->tally.counted);
	cli_log("Nr. samples lost: %" PRIu64,
		recorder->tally.lost + session_lost_to_disk(recorder->session));
	return error;
}

uint64_t recorder_abandon_session(struct recorder *recorder)
{
	committer_wait(recorder->tally.committer);
	recorder->in_run = false;
	return session_abandon_run(recorder->session);
}

struct op_error *recorder_reopen_session(struct recorder *recorder)
{
	if (!recorder->sampling || recorder->in_run)
		return claim_directory(recorder);

	struct op_error *error = begin_run(recorder);

	return error ? op_error_first(op_error_advise(error, "sampling has stopped"),
				      recorder_stop(recorder)) :
		       NULL;
}

struct op_error *recorder_start(struct recorder *recorder)
{
	if (recorder->sampling)
		return NULL;

	struct op_error *error = recorder->in_run ? NULL : begin_run(recorder);

	if (!error && !recorder->sampling)
		error = start_source(recorder);
	return error && recorder->sampling ? op_error_first(error, recorder_stop(recorder)) : error;
}

struct op_error *recorder_stop(struct recorder *recorder)
{
	struct op_error *error = check_still_there(recorder);

	if (recorder->sampling)
		error = op_error_first(error, recorder->source->ops->stop(recorder->source));
	recorder->sampling = false;
	return op_error_first(error, recorder_close_session(recorder));
}

struct op_error *recorder_finish(struct recorder *recorder)
{
	struct op_error *error = recorder_stop(recorder);

	if (!recorder->in_run)
		return error;

	uint64_t lost = recorder_abandon_session(recorder);

	if (lost || session_lost_to_disk(recorder->session))
		return op_error_advise(error,
				       "the last %" PRIu64
				       " samples are lost, and the earlier ones are stored",
				       lost + session_lost_to_disk(recorder->session));
	cli_warn_of(op_error_advise(error, "all samples are stored"));
	return NULL;
}

struct op_error *recorder_check_whole(const struct recorder *recorder)
{
	uint64_t lost = session_lost_to_disk(recorder->session);

	return lost ? op_error_create(OP_ERROR_SYSTEM, "%" PRIu64 " samples were lost: %s", lost,
				      op_loss_explain(OP_LOSS_DISK)) :
		      NULL;
}

/* A run's times count from its start, so they are on the new clock only in another run. */
static struct op_error *follow_wall_clock(struct recorder *recorder)
{
	struct tally *tally = &recorder->tally;
	int64_t before_ns = op_clock_ns(CLOCK_MONOTONIC);
	int64_t step_ns = op_clock_ns(CLOCK_REALTIME) - before_ns -
			  (tally->wall_start_ns - tally->monotonic_start_ns);
	char line[256];

	/* We may have been held up between the two clocks. */
	if (llabs(step_ns) < SMALLEST_STEP_NS + op_clock_ns(CLOCK_MONOTONIC) - before_ns ||
	    committer_is_failing(tally->committer))
		return NULL;
	cli_warn_of(recorder_close_session(recorder));
	if (recorder->in_run)
		return NULL;
	OP_TRY(recorder_reopen_session(recorder));
	snprintf(
		line, sizeof(line),
		"the wall clock was %s by %.0f s while recording; earlier samples keep the times of the old clock",
		step_ns < 0 ? "set back" : "set ahead, or the machine slept,",
		(double)llabs(step_ns) / (double)OP_NS_PER_SECOND);
	return tally_note(tally, line);
}

static struct op_error *replace_removed_session(struct recorder *recorder)
{
	op_error_destroy(recorder_close_session(recorder));
	if (recorder->in_run)
		recorder_abandon_session(recorder);
	OP_TRY(recorder_reopen_session(recorder));
	return tally_note(
		&recorder->tally,
		"the session was removed while it was recorded; this one holds only what came after");
}

/* A confined recorder cannot make the directory again, and its open files would only fill the disk.
 */
static struct op_error *leave_removed_directory(struct recorder *recorder)
{
	op_error_destroy(recorder_stop(recorder));
	recorder_abandon_session(recorder);
	return recorder->outlives_directory ? NULL : removal_error(recorder);
}

static void renew_log(struct recorder *recorder)
{
	uint64_t most = retention_log_bytes(recorder->settings->limits);
	struct stat status;

	if (fstat(recorder->log, &status) < 0)
		return;
	if (!status.st_nlink ||
	    (most && (uint64_t)status.st_size > most &&
	     op_succeeds(session_dir_retire_log(&recorder->directory, recorder->log_name))))
		op_error_destroy(open_log(recorder));
}

static struct op_error *do_chores(struct recorder *recorder)
{
	int64_t now_ns = op_clock_ns(CLOCK_MONOTONIC);

	if (session_dir_is_gone(&recorder->directory))
		return leave_removed_directory(recorder);
	if (now_ns - recorder->last_chores_ns < CHORES_MS * OP_NS_PER_MS)
		return NULL;
	recorder->last_chores_ns = now_ns;
	renew_log(recorder);
	reserve_room_in_log(recorder);
	if (recorder->sampling && session_is_removed(recorder->session))
		return replace_removed_session(recorder);
	if (recorder->sampling)
		return follow_wall_clock(recorder);
	/* It was stopped on a full disk. */
	op_error_destroy(recorder_close_session(recorder));
	return NULL;
}

static int patience_ms(const struct recorder *recorder, int64_t now_ns)
{
	int64_t due_ns = recorder->source->due_ns;

	if (!recorder->sampling)
		return recorder->in_run ? CHORES_MS : -1;
	return due_ns ? (int)OP_MIN(OP_MAX(due_ns - now_ns, 0) / OP_NS_PER_MS, TICK_MS) : TICK_MS;
}

struct op_error *recorder_wait(struct recorder *recorder, struct pollfd *others, size_t count)
{
	struct pollfd all[MOST_OTHER_DESCRIPTORS + 2];
	int64_t now_ns = op_clock_ns(CLOCK_MONOTONIC);
	bool rests = recorder->sampling && now_ns - recorder->woken_ns < REST_MS * OP_NS_PER_MS;
	int timeout_ms = rests ? REST_MS : patience_ms(recorder, now_ns);

	memcpy(all, others, count * sizeof(*all));
	all[count] = (struct pollfd){ recorder->sampling && !rests ? recorder->source->poll_fd : -1,
				      POLLIN, 0 };
	all[count + 1] = (struct pollfd){ split_watch_fd(), POLLIN, 0 };
	if (poll(all, count + 2, timeout_ms) < 0 && errno != EINTR)
		return op_error_from_errno(errno, "cannot wait for samples");
	if (all[count + 1].revents)
		return op_error_create(
			OP_ERROR_SYSTEM,
			"the opener, opscope's privileged process, was killed; what was recorded is kept, so start again");
	memcpy(others, all, count * sizeof(*all));
	OP_TRY(do_chores(recorder));
	if (!recorder->sampling || rests)
		return NULL;
	if (all[count].revents)
		recorder->woken_ns = op_clock_ns(CLOCK_MONOTONIC);
	return read_source(recorder, READ_AT_HAND);
}
