// SPDX-License-Identifier: GPL-2.0-or-later
#include "daemon/recorder.h"

#include <errno.h>
#include <inttypes.h>
#include <signal.h>
#include <string.h>

#include "cli/message.h"
#include "daemon/opener.h"
#include "daemon/privilege/split.h"
#include "libop/base/clock.h"
#include "libop/store/layout.h"

/* How soon a second's slice is committed once the second is over. */
#define TICK_MS 100
/* A source that wakes us for every mapping is read at most this often. */
#define REST_MS 4

static struct op_error *claim_directory(struct recorder *recorder)
{
	int log;

	OP_TRY(session_dir_restore(&recorder->directory));
	OP_TRY(session_dir_open_log(&recorder->directory, recorder->log_name, &log));
	cli_copy_to_log(log);
	op_close(&recorder->log);
	recorder->log = log;
	return NULL;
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
				       .log_name = log_name,
				       .log = -1 };
	/* A closed terminal or a file size limit is a failed write, not the end of the recording.
	 */
	signal(SIGPIPE, SIG_IGN);
	signal(SIGXFSZ, SIG_IGN);
	opener_raise_descriptor_limit();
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
	return committer_start(recorder->tally.committer);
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

static struct op_error *begin_run(struct recorder *recorder)
{
	const struct source *source = recorder->source;
	OP_AUTO_BUFFER struct op_buffer text = { 0 };
	struct op_run run = source->run;

	run.vmlinux = recorder->settings->vmlinux;
	run.separation = recorder->settings->separation;
	run.callgraph_depth = settings_callgraph(recorder->settings);
	if (!run.wall_start_ns) {
		run.wall_start_ns = op_clock_ns(CLOCK_REALTIME);
		run.monotonic_start_ns = op_clock_ns(CLOCK_MONOTONIC);
	}
	OP_TRY(claim_directory(recorder));
	OP_TRY(session_dir_spare_old_samples(&recorder->directory, OP_CURRENT_SESSION));
	OP_TRY(session_begin_run(recorder->session, &run, source->events.items,
				 source->events.count));
	OP_TRY(tally_begin_run(&recorder->tally, &run));
	recorder->in_run = true;
	source_describe_events(source, &text);
	op_buffer_append_text(&text, " through ");
	source_describe(source, &text);
	cli_log("sampling %s", op_buffer_text(&text));
	return NULL;
}

static struct op_error *read_source(struct recorder *recorder, enum read_extent extent)
{
	struct jits *jits = recorder->tally.jits;

	OP_TRY(recorder->source->ops->read(recorder->source, extent));
	return jits ? jits_follow(jits, extent == READ_EVERYTHING) : NULL;
}

static struct op_error *flush(struct recorder *recorder)
{
	struct source *source = recorder->source;
	struct op_error *error = read_source(recorder, READ_EVERYTHING);

	error = op_error_first(error, tally_cut(&recorder->tally));
	committer_wait(recorder->tally.committer);
	if (source->ops->flushed)
		cli_warn_of(source->ops->flushed(source));
	return error;
}

struct op_error *recorder_dump(struct recorder *recorder)
{
	if (recorder->in_run) {
		OP_TRY(flush(recorder));
		OP_TRY(committer_sync(recorder->tally.committer));
	}
	session_dir_mark_dump();
	return NULL;
}

struct op_error *recorder_close_session(struct recorder *recorder)
{
	if (!recorder->in_run)
		return NULL;
	recorder->in_run = false;

	struct op_error *error = flush(recorder);

	cli_log("Nr. samples counted: %" PRIu64, recorder->tally.counted);
	cli_log("Nr. samples lost: %" PRIu64, recorder->tally.lost);
	return op_error_first(error, session_end_run(recorder->session, recorder->tally.latest_ns));
}

struct op_error *recorder_reopen_session(struct recorder *recorder)
{
	if (!recorder->sampling)
		return claim_directory(recorder);

	struct op_error *error = begin_run(recorder);

	return error ? op_error_first(error, recorder_stop(recorder)) : NULL;
}

struct op_error *recorder_start(struct recorder *recorder)
{
	if (recorder->sampling)
		return NULL;
	OP_TRY(begin_run(recorder));

	struct op_error *error = recorder->source->ops->start(recorder->source);

	recorder->sampling = true;
	return error ? op_error_first(error, recorder_stop(recorder)) : NULL;
}

struct op_error *recorder_stop(struct recorder *recorder)
{
	if (!recorder->sampling)
		return NULL;
	recorder->sampling = false;

	struct op_error *error = recorder->source->ops->stop(recorder->source);

	return op_error_first(error, recorder_close_session(recorder));
}

struct op_error *recorder_wait(struct recorder *recorder, struct pollfd *others, size_t count)
{
	struct pollfd all[MOST_OTHER_DESCRIPTORS + 2];
	bool rests = op_clock_ns(CLOCK_MONOTONIC) - recorder->last_read_ns < REST_MS * OP_NS_PER_MS;
	int timeout_ms = !recorder->sampling ? -1 : rests ? REST_MS : TICK_MS;

	memcpy(all, others, count * sizeof(*all));
	all[count] = (struct pollfd){ timeout_ms == TICK_MS ? recorder->source->poll_fd : -1,
				      POLLIN, 0 };
	all[count + 1] = (struct pollfd){ split_watch_fd(), POLLIN, 0 };
	if (poll(all, count + 2, timeout_ms) < 0 && errno != EINTR)
		return op_error_from_errno(errno, "cannot wait for samples");
	if (all[count + 1].revents)
		return op_error_create(
			OP_ERROR_SYSTEM,
			"the opener, opscope's privileged process, was killed; what was recorded is kept, so start again");
	memcpy(others, all, count * sizeof(*all));
	if (!recorder->sampling || rests)
		return NULL;
	if (all[count].revents)
		recorder->last_read_ns = op_clock_ns(CLOCK_MONOTONIC);
	return read_source(recorder, READ_AT_HAND);
}
