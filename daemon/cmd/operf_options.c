// SPDX-License-Identifier: GPL-2.0-or-later
#include "daemon/cmd/operf.h"

#include <errno.h>

#include "cli/duration.h"
#include "libop/base/clock.h"
#include "libop/store/layout.h"

#define SHORTEST_SECONDS 0.001
#define LONGEST_SECONDS 2e9
#define MOST_RUNS 10000

enum {
	OPTION_PID = SETTING_COUNT,
	OPTION_CGROUP,
	OPTION_USER,
	OPTION_SYSTEM_WIDE,
	OPTION_DURATION,
	OPTION_REPEAT,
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
	  "profile these running processes and their descendants", "PID,..." },
	{ "cgroup", '\0', POPT_ARG_STRING, NULL, OPTION_CGROUP,
	  "profile this cgroup and those below it, such as a container's", "PATH" },
	{ "user", '\0', POPT_ARG_STRING, NULL, OPTION_USER, "profile this user's processes",
	  "NAME" },
	{ "system-wide", 's', POPT_ARG_NONE, NULL, OPTION_SYSTEM_WIDE,
	  "profile everything until Ctrl-C, or while COMMAND runs", NULL },
	{ "duration", '\0', POPT_ARG_STRING, NULL, OPTION_DURATION,
	  "stop after this long, such as 30 or 5min, and end COMMAND", "TIME" },
	{ "repeat", '\0', POPT_ARG_STRING, NULL, OPTION_REPEAT,
	  "record N runs into the session, to show their noise", "N" },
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

static struct op_error *parse_duration(const char *text, int64_t *ns)
{
	double seconds = 0;
	const char *rest = cli_duration_read(text, false, &seconds);

	if (!rest || *rest || seconds < SHORTEST_SECONDS || seconds > LONGEST_SECONDS)
		return op_error_create(
			OP_ERROR_INVALID,
			"--duration takes seconds, or a time with one of the units " CLI_DURATION_UNITS
			", such as 30 or 5min, not '%s'",
			text);
	*ns = (int64_t)(seconds * (double)OP_NS_PER_SECOND);
	return NULL;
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
		return selection_add_pids(&invocation->selection, value);
	if (option == OPTION_CGROUP)
		return selection_set_cgroup(&invocation->selection, value);
	if (option == OPTION_USER)
		return selection_set_user(&invocation->selection, value);
	if (option == OPTION_DURATION)
		return parse_duration(value, &invocation->duration_ns);
	if (option == OPTION_REPEAT)
		return cli_parse_number("--repeat", value, 1, MOST_RUNS, &invocation->runs);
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

static struct op_error *check_target(const struct invocation *invocation)
{
	const struct selection *selection = &invocation->selection;
	int given = !!selection->pids.count + !!selection->cgroup + !!selection->user_name +
		    invocation->system_wide;

	if (selection->pids.count && (invocation->system_wide || *invocation->words))
		return op_error_create(
			OP_ERROR_INVALID,
			"--pid goes with neither a command nor --system-wide; give one of the three");
	if (given > 1)
		return op_error_create(
			OP_ERROR_INVALID,
			"--pid, --cgroup, --user and --system-wide each say what to profile; give one of them");
	if (!given && !*invocation->words)
		return op_error_create(
			OP_ERROR_INVALID,
			"nothing to profile; give a command, --pid, --cgroup, --user or --system-wide, or see 'operf --help'");
	if (invocation->per_task && (invocation->system_wide || selection->cgroup))
		return op_error_create(
			OP_ERROR_INVALID,
			"--per-task follows a command or --pid, so it does not go with %s; leave one out",
			selection->cgroup ? "--cgroup" : "--system-wide");
	if (invocation->runs > 1 && !*invocation->words && !invocation->duration_ns)
		return op_error_create(
			OP_ERROR_INVALID,
			"--repeat needs runs that end; give a command or --duration");
	if (invocation->runs > 1 && invocation->settings.capture)
		return op_error_create(OP_ERROR_INVALID,
				       "a capture holds one run, so it does not go with --repeat");
	return NULL;
}

static struct op_error *complete_settings(struct invocation *invocation)
{
	struct settings *settings = &invocation->settings;

	OP_TRY(check_target(invocation));
	if (settings->counting.vmlinux && access(settings->counting.vmlinux, R_OK) < 0)
		return op_error_from_errno(errno, "cannot read %s", settings->counting.vmlinux);
	invocation->follows_pids = invocation->selection.pids.count;
	settings->counting.separation |= OP_SEPARATE_LIB | OP_SEPARATE_KERNEL;
	return settings->session_dir ?
		       NULL :
		       settings_apply(settings, SET_SESSION_DIR, OP_LOCAL_SESSION_DIR);
}

struct op_error *operf_parse(struct invocation *invocation, int argc, char **argv,
			     bool *is_answered)
{
	const struct cli_syntax syntax = { options_table, "[OPTION...] [COMMAND [ARGUMENT...]]",
					   true, handle_option };

	OP_TRY(cli_options_parse(&invocation->options, &syntax, argc, argv, invocation));
	invocation->words = invocation->options.arguments;
	*is_answered = cli_options_answer(&invocation->options);
	return *is_answered ? NULL : complete_settings(invocation);
}
