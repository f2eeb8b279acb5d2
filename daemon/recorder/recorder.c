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
#include "daemon/commit/rotation.h"
#include "daemon/source/file/manifest.h"
#include "daemon/source/file/perf_data.h"
#include "daemon/system/broker.h"
#include "daemon/system/oprofilefs.h"
#include "libop/base/clock.h"
#include "libop/base/memory.h"
#include "libop/store/loss.h"

#define FLUSH_TIMEOUT_SECONDS 90
#define LOG_RESERVE_BYTES 8192
/* Each second needs about as much memory again as the last one has freed. */
#define SPARE_BYTES (512 << 10)
#define SPARE_WITH_STACKS (8 << 20)
#define SMALLEST_CLOCK_STEP_NS (OP_NS_PER_SECOND / 2)

/* With room set aside, the log can still say that the disk is full. Not every file system can. */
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
	/* The new log gets the old descriptor, since another thread may be writing to that. */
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
				       .directory = SESSION_DIR_INIT,
				       .created_ns = op_clock_ns(CLOCK_REALTIME),
				       .log_name = log_name,
				       .log = -1 };
	/* A closed terminal or a file size limit fails a write, and does not end the recording. */
	signal(SIGPIPE, SIG_IGN);
	signal(SIGXFSZ, SIG_IGN);
	op_memory_keep_spare(source_callgraph(&settings->sampling) ? SPARE_WITH_STACKS :
								     SPARE_BYTES);
	broker_raise_descriptor_limit();
	OP_TRY(session_dir_lock(&recorder->directory, settings_session_dir(settings)));
	OP_TRY(session_dir_prepare(&recorder->directory, system_wide,
				   !settings->session.no_image_cache));
	OP_TRY(claim_directory(recorder));
	if (recorder->directory.access.group_reads &&
	    fchown(recorder->log, recorder->directory.access.owner.user,
		   recorder->directory.access.owner.group) < 0)
		return op_error_from_errno(errno, "cannot give the log to the recorder");
	OP_TRY(session_create(settings->session, &recorder->directory, &recorder->session));
	*result = op_steal(recorder);
	return NULL;
}

static struct op_error *create_host(struct recorder *recorder)
{
	const struct source *source = recorder->source;
	struct live_host_options options = { source->run.callgraph_depth, -1 };

	if (perf_data_of(recorder->source))
		return perf_data_host_create(perf_data_of(recorder->source), &recorder->host);
	if (source->kind == SOURCE_OF_FILE)
		return captured_host_create(replay_source_manifest(source), &source->run,
					    &recorder->host);
	if (source->kind == SOURCE_OF_MODULE)
		options = (struct live_host_options){ source->copies_stacks, source->poll_fd };
	return live_host_create(options, &recorder->host);
}

struct op_error *recorder_confine(struct recorder *recorder, pid_t command, const char *socket_path)
{
	const struct settings *settings = recorder->settings;
	struct source *source = recorder->source;
	struct aggregator_options counting = settings->counting;
	struct capture *capture = NULL;

	source->run.vmlinux = settings->counting.vmlinux;
	/* A capture knows its own separation and depth. */
	source->run.separation = counting.separation |= source->run.separation;
	if (source_callgraph(&settings->sampling))
		source->run.callgraph_depth = source_callgraph(&settings->sampling);
	OP_TRY(create_host(recorder));
	if (settings->capture)
		OP_TRY(capture_create(settings->capture, source, &recorder->host, &capture));

	struct broker_grants grants = source->grants;

	grants.session_dir = recorder->directory.top;
	grants.access = recorder->directory.access;
	grants.command = command;
	grants.socket_path = socket_path;
	OP_TRY(split_privilege(&grants));
	if (source->ops->prepare)
		OP_TRY(source->ops->prepare(source));

	if (capture)
		OP_TRY(capture_attach(capture, recorder->session, &grants.access));
	OP_TRY(committer_create(recorder->session, &recorder->committer));
	return pipeline_create(source, recorder->host, capture, counting,
			       committer_sink(recorder->committer, source->kind == SOURCE_OF_FILE),
			       &recorder->pipeline);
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
	if (recorder->sampler)
		op_error_destroy(sampler_stop(recorder->sampler));
	pipeline_destroy(recorder->pipeline);
	committer_destroy(recorder->committer);
	if (recorder->host)
		recorder->host->ops->destroy(recorder->host);
	source_destroy(recorder->source);
	session_destroy(recorder->session);
	cli_copy_to_log(-1);
	op_close(&recorder->log);
	session_dir_close(&recorder->directory);
	split_end();
	free(recorder);
}

static int64_t wall_offset_now(void)
{
	int64_t wall_ns = op_clock_ns(CLOCK_REALTIME);

	return wall_ns - op_clock_ns(CLOCK_MONOTONIC);
}

/* Children that outlive the target are not waited for: a build can leave a server behind. */
static struct op_error *note_survivors(const struct source *source, const struct tracker *tracker)
{
	char name[THREAD_NAME_SIZE], others[32] = "";
	const struct process *process;
	uint32_t first = 0, count = 0;

	for (size_t i = 0; (process = process_table_at(&tracker->table, i)); i++) {
		if (procfs_process_state(process->tgid) != PROCFS_RUNNING ||
		    procfs_is_exiting(process->tgid) ||
		    (!count && !procfs_thread_name(process->tgid, process->tgid, name)))
			continue;
		if (!count++)
			first = process->tgid;
	}
	if (!count)
		return NULL;
	if (count > 1)
		snprintf(others, sizeof(others), " and %u more", count - 1);
	return record_put_note(
		source->sink,
		"the %s ended and left its child %s (pid %u)%s still running; to profile the work that came later, keep it in the foreground or use 'operf --pid=%u'",
		source->target.kind == TARGET_COMMAND ? "command" : "process", name, first, others,
		first);
}

/* With no sampling thread, the source has stopped or is a file, and so this thread may wait. */
static struct op_error *drain(struct recorder *recorder, uint64_t flush, int64_t wall_offset_ns)
{
	struct pipeline *pipeline = recorder->pipeline;
	struct source *source = recorder->source;
	struct op_error *error = source->ops->read(source, READ_EVERYTHING);

	error = op_error_first(error, pipeline_finish(pipeline));
	if (recorder->has_target_ended)
		error = op_error_first(error, note_survivors(source, &pipeline->tracker));
	if (*recorder->last_note)
		error = op_error_first(error,
				       record_put_note(source->sink, "%s", recorder->last_note));
	recorder->has_target_ended = false;

	struct op_error *unflushed = pipeline_flush(pipeline, flush, wall_offset_ns);

	unflushed = op_error_first(unflushed, pipeline_finish(pipeline));
	/* What has been counted is stored all the same. */
	if (unflushed)
		op_error_destroy(aggregator_flush(&pipeline->aggregator, flush));
	return op_error_first(error, unflushed);
}

static bool has_sampler_failed(const struct recorder *recorder)
{
	return poll(&(struct pollfd){ sampler_failure_fd(recorder->sampler), POLLIN, 0 }, 1, 0) > 0;
}

static struct op_error *end_sampling(struct recorder *recorder)
{
	recorder->is_sampling = false;
	return recorder->sampler ? sampler_stop(op_steal(recorder->sampler)) : NULL;
}

static struct op_error *save_module_statistics(struct recorder *recorder)
{
	OP_AUTO_CLOSE int folder = -1;

	/* On a full disk this would only say the same again. */
	if (recorder->source->kind != SOURCE_OF_MODULE || !recorder->is_in_run ||
	    !op_succeeds(committer_last_failure(recorder->committer)))
		return NULL;
	OP_TRY(session_dir_open_current(&recorder->directory, &folder));
	return oprofilefs_copy_statistics(folder);
}

/*
 * Has every sample so far committed, and leaves the commit thread paused, unless the error is
 * OP_ERROR_BUSY. Later slices end on the wall clock's seconds, and begin at `*end_ns`.
 */
static struct op_error *flush(struct recorder *recorder, int64_t wall_offset_ns, int64_t *end_ns)
{
	uint64_t number = ++recorder->flushes;
	struct op_error *error = NULL;

	committer_resume(recorder->committer, number);
	if (recorder->sampler)
		sampler_flush(recorder->sampler, number, wall_offset_ns);
	else
		error = drain(recorder, number, wall_offset_ns);
	for (int waited = 1; !committer_await_pause(recorder->committer, OP_NS_PER_SECOND, end_ns);
	     waited++) {
		if (recorder->sampler && has_sampler_failed(recorder)) {
			error = end_sampling(recorder);
			error = op_error_first(error, drain(recorder, number, wall_offset_ns));
		} else if (recorder->sampler && waited == FLUSH_TIMEOUT_SECONDS) {
			committer_resume(recorder->committer, 0);
			return op_error_create(
				OP_ERROR_BUSY,
				"the session has been busy for %d s; see 'dmesg' for a disk that does not answer, and try again",
				FLUSH_TIMEOUT_SECONDS);
		}
	}
	cli_warn_of(save_module_statistics(recorder));
	return error;
}

static bool is_busy(const struct recorder *recorder, const struct op_error *error)
{
	return error && error->kind == OP_ERROR_BUSY && recorder->sampler;
}

/* With nothing sampled and no run open: the next run starts now, or when its samples did. */
static void choose_start(struct recorder *recorder)
{
	const struct op_run *run = &recorder->source->run;
	struct run_start *start = &recorder->next_run;

	*start = (struct run_start){ op_clock_ns(CLOCK_MONOTONIC), wall_offset_now() };
	if (recorder->source->backlog_since_ns)
		start->time_ns = recorder->source->backlog_since_ns;
	if (run->wall_start_ns)
		*start = (struct run_start){ run->monotonic_start_ns,
					     run->wall_start_ns - run->monotonic_start_ns };
	aggregator_begin(&recorder->pipeline->aggregator, start->time_ns, start->wall_offset_ns);
}

/* The commit thread must be paused. */
static struct op_error *begin_run(struct recorder *recorder)
{
	const struct source *source = recorder->source;
	OP_AUTO_BUFFER struct op_buffer text = { 0 };
	struct op_run run = source->run;

	recorder->wall_offset_ns = recorder->next_run.wall_offset_ns;
	run.monotonic_start_ns = recorder->next_run.time_ns;
	run.wall_start_ns = run.monotonic_start_ns + recorder->wall_offset_ns;
	OP_TRY(claim_directory(recorder));
	OP_TRY(rotation_spare_old_samples(&recorder->directory));

	struct op_error *error = session_begin_run(recorder->session, &run, source->events.items,
						   source->events.count);

	if (error) {
		session_abandon_run(recorder->session);
		return error;
	}
	recorder->is_in_run = true;
	source_describe_events(source, &text);
	op_buffer_append_text(&text, " through ");
	source_describe(source, &text);
	cli_log("sampling %s", op_buffer_text(&text));
	return NULL;
}

static struct op_error *start_source(struct recorder *recorder)
{
	OP_TRY(pipeline_start(recorder->pipeline));
	if (recorder->source->kind != SOURCE_OF_FILE)
		OP_TRY(sampler_start(recorder->pipeline, &recorder->sampler));
	recorder->is_sampling = true;
	return NULL;
}

struct op_error *recorder_start_sampling(struct recorder *recorder)
{
	choose_start(recorder);
	return start_source(recorder);
}

struct op_error *recorder_start(struct recorder *recorder)
{
	if (!recorder->is_sampling && !recorder->is_in_run)
		choose_start(recorder);

	struct op_error *error = recorder->is_in_run ? NULL : begin_run(recorder);

	if (!error) {
		committer_resume(recorder->committer, 0);
		if (!recorder->is_sampling)
			error = start_source(recorder);
	}
	return error ? op_error_first(error, recorder_stop(recorder)) : NULL;
}

static struct op_error *removal_error(const struct recorder *recorder)
{
	return op_error_create(
		OP_ERROR_NOT_FOUND,
		"the session in %s was removed while it was recorded, and its samples with it; use a --session-dir that nothing cleans",
		recorder->directory.path);
}

struct op_error *recorder_dump(struct recorder *recorder)
{
	if (session_dir_is_gone(&recorder->directory) || session_is_removed(recorder->session))
		return removal_error(recorder);
	if (recorder->is_in_run) {
		struct op_error *error = flush(recorder, recorder->wall_offset_ns, &(int64_t){ 0 });

		error = op_error_first(error, committer_last_failure(recorder->committer));
		committer_resume(recorder->committer, 0);
		OP_TRY(error);
	}
	session_dir_mark_dump(&recorder->directory);
	return NULL;
}

struct op_error *recorder_close_session(struct recorder *recorder)
{
	int64_t wall_offset_ns = wall_offset_now(), end_ns;

	if (!recorder->is_in_run)
		return NULL;

	struct op_error *error = flush(recorder, wall_offset_ns, &end_ns);

	if (is_busy(recorder, error))
		return error;
	recorder->next_run = (struct run_start){ end_ns, wall_offset_ns };

	struct op_error *unwritten = session_end_run(recorder->session, end_ns);
	struct session_totals totals = session_totals(recorder->session);

	if (unwritten)
		return op_error_first(error, unwritten);
	recorder->is_in_run = false;
	cli_log("Nr. samples counted: %" PRIu64, totals.counted);
	cli_log("Nr. samples lost: %" PRIu64, totals.lost + totals.lost_to_disk);
	return error;
}

uint64_t recorder_abandon_session(struct recorder *recorder)
{
	recorder->is_in_run = false;
	return session_abandon_run(recorder->session);
}

struct op_error *recorder_reopen_session(struct recorder *recorder, const char *note)
{
	if (!recorder->is_sampling)
		return claim_directory(recorder);

	bool begins_run = !recorder->is_in_run;
	struct op_error *error = begins_run ? begin_run(recorder) : claim_directory(recorder);

	if (error && begins_run)
		return op_error_first(op_error_advise(error, "sampling has stopped"),
				      recorder_stop(recorder));
	if (note && begins_run)
		session_note(recorder->session, note);
	committer_resume(recorder->committer, 0);
	return error;
}

struct op_error *recorder_stop(struct recorder *recorder)
{
	struct op_error *error =
		session_is_removed(recorder->session) ? removal_error(recorder) : NULL;
	bool was_sampling = recorder->is_sampling;

	error = op_error_first(error, end_sampling(recorder));
	/* With no run open, the samples are dropped, so that a later run does not get them. */
	if (was_sampling && !recorder->is_in_run)
		return op_error_first(error, flush(recorder, 0, &(int64_t){ 0 }));
	return op_error_first(error, recorder_close_session(recorder));
}

struct op_error *recorder_finish(struct recorder *recorder)
{
	struct op_error *error = recorder_stop(recorder);

	if (!recorder->is_in_run)
		return error;

	uint64_t lost = recorder_abandon_session(recorder);

	lost += session_totals(recorder->session).lost_to_disk;
	if (lost)
		return op_error_advise(error,
				       "the last %" PRIu64
				       " samples are lost, and the earlier ones are stored",
				       lost);
	cli_warn_of(op_error_advise(error, "all samples are stored"));
	return NULL;
}

struct op_error *recorder_check_whole(const struct recorder *recorder)
{
	uint64_t lost = session_totals(recorder->session).lost_to_disk;

	return lost ? op_error_create(OP_ERROR_SYSTEM, "%" PRIu64 " samples were lost: %s", lost,
				      op_loss_explain(OP_LOSS_DISK)) :
		      NULL;
}

/* A run's times count from its start, so they are on the new clock only in another run. */
static struct op_error *follow_wall_clock(struct recorder *recorder)
{
	int64_t before_ns = op_clock_ns(CLOCK_MONOTONIC);
	int64_t step_ns = op_clock_ns(CLOCK_REALTIME) - before_ns - recorder->wall_offset_ns;
	/* We may have been held up between the two clocks. */
	int64_t delay_ns = op_clock_ns(CLOCK_MONOTONIC) - before_ns;
	char line[256];

	if (llabs(step_ns) < SMALLEST_CLOCK_STEP_NS + delay_ns ||
	    !op_succeeds(committer_last_failure(recorder->committer)))
		return NULL;
	snprintf(
		line, sizeof(line),
		"the wall clock was %s by %.0f s while recording; earlier samples keep the times of the old clock",
		step_ns < 0 ? "set back" : "set ahead, or the machine slept,",
		(double)llabs(step_ns) / (double)OP_NS_PER_SECOND);
	cli_warn_of(recorder_close_session(recorder));
	return recorder_reopen_session(recorder, line);
}

static struct op_error *replace_removed_session(struct recorder *recorder)
{
	OP_AUTO(op_error_destroy) struct op_error *error = recorder_close_session(recorder);

	if (is_busy(recorder, error))
		return NULL;
	recorder_abandon_session(recorder);
	return recorder_reopen_session(
		recorder,
		"the session was removed while it was recorded; this one holds only what came after");
}

/* A confined recorder cannot make the directory again, and its open files would fill the disk. */
static struct op_error *leave_removed_directory(struct recorder *recorder)
{
	op_error_destroy(recorder_stop(recorder));
	recorder_abandon_session(recorder);
	return recorder->outlives_directory ? NULL : removal_error(recorder);
}

static void renew_log(struct recorder *recorder)
{
	uint64_t most = retention_log_bytes(recorder->settings->session.limits);
	int folder = recorder->directory.samples;
	char former[NAME_MAX];
	struct stat status;

	if (fstat(recorder->log, &status) < 0)
		return;
	snprintf(former, sizeof(former), "%s.old", recorder->log_name);
	if (!status.st_nlink || (most && (uint64_t)status.st_size > most &&
				 renameat(folder, recorder->log_name, folder, former) == 0))
		op_error_destroy(open_log(recorder));
}

static struct op_error *do_periodic_work(struct recorder *recorder)
{
	int64_t now_ns = op_clock_ns(CLOCK_MONOTONIC);

	if (session_dir_is_gone(&recorder->directory))
		return leave_removed_directory(recorder);
	if (now_ns < recorder->next_periodic_ns)
		return NULL;
	recorder->next_periodic_ns = now_ns + OP_NS_PER_SECOND;
	renew_log(recorder);
	reserve_room_in_log(recorder);
	if (recorder->is_sampling && session_is_removed(recorder->session))
		return replace_removed_session(recorder);
	if (recorder->is_sampling)
		return follow_wall_clock(recorder);
	/* A run that is still open was stopped on a full disk, which may have room by now. */
	op_error_destroy(recorder_close_session(recorder));
	return NULL;
}

struct op_error *recorder_wait(struct recorder *recorder, struct pollfd *others, size_t count)
{
	struct pollfd all[MOST_OTHER_DESCRIPTORS + 2];
	int64_t left_ns = recorder->next_periodic_ns - op_clock_ns(CLOCK_MONOTONIC);
	int timeout_ms = recorder->is_in_run ? (int)(OP_MAX(left_ns, 0) / OP_NS_PER_MS) + 1 : -1;

	memcpy(all, others, count * sizeof(*all));
	all[count] = (struct pollfd){ split_watch_fd(), POLLIN, 0 };
	all[count + 1] =
		(struct pollfd){ recorder->sampler ? sampler_failure_fd(recorder->sampler) : -1,
				 POLLIN, 0 };
	if (poll(all, count + 2, timeout_ms) < 0 && errno != EINTR)
		return op_error_from_errno(errno, "cannot wait for samples");
	memcpy(others, all, count * sizeof(*all));
	if (all[count].revents)
		return op_error_create(
			OP_ERROR_SYSTEM,
			"the broker, opscope's privileged process, was killed; what was recorded is kept, so start again");
	if (all[count + 1].revents)
		return end_sampling(recorder);
	return do_periodic_work(recorder);
}
