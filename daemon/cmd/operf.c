// SPDX-License-Identifier: GPL-2.0-or-later
/* operf: profiles one command, one process or the whole system, with no daemon. */
#include <errno.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/signalfd.h>
#include <sys/syscall.h>

#include "cli/launch.h"
#include "cli/message.h"
#include "cli/options.h"
#include "daemon/commit/rotation.h"
#include "daemon/commit/session_dir.h"
#include "daemon/recorder/recorder.h"
#include "daemon/source/source.h"
#include "daemon/system/procfs.h"
#include "libop/base/file.h"
#include "libop/store/layout.h"

enum {
	OPTION_PID = SETTING_COUNT,
	OPTION_SYSTEM_WIDE,
	OPTION_PER_TASK,
	OPTION_CALLGRAPH,
	OPTION_THREAD,
	OPTION_CPU,
	OPTION_SESSION,
	OPTION_APPEND,
	OPTION_LAZY,
};

static const struct poptOption options_table[] = {
	{ "pid", 'p', POPT_ARG_STRING, NULL, OPTION_PID,
	  "profile this running process and its descendants; may be repeated", "PID" },
	{ "system-wide", 's', POPT_ARG_NONE, NULL, OPTION_SYSTEM_WIDE,
	  "profile everything until Ctrl-C, or while COMMAND runs", NULL },
	{ "per-task", '\0', POPT_ARG_NONE, NULL, OPTION_PER_TASK,
	  "never interrupt other programs, and so miss short-lived tasks", NULL },
	{ "events", 'e', POPT_ARG_STRING, NULL, SET_EVENT,
	  "the events to sample; ophelp lists them", "NAME[:COUNT[:MASK[:KERNEL[:USER]]]],..." },
	{ "event", '\0', POPT_ARG_STRING | POPT_ARGFLAG_DOC_HIDDEN, NULL, SET_EVENT, NULL, NULL },
	{ "frequency", 'F', POPT_ARG_STRING, NULL, SET_FREQUENCY,
	  "samples a second for events without a count (997)", "HZ" },
	{ "precise", '\0', POPT_ARG_STRING, NULL, SET_PRECISE, "perf_event's precise_ip (0)",
	  "best|0|1|2|3" },
	{ "callgraph", 'g', POPT_ARG_NONE, NULL, OPTION_CALLGRAPH, "record call stacks", NULL },
	{ "unwind", '\0', POPT_ARG_STRING, NULL, SET_UNWIND,
	  "fp is cheaper, and needs frame pointers", "auto|fp" },
	{ "stack-size", '\0', POPT_ARG_STRING, NULL, SET_STACK_SIZE,
	  "copy less of each stack than the most (65528)", "BYTES" },
	{ "off-cpu", '\0', POPT_ARG_NONE, NULL, SET_OFF_CPU,
	  "also record where threads block, as OFF_CPU", NULL },
	{ "separate-thread", 't', POPT_ARG_NONE, NULL, OPTION_THREAD, "count each thread apart",
	  NULL },
	{ "separate-cpu", 'c', POPT_ARG_NONE, NULL, OPTION_CPU, "count each CPU apart", NULL },
	{ "vmlinux", 'k', POPT_ARG_STRING, NULL, SET_VMLINUX,
	  "the kernel's image, for its lines and code", "FILE" },
	{ "session-dir", 'd', POPT_ARG_STRING, NULL, SET_SESSION_DIR,
	  "in place of ./" OP_LOCAL_SESSION_DIR, "DIR" },
	{ "session", '\0', POPT_ARG_STRING, NULL, OPTION_SESSION,
	  "record under this name, in place of " OP_CURRENT_SESSION, "NAME" },
	{ "append", 'a', POPT_ARG_NONE, NULL, OPTION_APPEND,
	  "add to the session, instead of renaming it and starting anew", NULL },
	{ "cpu-buffer-size", '\0', POPT_ARG_STRING, NULL, SET_CPU_BUFFER_SIZE, "each CPU's ring",
	  "SAMPLES" },
	{ "no-image-cache", '\0', POPT_ARG_NONE, NULL, SET_NO_IMAGE_CACHE,
	  "keep no copies of sampled images", NULL },
	{ "max-size", '\0', POPT_ARG_STRING, NULL, SET_MAX_SIZE,
	  "merge and then drop old samples, to stay within this", "SIZE" },
	{ "keep", '\0', POPT_ARG_STRING, NULL, SET_KEEP,
	  "drop samples that are older, such as 10min", "TIME" },
	{ "capture", '\0', POPT_ARG_STRING, NULL, SET_CAPTURE,
	  "also save the raw records there, for oprofiled --replay", "DIR" },
	{ "lazy-conversion", 'l', POPT_ARG_NONE, NULL, OPTION_LAZY,
	  "accepted; there is nothing to convert", NULL },
	{ "verbose", 'V', POPT_ARG_STRING, NULL, SET_VERBOSE, "write more to the log", "LIST" },
	{ "version", 'v', POPT_ARG_NONE, NULL, CLI_OPTION_VERSION, "show the version", NULL },
	{ "help", 'h', POPT_ARG_NONE, NULL, CLI_OPTION_HELP, "show this", NULL },
	{ "usage", 'u', POPT_ARG_NONE, NULL, CLI_OPTION_USAGE, "show the options in brief", NULL },
	POPT_TABLEEND,
};

struct invocation {
	struct cli_options options;
	struct settings settings;
	/* The processes of --pid, or the command's process unless --system-wide is given. */
	OP_VECTOR(uint32_t) pids;
	bool system_wide;
	bool per_task;
	/* NULL for the current session. */
	const char *session;
	bool append;

	const char *const *words;
	struct cli_launch command;
	bool cannot_run;
	bool was_signalled;
};

static struct op_error *add_pid(struct invocation *invocation, const char *text)
{
	uint64_t number;
	uint32_t tgid;

	OP_TRY(cli_parse_number("--pid", text, 1, INT32_MAX, &number));
	OP_TRY(procfs_tgid_of((uint32_t)number, &tgid));
	op_vector_for_each(pid, &invocation->pids)
		if (*pid == tgid)
			return NULL;
	return op_vector_push(&invocation->pids, tgid);
}

static struct op_error *handle_option(void *state, int option, const char *value)
{
	struct invocation *invocation = state;

	/* --unwind and --stack-size imply --callgraph. */
	if (option == OPTION_CALLGRAPH || option == SET_UNWIND || option == SET_STACK_SIZE)
		invocation->settings.sampling.callgraph = DEEPEST_CALL_GRAPH;
	if (option < SETTING_COUNT)
		return settings_apply(&invocation->settings, option, value);
	if (option == OPTION_PID)
		return add_pid(invocation, value);
	if (option == OPTION_SESSION) {
		invocation->session = strcmp(value, OP_CURRENT_SESSION) == 0 ? NULL : value;
		return invocation->session ? session_dir_check_name(value) : NULL;
	}
	invocation->system_wide |= option == OPTION_SYSTEM_WIDE;
	invocation->per_task |= option == OPTION_PER_TASK;
	invocation->append |= option == OPTION_APPEND;
	invocation->settings.counting.separation |= option == OPTION_THREAD ? OP_SEPARATE_THREAD :
						    option == OPTION_CPU    ? OP_SEPARATE_CPU :
									      0;
	return NULL;
}

static struct op_error *complete_settings(struct invocation *invocation)
{
	struct settings *settings = &invocation->settings;

	if (invocation->pids.count && (invocation->system_wide || *invocation->words))
		return op_error_create(
			OP_ERROR_INVALID,
			"--pid goes with neither a command nor --system-wide; give one of the three");
	if (!invocation->pids.count && !invocation->system_wide && !*invocation->words)
		return op_error_create(
			OP_ERROR_INVALID,
			"nothing to profile; give a command, --pid=PID or --system-wide, or see 'operf --help'");
	if (invocation->per_task && invocation->system_wide)
		return op_error_create(
			OP_ERROR_INVALID,
			"--per-task follows a command or --pid, so it does not go with --system-wide; leave one out");
	if (settings->counting.vmlinux && access(settings->counting.vmlinux, R_OK) < 0)
		return op_error_from_errno(errno, "cannot read %s", settings->counting.vmlinux);
	settings->counting.separation |= OP_SEPARATE_LIB | OP_SEPARATE_KERNEL;
	return settings->session_dir ?
		       NULL :
		       settings_apply(settings, SET_SESSION_DIR, OP_LOCAL_SESSION_DIR);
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
	struct source_target target = { .kind = TARGET_SYSTEM, .per_task = invocation->per_task };

	if (invocation->pids.count) {
		target.kind = TARGET_PROCESSES;
		op_vector_for_each(pid, &invocation->pids)
			op_buffer_printf(&description, "%s%u", description.size ? "," : "pid ",
					 *pid);
	} else if (!invocation->system_wide) {
		target.kind = TARGET_COMMAND;
		OP_TRY(op_vector_push(&invocation->pids, (uint32_t)invocation->command.pid));
		for (const char *const *word = invocation->words; *word; word++) {
			op_buffer_append_text(&description, description.size ? " " : "");
			append_quoted(&description, *word);
		}
	}
	target.pids = invocation->pids.items;
	target.pid_count = invocation->pids.count;
	target.description = description.bytes;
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

/* Returns at the process's end, or with `*is_ended` false if a signal ends the profiling. */
static struct op_error *follow_process(struct invocation *invocation, struct recorder *recorder,
				       int signals, uint32_t pid, bool *is_ended)
{
	/* Readable when the process ends. Before Linux 5.3, /proc is asked at each turn instead. */
	OP_AUTO_CLOSE int process = pid ? (int)syscall(SYS_pidfd_open, pid, 0) : -1;

	for (;;) {
		struct pollfd others[] = { { signals, POLLIN, 0 }, { process, POLLIN, 0 } };
		struct signalfd_siginfo received;

		OP_TRY(recorder_wait(recorder, others, OP_COUNT_OF(others)));
		*is_ended =
			(invocation->command.pid && cli_launch_reap(&invocation->command, false)) ||
			others[1].revents ||
			(pid && process < 0 && procfs_process_state(pid) == PROCFS_GONE);
		if (*is_ended || (read(signals, &received, sizeof(received)) == sizeof(received) &&
				  take_signal(invocation, &received)))
			return NULL;
	}
}

static struct op_error *follow(struct invocation *invocation, struct recorder *recorder,
			       int signals)
{
	bool is_ended = true;

	if (*invocation->words || invocation->system_wide)
		OP_TRY(follow_process(invocation, recorder, signals, 0, &is_ended));
	for (size_t i = 0; !*invocation->words && is_ended && i < invocation->pids.count; i++)
		OP_TRY(follow_process(invocation, recorder, signals, invocation->pids.items[i],
				      &is_ended));
	recorder->has_target_ended = is_ended && !invocation->system_wide;
	if (recorder->has_target_ended)
		perf_source_set_command_time(recorder->source, invocation->command.cpu_ns);
	return NULL;
}

static void summarise(const struct recorder *recorder, bool per_task)
{
	const char *session_dir = recorder->settings->session_dir;
	struct session_totals totals = session_totals(recorder->session);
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
	cli_note("Profiler started");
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
	bool starts_at_exec = *invocation->words && !invocation->system_wide;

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
	if (!*invocation->words && invocation->pids.count)
		recorder_set_program(recorder, *invocation->pids.items);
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
	OP_TRY(recorder_create(&invocation->settings, "operf.log", invocation->system_wide,
			       &recorder));
	OP_TRY(open_source(invocation, recorder));
	OP_TRY(recorder_confine(recorder, invocation->command.pid, NULL));
	OP_TRY(begin(invocation, recorder));

	struct op_error *error = follow(invocation, recorder, signals);

	OP_TRY(op_error_first(error, recorder_finish(recorder)));
	OP_TRY(recorder_check_whole(recorder));
	summarise(recorder, invocation->per_task);
	return NULL;
}

static struct op_error *run(struct invocation *invocation, int argc, char **argv)
{
	const struct cli_syntax syntax = {
		options_table, "[OPTION...] (COMMAND [ARGUMENT...] | --pid=PID | --system-wide)",
		true, handle_option
	};

	OP_TRY(cli_options_parse(&invocation->options, &syntax, argc, argv, invocation));
	invocation->words = invocation->options.arguments;
	if (cli_options_answer(&invocation->options))
		return NULL;
	OP_TRY(complete_settings(invocation));
	return profile(invocation);
}

/* Our failure is no reason to cut short a command that has started. A signal ends the wait. */
static void outlast_command(struct cli_launch *command)
{
	sigset_t none;

	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);
	cli_launch_reap(command, true);
}

int main(int argc, char **argv)
{
	struct invocation invocation = { 0 };
	struct op_error *error = run(&invocation, argc, argv);
	int failure = cli_finish(error, invocation.cannot_run ? invocation.command.status :
								CLI_OWN_FAILURE);

	cli_launch_deinit(&invocation.command);
	if (failure && invocation.command.pid)
		outlast_command(&invocation.command);
	op_vector_deinit(&invocation.pids);
	settings_deinit(&invocation.settings);
	cli_options_deinit(&invocation.options);
	return failure ? failure : invocation.command.status;
}
