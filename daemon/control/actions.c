// SPDX-License-Identifier: GPL-2.0-or-later
#include "daemon/control/actions.h"

#include <errno.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>

#include "cli/message.h"
#include "daemon/commit/session_dir.h"
#include "daemon/control/channel.h"
#include "daemon/control/daemonrc.h"
#include "daemon/system/oprofilefs.h"
#include "daemon/system/procfs.h"
#include "libop/base/file.h"
#include "libop/base/text.h"

#define SHUTDOWN_TIMEOUT_MS 15000
#define DRAFT_CONFIG RUN_FOLDER "/starting"

/* Flushes, so that the line keeps its place among those of stderr also through a pipe. */
static void say(const char *label, const char *text)
{
	OP_AUTO_BUFFER struct op_buffer escaped = { 0 };

	op_text_append_escaped(&escaped, text);
	printf("%s%s\n", label, op_buffer_text(&escaped));
	fflush(stdout);
}

static struct op_error *commit_settings(const struct control *control)
{
	OP_TRY(daemonrc_write(control->config, &control->settings));
	unlink(control->pending_config);
	return NULL;
}

struct op_error *control_setup(struct control *control)
{
	if (!channel_daemon_pid(control->former_session_dir))
		return commit_settings(control);
	OP_TRY(daemonrc_write(control->pending_config, &control->settings));
	cli_note(
		"the daemon is running, so the new settings take effect at the next 'opcontrol --start'");
	return NULL;
}

struct op_error *control_init(struct control *control)
{
	if (control->settings.source == SOURCE_PERF)
		return NULL;

	struct op_error *error = oprofilefs_init(false);

	if (!error || control->settings.source == SOURCE_MODULE)
		return error;
	cli_note("perf_event will be used, not the module: %s", error->message);
	op_error_destroy(error);
	return NULL;
}

static bool wait_for_exit(pid_t pid, int milliseconds)
{
	for (; procfs_process_state((uint32_t)pid) != PROCFS_GONE; milliseconds -= 5) {
		if (milliseconds <= 0)
			return false;
		usleep(5000);
	}
	return true;
}

static struct op_error *end_daemon(const char *session_dir, pid_t pid)
{
	/* A daemon that a signal has stopped can still store its last second. */
	kill(pid, SIGCONT);

	struct op_error *error = channel_ask(session_dir, "shutdown", NULL);

	if (!wait_for_exit(pid, error && error->kind == OP_ERROR_BUSY ? 0 : SHUTDOWN_TIMEOUT_MS)) {
		cli_warn("the daemon does not end, so it is killed; its last second may be lost");
		kill(pid, SIGKILL);
		if (wait_for_exit(pid, SHUTDOWN_TIMEOUT_MS) && error &&
		    error->kind == OP_ERROR_BUSY)
			op_error_destroy(op_steal(error));
	}
	return error;
}

struct op_error *control_shutdown(struct control *control)
{
	pid_t pid = channel_daemon_pid(control->session_dir);

	if (!pid) {
		fputs("Daemon not running\n", stderr);
		return NULL;
	}
	say("", "Stopping profiling.");
	say("", "Killing daemon.");
	OP_TRY(end_daemon(control->session_dir, pid));
	if (!channel_daemon_pid(control->former_session_dir) &&
	    !daemonrc_is_newer(control->config, control->pending_config))
		rename(control->pending_config, control->config);
	return NULL;
}

struct op_error *control_deinit(struct control *control)
{
	if (channel_daemon_pid(control->session_dir))
		OP_TRY(control_shutdown(control));
	return oprofilefs_deinit();
}

/* `unsaved` has the settings that no daemonrc holds: --verbose and --capture. */
static struct op_error *spawn_daemon(const struct control *control, const struct settings *unsaved,
				     const struct op_buffer *daemonrc)
{
	/*
	 * The process that waits for the daemon to be ready shares our lock, so that the next call
	 * finds that daemon even if we are killed. The daemon itself closes what it inherits.
	 */
	OP_AUTO_CLOSE int inherited = fcntl(control->turn, F_DUPFD, STDERR_FILENO + 1);
	OP_AUTO_FREE char *program = NULL;
	const char *words[8] = { "oprofiled", "--paused", "--config", DRAFT_CONFIG };
	size_t count = 4;
	int status = 0;
	pid_t pid;

	if (unsaved->session.verbose)
		words[count++] = "--verbose=all";
	if (unsaved->capture) {
		words[count++] = "--capture";
		words[count++] = unsaved->capture;
	}
	OP_TRY(op_file_installed_path(OP_BINDIR "/oprofiled", &program));
	OP_TRY(op_file_replace(AT_FDCWD, DRAFT_CONFIG, 0600, daemonrc->bytes, daemonrc->size));
	signal(SIGCHLD, SIG_DFL);

	int failure = posix_spawn(&pid, program, NULL, NULL, (char *const *)words, environ);
	bool is_ready = !failure && waitpid(pid, &status, 0) >= 0 && !status;

	unlink(DRAFT_CONFIG);
	if (failure)
		return op_error_advise(op_error_from_errno(failure, "cannot run %s", program),
				       "is opscope installed?");
	return is_ready ? NULL : op_error_create(OP_ERROR_SYSTEM, "the daemon did not start");
}

static struct op_error *say_answer(const struct control *control, const char *label,
				   const char *request)
{
	OP_AUTO_BUFFER struct op_buffer answer = { 0 };

	OP_TRY(channel_ask(control->session_dir, request, &answer));
	say(label, op_buffer_text(&answer));
	return NULL;
}

/*
 * After a start that failed: the daemon that we spawned would hold the directory and the counters.
 * If it has ended already, another may have taken its place, and that one is not ours to end.
 */
static struct op_error *abandon_launch(const char *session_dir, pid_t spawned,
				       struct op_error *error)
{
	if (error && spawned && channel_daemon_pid(session_dir) == spawned)
		op_error_destroy(end_daemon(session_dir, spawned));
	return error;
}

static struct op_error *finish_launch(const struct control *control, bool samples)
{
	bool has_events = control->settings.sampling.events.count;

	OP_TRY(say_answer(control,
			  has_events ? "Using event: " : "Using default event: ", "events"));
	OP_TRY(say_answer(control, "Using source: ", "source"));
	if (samples)
		OP_TRY(channel_ask(control->session_dir, "start", NULL));
	say("", "Daemon started.");
	return NULL;
}

static struct op_error *launch(const struct control *control, bool samples)
{
	OP_AUTO_BUFFER struct op_buffer daemonrc = { 0 };

	OP_TRY(daemonrc_format(&control->settings, &daemonrc));
	OP_TRY(spawn_daemon(control, &control->settings, &daemonrc));

	pid_t spawned = channel_daemon_pid(control->session_dir);

	return abandon_launch(control->session_dir, spawned, finish_launch(control, samples));
}

/* A daemon that was ended to make way for one with other settings. */
struct predecessor {
	const char *session_dir;
	struct op_buffer daemonrc;
	struct op_buffer state;
};

static void predecessor_deinit(struct predecessor *predecessor)
{
	op_buffer_deinit(&predecessor->daemonrc);
	op_buffer_deinit(&predecessor->state);
}

/* A daemon that took its settings from elsewhere is left alone until ours change. */
static bool may_be_outdated(const struct control *control, const char *session_dir)
{
	OP_AUTO_FREE char *lock = op_text_format("%s/lock", session_dir);

	return control->changed || control->settings.capture ||
	       (lock && daemonrc_is_newer(control->config, lock));
}

static struct op_error *end_if_outdated(const struct control *control, const char *session_dir,
					struct predecessor *ended)
{
	OP_AUTO_BUFFER struct op_buffer wanted = { 0 };
	pid_t pid = channel_daemon_pid(session_dir);

	if (!pid || !may_be_outdated(control, session_dir))
		return NULL;
	ended->session_dir = NULL;
	OP_TRY(daemonrc_format(&control->settings, &wanted));
	OP_TRY(channel_ask(session_dir, "settings", &ended->daemonrc));
	if (!control->settings.capture &&
	    strcmp(op_buffer_text(&wanted), op_buffer_text(&ended->daemonrc)) == 0)
		return NULL;
	OP_TRY(channel_ask(session_dir, "state", &ended->state));
	cli_note("restarting the daemon with the new settings; its samples are kept");
	ended->session_dir = session_dir;
	return end_daemon(session_dir, pid);
}

static struct op_error *bring_back(const struct control *control, const struct predecessor *ended)
{
	OP_TRY(spawn_daemon(control, &(struct settings){ 0 }, &ended->daemonrc));

	pid_t spawned = channel_daemon_pid(ended->session_dir);

	if (strcmp(op_buffer_text(&ended->state), "running") == 0)
		OP_TRY(abandon_launch(ended->session_dir, spawned,
				      channel_ask(ended->session_dir, "start", NULL)));
	cli_note("the daemon goes on with its former settings");
	return NULL;
}

static bool has_lost_directory(const char *session_dir)
{
	OP_AUTO_BUFFER struct op_buffer answer = { 0 };

	return op_succeeds(channel_ask(session_dir, "directory-removed", &answer)) && answer.size;
}

/* A daemon is confined to the inode of its directory, so a new directory needs a new daemon. */
static void end_if_directory_removed(const char *session_dir)
{
	pid_t pid = channel_daemon_pid(session_dir);

	if (!pid || !has_lost_directory(session_dir))
		return;
	cli_note("restarting the daemon, since %s was removed", session_dir);
	op_error_destroy(end_daemon(session_dir, pid));
}

/* Settings with which the start fails are not saved, so the next plain start still works. */
static struct op_error *start(struct control *control, bool samples)
{
	OP_SCOPED(predecessor_deinit) struct predecessor ended = { 0 };

	end_if_directory_removed(control->session_dir);
	OP_TRY(end_if_outdated(control, control->former_session_dir, &ended));
	OP_TRY(end_if_outdated(control, control->session_dir, &ended));

	struct op_error *error = NULL;

	if (!channel_daemon_pid(control->session_dir))
		error = launch(control, samples);
	else if (samples)
		error = channel_ask(control->session_dir, "start", NULL);
	if (error && ended.session_dir)
		cli_warn_of(bring_back(control, &ended));
	OP_TRY(error);
	/* A board's root file system may be read-only, which is no reason not to profile. */
	if (control->changed)
		cli_warn_of(commit_settings(control));
	return NULL;
}

struct op_error *control_start_daemon(struct control *control)
{
	return start(control, false);
}

struct op_error *control_start(struct control *control)
{
	OP_TRY(start(control, true));
	say("", "Profiler running.");
	return NULL;
}

struct op_error *control_dump(struct control *control)
{
	if (!channel_daemon_pid(control->session_dir))
		return op_error_create(
			OP_ERROR_NOT_FOUND,
			"no daemon is running for %s; 'opcontrol --start' starts one",
			control->session_dir);
	return channel_ask(control->session_dir, "dump", NULL);
}

struct op_error *control_stop(struct control *control)
{
	if (!channel_daemon_pid(control->session_dir)) {
		fputs("Daemon not running\n", stderr);
		return NULL;
	}
	say("", "Stopping profiling.");
	return channel_ask(control->session_dir, "stop", NULL);
}

struct op_error *control_reset(struct control *control)
{
	OP_SCOPED(session_dir_close) struct session_dir dir = SESSION_DIR_INIT;

	if (channel_daemon_pid(control->session_dir))
		return channel_ask(control->session_dir, "reset", NULL);
	if (access(control->session_dir, F_OK) < 0 && errno == ENOENT)
		return NULL;
	OP_TRY(session_dir_enter(&dir, control->session_dir));
	return session_dir_reset(&dir, INT64_MAX);
}

struct op_error *control_save(struct control *control)
{
	OP_AUTO_FREE char *request = op_text_format("save %s", control->argument);
	OP_AUTO_BUFFER struct op_buffer answer = { 0 };
	OP_SCOPED(session_dir_close) struct session_dir dir = SESSION_DIR_INIT;
	bool saved = false;

	if (!request)
		return op_error_no_memory();
	OP_TRY(session_dir_check_name(control->argument));
	if (channel_daemon_pid(control->session_dir)) {
		OP_TRY(channel_ask(control->session_dir, request, &answer));
		saved = answer.size;
	} else if (access(control->session_dir, F_OK) == 0) {
		OP_TRY(session_dir_enter(&dir, control->session_dir));
		OP_TRY(session_dir_save(&dir, control->argument, &saved));
	}
	if (!saved)
		cli_note("there is nothing to save: the current session in %s has no samples",
			 control->session_dir);
	return NULL;
}

struct op_error *control_list_events(struct control *control OP_UNUSED)
{
	OP_AUTO_FREE char *program = NULL;

	OP_TRY(op_file_installed_path(OP_BINDIR "/ophelp", &program));
	execl(program, "ophelp", NULL);
	return op_error_advise(
		op_error_from_errno(errno, "cannot run %s", program),
		"a build with --disable-pp has none, so run 'ophelp --cpu-type=TYPE' on a workstation");
}

/* Prints nothing for the default, 0. */
static void print_number(const char *label, uint32_t number)
{
	if (number)
		printf("%s%u\n", label, number);
}

static void print_settings(const struct settings *settings)
{
	uint32_t separation = settings->counting.separation;

	say("Session-dir: ", settings_session_dir(settings));
	for (size_t i = 0; i < settings->sampling.events.count; i++) {
		printf("Event %zu", i);
		say(": ", settings->sampling.events.items[i]);
	}
	printf("Separate options:%s%s%s%s%s\n", separation & OP_SEPARATE_LIB ? " library" : "",
	       separation & OP_SEPARATE_KERNEL ? " kernel" : "",
	       separation & OP_SEPARATE_THREAD ? " thread" : "",
	       separation & OP_SEPARATE_CPU ? " cpu" : "", separation ? "" : " none");
	say("vmlinux file: ", settings->counting.vmlinux ? settings->counting.vmlinux : "none");
	say("Image filter: ",
	    settings->counting.image_filter ? settings->counting.image_filter : "none");
	printf("Call-graph depth: %u\n", source_callgraph(&settings->sampling));
	if (settings->sampling.trusts_frame_pointers)
		say("Unwind: ", "fp");
	print_number("Stack size: ", settings->sampling.stack_size);
	if (settings->sampling.off_cpu)
		say("Off-CPU time: ", "on");
	print_number("Buffer size: ", settings->sampling.buffer_size);
	print_number("CPU buffer watershed: ", settings->sampling.buffer_watershed);
	print_number("CPU buffer size: ", settings->sampling.cpu_buffer_size);
	print_number("Frequency: ", settings->sampling.frequency);
	if (settings->sampling.precise)
		say("Precise: ", settings->sampling.precise);
	if (settings->session.limits.bytes)
		say("Max size: ", retention_size_text(settings->session.limits.bytes).text);
	if (settings->session.limits.seconds)
		say("Keep: ", retention_age_text(settings->session.limits.seconds).text);
	if (settings->session.no_image_cache)
		say("Image cache: ", "off");
}

struct op_error *control_status(struct control *control)
{
	OP_SCOPED(settings_deinit) struct settings running = { 0 };
	OP_AUTO_BUFFER struct op_buffer answer = { 0 };
	pid_t pid = channel_daemon_pid(control->session_dir);

	if (!pid) {
		say("", "Daemon not running");
		print_settings(&control->settings);
		if (control->settings.source != SOURCE_AUTO)
			say("Source: ", settings_source_name(control->settings.source));
		return NULL;
	}
	/* The log may lack a failure to write, since a read-only disk takes no warning either. */
	if (op_succeeds(channel_ask(control->session_dir, "failure", &answer)) && answer.size)
		cli_warn("%s", op_buffer_text(&answer));
	OP_TRY(channel_ask(control->session_dir, "state", &answer));
	printf("Daemon %s: pid %d\n", op_buffer_text(&answer), pid);
	OP_TRY(channel_ask(control->session_dir, "settings", &answer));
	OP_TRY(daemonrc_parse(&answer, "the daemon's settings", &running));
	print_settings(&running);
	OP_TRY(say_answer(control, "Source: ", "source"));
	if (!has_lost_directory(control->session_dir))
		return say_answer(control, "Sampling: ", "events");
	cli_warn(
		"%s was removed, so the daemon has stopped sampling; 'opcontrol --start' begins afresh",
		control->session_dir);
	return NULL;
}
