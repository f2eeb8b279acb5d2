// SPDX-License-Identifier: GPL-2.0-or-later
/* oprofiled: the daemon that opcontrol starts, and the replay of captures. */
#include <errno.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

#include "cli/message.h"
#include "cli/options.h"
#include "daemon/control/channel.h"
#include "daemon/control/daemonrc.h"
#include "daemon/recorder/recorder.h"
#include "daemon/source/file/manifest.h"
#include "daemon/source/file/perf_data.h"
#include "daemon/source/module/module.h"
#include "daemon/source/source.h"
#include "libop/base/file.h"
#include "libop/base/text.h"

#define LOG_NAME "oprofiled.log"

enum {
	OPTION_CONFIG = SETTING_COUNT,
	OPTION_FOREGROUND,
	OPTION_PAUSED,
	OPTION_REPLAY,
	OPTION_COOKIES,
	OPTION_WORD_SIZE,
	OPTION_BIG_ENDIAN,
	OPTION_ROOT,
	OPTION_IMAGE_PATH,
	OPTION_KALLSYMS,
	OPTION_LIST_MISSING,
	OPTION_OLD_EVENTS,
	OPTION_EXTENSION,
	/* Plus the bit of enum op_separation. */
	OPTION_SEPARATE,
};

static struct poptOption replay_options[] = {
	{ "replay", '\0', POPT_ARG_STRING, NULL, OPTION_REPLAY,
	  "read this stream, capture or perf.data file into the session and exit", "FILE" },
	{ "cookies", '\0', POPT_ARG_STRING, NULL, OPTION_COOKIES, "lines of 'HEXCOOKIE PATH'",
	  "FILE" },
	{ "word-size", '\0', POPT_ARG_STRING, NULL, OPTION_WORD_SIZE, "bytes in a word", "4|8" },
	{ "big-endian", '\0', POPT_ARG_NONE, NULL, OPTION_BIG_ENDIAN, "the stream's byte order",
	  NULL },
	{ "root", '\0', POPT_ARG_STRING, NULL, OPTION_ROOT,
	  "perf.data: look for images below this sysroot", "DIR" },
	{ "image-path", '\0', POPT_ARG_STRING, NULL, OPTION_IMAGE_PATH,
	  "perf.data: also look for images and perf maps here; can be repeated", "DIR" },
	{ "kallsyms", '\0', POPT_ARG_STRING, NULL, OPTION_KALLSYMS,
	  "perf.data: a copy of its machine's /proc/kallsyms", "FILE" },
	/* For the report tools: prints the paths that were tried in vain, each with a zero behind
	   it. */
	{ "list-missing", '\0', POPT_ARG_NONE | POPT_ARGFLAG_DOC_HIDDEN, NULL, OPTION_LIST_MISSING,
	  NULL, NULL },
	POPT_TABLEEND,
};

static struct poptOption old_options[] = {
	{ "events", '\0', POPT_ARG_STRING, NULL, OPTION_OLD_EVENTS, "as --event",
	  "NAME:NUMBER:COUNTER:COUNT:MASK:KERNEL:USER,..." },
	{ "separate-lib", '\0', POPT_ARG_STRING, NULL, OPTION_SEPARATE + OP_SEPARATE_LIB, NULL,
	  "0|1" },
	{ "separate-kernel", '\0', POPT_ARG_STRING, NULL, OPTION_SEPARATE + OP_SEPARATE_KERNEL,
	  NULL, "0|1" },
	{ "separate-thread", '\0', POPT_ARG_STRING, NULL, OPTION_SEPARATE + OP_SEPARATE_THREAD,
	  NULL, "0|1" },
	{ "separate-cpu", '\0', POPT_ARG_STRING, NULL, OPTION_SEPARATE + OP_SEPARATE_CPU, NULL,
	  "0|1" },
	{ "ext-feature", 'x', POPT_ARG_STRING | POPT_ARGFLAG_DOC_HIDDEN, NULL, OPTION_EXTENSION,
	  NULL, NULL },
	POPT_TABLEEND,
};

static const struct poptOption options_table[] = {
	{ "config", '\0', POPT_ARG_STRING, NULL, OPTION_CONFIG,
	  "take settings from this daemonrc; later options override them", "FILE" },
	{ "foreground", '\0', POPT_ARG_NONE, NULL, OPTION_FOREGROUND, "do not detach", NULL },
	{ "paused", '\0', POPT_ARG_NONE, NULL, OPTION_PAUSED, "wait for 'opcontrol --start'",
	  NULL },
	{ "version", 'v', POPT_ARG_NONE, NULL, CLI_OPTION_VERSION, "show the version", NULL },
	{ NULL, '\0', POPT_ARG_INCLUDE_TABLE, settings_options, 0, "Settings:", NULL },
	{ NULL, '\0', POPT_ARG_INCLUDE_TABLE, replay_options, 0, "Replay:", NULL },
	{ NULL, '\0', POPT_ARG_INCLUDE_TABLE, old_options, 0, "As OProfile wrote them:", NULL },
	CLI_AUTOHELP POPT_TABLEEND,
};

struct invocation {
	struct cli_options options;
	struct settings settings;
	struct replay_request replay;
	struct search_places places;
	bool lists_missing;
	bool has_own_events;
	bool foreground;
	bool paused;
};

static size_t count_colons(const char *text)
{
	size_t colons = 0;

	for (; *text && *text != ','; text++)
		colons += *text == ':';
	return colons;
}

/* OProfile's form also has the event's number and its counter, which we work out ourselves. */
static struct op_error *add_events(struct invocation *invocation, const char *list)
{
	OP_AUTO_FREE char *copy = strdup(list);

	if (!copy)
		return op_error_no_memory();
	if (!invocation->has_own_events)
		invocation->settings.sampling.events.count = 0;
	invocation->has_own_events = true;
	if (count_colons(list) != 6)
		return *list ? settings_apply(&invocation->settings, SET_EVENT, list) : NULL;
	for (char *rest = copy; rest && *rest;) {
		char *fields = strsep(&rest, ",");
		const char *name = strsep(&fields, ":");

		strsep(&fields, ":");
		strsep(&fields, ":");

		OP_AUTO_FREE char *spec = op_text_format("%s:%s", name, fields ? fields : "");

		OP_TRY(spec ? settings_apply(&invocation->settings, SET_EVENT, spec) :
			      op_error_no_memory());
	}
	return NULL;
}

/* The broker, which opens what lies there, has another working directory. */
static struct op_error *add_place(struct invocation *invocation, int option, const char *path)
{
	struct search_places *places = &invocation->places;
	OP_AUTO_FREE char *absolute = NULL;

	OP_TRY(op_file_absolute_path(path, &absolute));
	OP_TRY(op_arena_keep(&invocation->settings.texts, absolute, &path));
	if (option == OPTION_IMAGE_PATH)
		return op_vector_push(&places->folders, path);
	*(option == OPTION_ROOT ? &places->root : &places->kallsyms) = path;
	return NULL;
}

static struct op_error *handle_option(void *state, int option, const char *value)
{
	struct invocation *invocation = state;
	uint64_t number;

	switch (option) {
	case SET_EVENT:
	case OPTION_OLD_EVENTS:
		return add_events(invocation, value);
	case OPTION_CONFIG:
		return daemonrc_read(value, &invocation->settings);
	case OPTION_REPLAY:
		invocation->replay.path = value;
		return NULL;
	case OPTION_COOKIES:
		invocation->replay.cookies = value;
		return NULL;
	case OPTION_ROOT:
	case OPTION_IMAGE_PATH:
	case OPTION_KALLSYMS:
		return add_place(invocation, option, value);
	case OPTION_WORD_SIZE:
		if (strcmp(value, "4") != 0 && strcmp(value, "8") != 0)
			return op_error_create(OP_ERROR_INVALID,
					       "--word-size takes 4 or 8, not '%s'", value);
		invocation->replay.word_size = (unsigned int)(*value - '0');
		return NULL;
	case OPTION_EXTENSION:
		return op_error_create(
			OP_ERROR_UNSUPPORTED,
			"--ext-feature was for AMD's instruction-based sampling, which perf_event has now; use --source=perf");
	default:
		if (option < SETTING_COUNT)
			return settings_apply(&invocation->settings, option, value);
	}
	invocation->foreground |= option == OPTION_FOREGROUND;
	invocation->lists_missing |= option == OPTION_LIST_MISSING;
	invocation->paused |= option == OPTION_PAUSED;
	invocation->replay.big_endian |= option == OPTION_BIG_ENDIAN;
	if (option < OPTION_SEPARATE)
		return NULL;
	OP_TRY(cli_parse_number("each --separate-* option", value, 0, 1, &number));
	invocation->settings.counting.separation &= ~(uint32_t)(option - OPTION_SEPARATE);
	if (number)
		invocation->settings.counting.separation |= (uint32_t)(option - OPTION_SEPARATE);
	return NULL;
}

static bool is_perf_data(const char *path)
{
	return path && (!strcmp(path, "-") || op_perf_is_recording(path));
}

static struct op_error *open_file(const struct invocation *invocation, struct source **source)
{
	const struct source_options *options = &invocation->settings.sampling;
	const char *path = invocation->replay.path;

	return is_perf_data(path) ? perf_data_open(options, path, &invocation->places, source) :
				    replay_source_open(options, &invocation->replay, source);
}

static void list_missing(const struct perf_data *data)
{
	for (uint32_t i = 0; data && i < op_string_pool_count(&data->finder.missing); i++)
		printf("%s%c", op_string_pool_text(&data->finder.missing, i), '\0');
}

static struct op_error *replay(const struct invocation *invocation)
{
	OP_AUTO(recorder_destroy) struct recorder *recorder = NULL;

	if (invocation->settings.capture)
		return op_error_create(
			OP_ERROR_INVALID,
			"--capture saves a live recording, so it does not go with --replay");
	OP_TRY(recorder_create(&invocation->settings, LOG_NAME, false, &recorder));
	OP_TRY(open_file(invocation, &recorder->source));
	OP_TRY(recorder_confine(recorder, 0, NULL));
	OP_TRY(recorder_start(recorder));

	struct op_error *error = recorder_finish(recorder);

	error = op_error_first(error, recorder_check_whole(recorder));

	struct session_totals totals = session_totals(recorder->session);

	cli_note("replayed %" PRIu64 " samples, %" PRIu64 " lost, into %s", totals.counted,
		 totals.lost, settings_session_dir(&invocation->settings));
	if (invocation->lists_missing)
		list_missing(perf_data_of(recorder->source));
	return error;
}

/* Returns in the child. The parent exits once the child is ready, or has failed and said why. */
static struct op_error *fork_away(int *ready)
{
	int ends[2];
	pid_t child = pipe2(ends, O_CLOEXEC) < 0 ? -1 : fork();

	if (child < 0)
		return op_error_from_errno(errno, "cannot start the daemon");
	close(ends[child ? 1 : 0]);
	if (child) {
		if (read(ends[0], &(char){ 0 }, 1) == 1)
			_exit(0);
		waitpid(child, NULL, 0);
		_exit(1);
	}
	setsid();
	/* What the caller left open could be a pipe that it waits on for ever. */
	*ready = ends[1] == 3 ? 3 : dup3(ends[1], 3, O_CLOEXEC);
	closefrom(4);
	return NULL;
}

static struct op_error *detach(int ready)
{
	OP_AUTO_CLOSE int null = open("/dev/null", O_RDWR | O_CLOEXEC);

	if (null < 0 || chdir("/") < 0)
		return op_error_from_errno(errno, "cannot detach");
	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
		dup2(null, fd);
	return op_file_write_fd(ready, "the sign of being ready", "", 1);
}

static struct op_error *catch_signals(int *signals)
{
	sigset_t caught;

	sigemptyset(&caught);
	sigaddset(&caught, SIGHUP);
	sigaddset(&caught, SIGINT);
	sigaddset(&caught, SIGTERM);
	sigprocmask(SIG_SETMASK, &caught, NULL);
	signal(SIGCHLD, SIG_DFL);
	*signals = signalfd(-1, &caught, SFD_CLOEXEC | SFD_NONBLOCK);
	return *signals < 0 ? op_error_from_errno(errno, "cannot catch signals") : NULL;
}

/* The module or perf_event, as the settings and this machine allow. */
static struct op_error *open_source(const struct settings *settings, struct source **source)
{
	if (settings->source != SOURCE_PERF) {
		bool is_chosen = settings->source == SOURCE_MODULE, is_only_pmu;
		/* A capture prefers the module, whose stream tells less of other processes. */
		struct op_error *obstacle = module_source_open(
			&settings->sampling, is_chosen || settings->capture, &is_only_pmu, source);

		if (!obstacle || is_chosen || is_only_pmu)
			return obstacle;
		cli_note("using perf_event, not the module: %s", obstacle->message);
		op_error_destroy(obstacle);
	}
	return perf_source_open(&settings->sampling, &(struct source_target){ 0 }, source);
}

static struct op_error *serve(const struct invocation *invocation)
{
	const char *session_dir = settings_session_dir(&invocation->settings);
	OP_AUTO(recorder_destroy) struct recorder *recorder = NULL;
	const struct sockaddr_un address = channel_address(session_dir);
	OP_AUTO_CLOSE int ready = -1, signals = -1, listener = -1;

	if (geteuid() != 0)
		return op_error_create(
			OP_ERROR_PERMISSION,
			"the daemon needs root; use sudo, or profile your own command with operf");
	if (!invocation->foreground)
		OP_TRY(fork_away(&ready));
	OP_TRY(catch_signals(&signals));
	OP_TRY(recorder_create(&invocation->settings, LOG_NAME, true, &recorder));
	cli_warn_of(recorder_check_room(recorder));
	OP_TRY(open_source(&invocation->settings, &recorder->source));
	OP_TRY(channel_listen(session_dir, &listener));
	/* In the foreground the daemon fails instead, so that a service manager restarts it. */
	recorder->outlives_directory = !invocation->foreground;

	struct op_error *error = recorder_confine(recorder, 0, address.sun_path);

	if (!error && !invocation->paused)
		error = recorder_start(recorder);
	if (!error && !invocation->foreground)
		error = detach(ready);
	if (!error)
		error = server_run(recorder, listener, signals);
	broker_remove_socket();
	cli_log("ending: %s", error ? error->message : "as asked");
	return error;
}

static struct op_error *run(struct invocation *invocation, int argc, char **argv)
{
	const struct replay_request *request = &invocation->replay;
	const struct search_places *places = &invocation->places;

	OP_TRY(cli_options_parse(&invocation->options,
				 &(struct cli_syntax){ options_table, .handle = handle_option },
				 argc, argv, invocation));
	if (cli_options_answer(&invocation->options))
		return NULL;
	OP_TRY(cli_options_refuse_arguments(&invocation->options));
	OP_TRY(settings_check(&invocation->settings));
	invocation->places.vmlinux = invocation->settings.counting.vmlinux;
	if ((request->cookies || request->word_size || request->big_endian) &&
	    (!request->path || is_perf_data(request->path)))
		return op_error_create(
			OP_ERROR_INVALID,
			"--cookies, --word-size and --big-endian need --replay=FILE with the module's stream");
	if ((places->root || places->kallsyms || places->folders.count) &&
	    !is_perf_data(request->path))
		return op_error_create(
			OP_ERROR_INVALID,
			"--root, --image-path and --kallsyms need --replay=FILE with a perf.data file");
	return request->path ? replay(invocation) : serve(invocation);
}

int main(int argc, char **argv)
{
	struct invocation invocation = { 0 };
	struct op_error *error = run(&invocation, argc, argv);

	op_vector_deinit(&invocation.places.folders);
	settings_deinit(&invocation.settings);
	cli_options_deinit(&invocation.options);
	return cli_finish(error, 1);
}
