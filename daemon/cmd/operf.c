// SPDX-License-Identifier: GPL-2.0-or-later
/* operf: profiles a command, processes, a cgroup, a user or the whole system, with no daemon. */
#include <errno.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/signalfd.h>
#include <sys/syscall.h>
#include <sys/timerfd.h>

#include "cli/message.h"
#include "daemon/cmd/operf.h"
#include "daemon/commit/rotation.h"
#include "daemon/commit/session_dir.h"
#include "daemon/recorder/recorder.h"
#include "daemon/source/source.h"
#include "daemon/system/procfs.h"
#include "libop/base/file.h"
#include "libop/store/layout.h"
#include "libop/store/notes.h"

/* Otherwise a command only says for how long others are sampled. */
static bool samples_command(const struct invocation *invocation)
{
	return *invocation->words && !invocation->system_wide && !invocation->selection.cgroup &&
	       !invocation->selection.user_name;
}

/* Quotes the word so that it can be pasted into a shell. */
static void append_quoted(struct op_buffer *text, const char *word)
{
	static const char plain[] =
		"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+=/.,:@%";

	if (*word && !word[strspn(word, plain)]) {
		op_buffer_append_text(text, word);
		return;
	}
	op_buffer_append_text(text, "'");
	for (; *word; word++)
		op_buffer_append(text, *word == '\'' ? "'\\''" : word, *word == '\'' ? 4 : 1);
	op_buffer_append_text(text, "'");
}

static struct op_error *open_source(struct invocation *invocation, struct recorder *recorder)
{
	OP_AUTO_BUFFER struct op_buffer description = { 0 };
	struct source_target target;

	OP_TRY(selection_make_target(&invocation->selection, &target));
	target.per_task = invocation->per_task;
	if (samples_command(invocation)) {
		for (const char *const *word = invocation->words; *word; word++) {
			op_buffer_append_text(&description, description.size ? " " : "");
			append_quoted(&description, *word);
		}
		invocation->command_pid = (uint32_t)invocation->command.pid;
		target.kind = TARGET_COMMAND;
		target.pids = &invocation->command_pid;
		target.pid_count = 1;
		target.description = description.bytes;
	}
	return perf_source_open(&invocation->settings.sampling, &target, &recorder->source);
}

static struct op_error *catch_signals(int *signals)
{
	static const int caught[] = { SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM };
	sigset_t set;

	sigemptyset(&set);
	for (size_t i = 0; i < OP_COUNT_OF(caught); i++) {
		struct sigaction inherited;

		/* Under nohup, a hang-up is to be ignored. */
		if (caught[i] != SIGHUP || sigaction(SIGHUP, NULL, &inherited) < 0 ||
		    inherited.sa_handler != SIG_IGN)
			sigaddset(&set, caught[i]);
	}
	sigprocmask(SIG_BLOCK, &set, NULL);
	*signals = signalfd(-1, &set, SFD_CLOEXEC | SFD_NONBLOCK);
	return *signals < 0 ? op_error_from_errno(errno, "cannot catch signals") : NULL;
}

/* True when the profiling is to end without waiting for the command. */
static bool take_signal(struct invocation *invocation, const struct signalfd_siginfo *received)
{
	int number = (int)received->ssi_signo;
	struct sigaction inherited;

	if (number == SIGCHLD)
		return false;
	if (!invocation->command.pid)
		return true;
	/* The terminal has told the command too, which decides for itself. */
	if (received->ssi_code == SI_KERNEL)
		return false;
	if (invocation->was_signalled) {
		cli_warn("the command, pid %d, is left running", invocation->command.pid);
		invocation->command.status = 128 + number;
		return true;
	}
	invocation->was_signalled = true;
	/* A script's background job ignores SIGINT, and so does the command that it starts. */
	if (sigaction(number, NULL, &inherited) == 0 && inherited.sa_handler == SIG_IGN)
		number = SIGTERM;
	broker_signal_command(number);
	return false;
}

/* Returns at the process's end, or with `*is_ended` false if a signal or the time ends it all. */
static struct op_error *follow_process(struct invocation *invocation, struct recorder *recorder,
				       int signals, uint32_t pid, bool *is_ended)
{
	/* Readable when the process ends. Before Linux 5.3, /proc is asked at each turn instead. */
	OP_AUTO_CLOSE int process = pid ? (int)syscall(SYS_pidfd_open, pid, 0) : -1;

	for (;;) {
		struct pollfd others[] = { { signals, POLLIN, 0 },
					   { process, POLLIN, 0 },
					   { invocation->timer, POLLIN, 0 } };
		struct signalfd_siginfo received;

		OP_TRY(recorder_wait(recorder, others, OP_COUNT_OF(others)));
		*is_ended =
			(invocation->command.pid && cli_launch_reap(&invocation->command, false)) ||
			others[1].revents ||
			(pid && process < 0 && procfs_process_state(pid) == PROCFS_GONE);
		invocation->is_time_up = others[2].revents;
		if (*is_ended || invocation->is_time_up ||
		    (read(signals, &received, sizeof(received)) == sizeof(received) &&
		     take_signal(invocation, &received)))
			return NULL;
	}
}

/* Our failure is no reason to cut short a command that has started. A signal ends the wait. */
static void outlast_command(struct cli_launch *command)
{
	sigset_t none;

	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);
	cli_launch_reap(command, true);
}

static struct op_error *start_timer(struct invocation *invocation)
{
	struct itimerspec limit = { .it_value = op_ns_timespec(invocation->duration_ns) };

	if (!invocation->duration_ns)
		return NULL;
	invocation->timer = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC);
	if (invocation->timer < 0 || timerfd_settime(invocation->timer, 0, &limit, NULL) < 0)
		return op_error_from_errno(errno, "cannot time --duration");
	return NULL;
}

/* A run of the command that lacks part of its work says so in every report, and to the gate. */
static void note_early_end(const struct invocation *invocation, struct recorder *recorder)
{
	int number = invocation->command.fatal_signal;

	if (number)
		snprintf(recorder->last_note, sizeof(recorder->last_note), OP_NOTE_DIED " %d (%s)",
			 number, strsignal(number));
	else if (invocation->is_time_up)
		strcpy(recorder->last_note, OP_NOTE_TIME_UP);
	/* The first of several runs shows its notes, and this one is news in any of them. */
	if (number && (invocation->settings.session.is_repeated || !samples_command(invocation)))
		cli_warn("%s", recorder->last_note);
	if (!samples_command(invocation))
		*recorder->last_note = '\0';
}

static struct op_error *follow(struct invocation *invocation, struct recorder *recorder,
			       int signals)
{
	bool is_ended = true;

	if (!invocation->follows_pids)
		OP_TRY(follow_process(invocation, recorder, signals, 0, &is_ended));
	for (size_t i = 0;
	     invocation->follows_pids && is_ended && i < invocation->selection.pids.count; i++)
		OP_TRY(follow_process(invocation, recorder, signals,
				      invocation->selection.pids.items[i], &is_ended));
	recorder->has_target_ended =
		is_ended && (invocation->follows_pids || samples_command(invocation));
	if (recorder->has_target_ended)
		perf_source_set_command_time(recorder->source, invocation->command.cpu_ns);
	invocation->is_time_up &= !is_ended;
	invocation->can_run_again = invocation->is_time_up ||
				    (is_ended && *invocation->words && !invocation->command.status);
	note_early_end(invocation, recorder);
	return NULL;
}

/* As timeout(1) does. A command that dies of this has not failed. */
static void end_command(struct cli_launch *command)
{
	broker_signal_command(SIGTERM);
	outlast_command(command);
	if (command->fatal_signal == SIGTERM)
		command->status = 0;
}

/* Adds the run to those before it. True if another follows. */
static bool count_run(struct invocation *invocation, struct session_totals *totals)
{
	struct repetition *repetition = invocation->repetition;

	if (!repetition)
		return false;
	cli_note("run %" PRIu64 " of %" PRIu64 ": %" PRIu64 " samples", repetition->run,
		 repetition->runs, totals->counted);
	repetition->totals.counted += totals->counted;
	repetition->totals.unsampled += totals->unsampled;
	repetition->totals.lost += totals->lost;
	*totals = repetition->totals;
	repetition->goes_on = invocation->can_run_again && !invocation->was_signalled &&
			      repetition->run < repetition->runs;
	return repetition->goes_on;
}

static void summarise(const struct recorder *recorder, struct session_totals totals, bool per_task)
{
	const char *session_dir = recorder->settings->session_dir;
	OP_AUTO_BUFFER struct op_buffer events = { 0 };
	OP_AUTO_BUFFER struct op_buffer option = { 0 };
	OP_AUTO_FREE char *usual = NULL;

	source_describe_events(recorder->source, &events);
	if (op_succeeds(op_file_absolute_path(OP_LOCAL_SESSION_DIR, &usual)) &&
	    strcmp(usual, session_dir) == 0) {
		session_dir = "./" OP_LOCAL_SESSION_DIR;
	} else {
		op_buffer_append_text(&option, " --session-dir=");
		append_quoted(&option, session_dir);
	}
	if (strcmp(recorder->directory.session, OP_CURRENT_SESSION) != 0) {
		op_buffer_append_text(&option, " session:");
		append_quoted(&option, recorder->directory.session);
	}
	if (totals.unsampled * 100 > totals.counted)
		cli_note("%" PRIu64 " of the samples are [unsampled]: work in short-lived tasks%s",
			 totals.unsampled,
			 per_task ? ", which --per-task cannot name" :
				    " or in the kernel, which only root can name");
	cli_note("Profiling done. %" PRIu64 " samples (%s, through perf_event), %" PRIu64
		 " lost, in %s; next: opreport -l%s",
		 totals.counted, op_buffer_text(&events), totals.lost, session_dir,
		 op_buffer_text(&option));
}

/* Scripts wait for "Profiler started", so all that runs after that line must be sampled. */
static struct op_error *let_work_begin(struct invocation *invocation, struct recorder *recorder)
{
	if (!invocation->settings.session.is_repeated)
		cli_note("Profiler started");
	OP_TRY(start_timer(invocation));
	if (!*invocation->words)
		return NULL;

	struct op_error *error = cli_launch_release(&invocation->command);

	invocation->cannot_run = error && !invocation->command.pid;
	if (!error)
		recorder_set_program(recorder, (uint32_t)invocation->command.pid);
	return error;
}

static struct op_error *start(struct invocation *invocation, struct recorder *recorder,
			      struct rotation *rotation)
{
	bool starts_at_exec = samples_command(invocation);

	/* Where it can, the command goes first: a mistyped name then leaves nothing to undo. */
	if (starts_at_exec) {
		OP_TRY(recorder_start_sampling(recorder));
		OP_TRY(let_work_begin(invocation, recorder));
	}
	if (!invocation->append)
		OP_TRY(rotation_apply(rotation));
	OP_TRY(recorder_start(recorder));
	return starts_at_exec ? NULL : let_work_begin(invocation, recorder);
}

/* If this fails, every session has the name that it had. */
static struct op_error *begin(struct invocation *invocation, struct recorder *recorder)
{
	OP_SCOPED(rotation_deinit) struct rotation rotation = { 0 };

	OP_TRY(recorder_check_room(recorder));
	if (invocation->session)
		recorder->directory.session = invocation->session;
	if (invocation->follows_pids)
		recorder_set_program(recorder, *invocation->selection.pids.items);
	if (!invocation->append)
		rotation_plan(&rotation, &recorder->directory);

	struct op_error *error = start(invocation, recorder, &rotation);

	if (!error) {
		rotation_announce(&rotation);
		return NULL;
	}
	op_error_destroy(recorder_finish(recorder));
	recorder_abandon_session(recorder);
	cli_warn_of(rotation_undo(&rotation));
	return error;
}

static struct op_error *profile(struct invocation *invocation)
{
	OP_AUTO(recorder_destroy) struct recorder *recorder = NULL;
	OP_AUTO_CLOSE int signals = -1;
	sigset_t mask;

	/* The command is forked first, so that it inherits signals and limits as we found them. */
	sigprocmask(SIG_BLOCK, NULL, &mask);
	if (*invocation->words)
		OP_TRY(cli_launch_prepare(&invocation->command, invocation->words, &mask));
	OP_TRY(catch_signals(&signals));
	OP_TRY(recorder_create(&invocation->settings, "operf.log",
			       !invocation->follows_pids && !samples_command(invocation),
			       &recorder));
	OP_TRY(open_source(invocation, recorder));
	OP_TRY(recorder_confine(recorder, invocation->command.pid, NULL));
	OP_TRY(begin(invocation, recorder));

	struct op_error *error = follow(invocation, recorder, signals);

	error = op_error_first(error, recorder_finish(recorder));
	if (invocation->is_time_up && invocation->command.pid)
		end_command(&invocation->command);
	OP_TRY(error);
	OP_TRY(recorder_check_whole(recorder));

	struct session_totals totals = session_totals(recorder->session);

	if (!count_run(invocation, &totals))
		summarise(recorder, totals, invocation->per_task);
	return NULL;
}

static struct op_error *repeat(struct invocation *invocation)
{
	OP_TRY(repeat_fork_runs(invocation->runs, &invocation->repetition,
				&invocation->command.status));
	if (!invocation->repetition)
		return NULL;
	invocation->settings.session.is_repeated = invocation->repetition->run > 1;
	invocation->append |= invocation->repetition->run > 1;
	return profile(invocation);
}

static struct op_error *run(struct invocation *invocation, int argc, char **argv)
{
	bool is_answered = false;

	OP_TRY(operf_parse(invocation, argc, argv, &is_answered));
	if (is_answered)
		return NULL;
	return invocation->runs > 1 ? repeat(invocation) : profile(invocation);
}

int main(int argc, char **argv)
{
	struct invocation invocation = { .timer = -1 };
	struct op_error *error = run(&invocation, argc, argv);
	int failure = cli_finish(error, invocation.cannot_run ? invocation.command.status :
								CLI_OWN_FAILURE);

	cli_launch_deinit(&invocation.command);
	if (failure && invocation.command.pid)
		outlast_command(&invocation.command);
	op_close(&invocation.timer);
	selection_deinit(&invocation.selection);
	settings_deinit(&invocation.settings);
	cli_options_deinit(&invocation.options);
	return failure ? failure : invocation.command.status;
}
