// SPDX-License-Identifier: GPL-2.0-or-later
#include "daemon/control/server.h"

#include <signal.h>
#include <string.h>
#include <sys/signalfd.h>

#include "cli/message.h"
#include "daemon/commit/session_dir.h"
#include "daemon/control/channel.h"
#include "daemon/control/daemonrc.h"
#include "daemon/control/server_clients.h"
#include "libop/base/clock.h"
#include "libop/base/text.h"

struct server {
	struct recorder *recorder;
	struct clients clients;
	int64_t last_dump_ns;
	bool ending;
};

struct request {
	const char *argument;
	bool from_root;
	struct op_buffer answer;
};

static struct op_error *tell_session_dir(struct server *server, struct request *request)
{
	op_buffer_append_text(&request->answer, settings_session_dir(server->recorder->settings));
	return NULL;
}

static struct op_error *tell_settings(struct server *server, struct request *request)
{
	return daemonrc_format(server->recorder->settings, &request->answer);
}

static struct op_error *tell_state(struct server *server, struct request *request)
{
	op_buffer_append_text(&request->answer,
			      server->recorder->is_sampling ? "running" : "paused");
	return NULL;
}

static struct op_error *tell_if_directory_removed(struct server *server, struct request *request)
{
	op_buffer_append_text(&request->answer,
			      session_dir_is_gone(&server->recorder->directory) ? "yes" : "");
	return NULL;
}

static struct op_error *tell_failure(struct server *server, struct request *request)
{
	OP_AUTO(op_error_destroy)
	struct op_error *failure = committer_last_failure(server->recorder->committer);

	if (failure && server->recorder->is_in_run)
		op_buffer_append_text(&request->answer, failure->message);
	return NULL;
}

static struct op_error *tell_source(struct server *server, struct request *request)
{
	source_describe(server->recorder->source, &request->answer);
	return NULL;
}

static struct op_error *tell_events(struct server *server, struct request *request)
{
	source_describe_events(server->recorder->source, &request->answer);
	return NULL;
}

static struct op_error *start(struct server *server, struct request *request OP_UNUSED)
{
	return recorder_start(server->recorder);
}

static struct op_error *stop(struct server *server, struct request *request OP_UNUSED)
{
	return recorder_stop(server->recorder);
}

/* Each dump is a commit, which other users must not be able to flood the disk with. */
static struct op_error *dump(struct server *server, struct request *request)
{
	if (request->from_root)
		return recorder_dump(server->recorder);
	if (op_clock_ns(CLOCK_MONOTONIC) - server->last_dump_ns < OP_NS_PER_SECOND / 10)
		return op_error_create(
			OP_ERROR_BUSY,
			"other users may dump ten times a second at most; try again");

	struct op_error *error = recorder_dump(server->recorder);

	server->last_dump_ns = op_clock_ns(CLOCK_MONOTONIC);
	return error;
}

/*
 * The module does not tell when a file is unmapped, and hands over each file only once. So any
 * image that this daemon has copied may still be running, with no other way to its bytes.
 */
static int64_t first_use_to_spare(const struct recorder *recorder)
{
	if (recorder->source->kind != SOURCE_OF_MODULE)
		return INT64_MAX;
	/* File times run up to a tick behind the clock. */
	return recorder->created_ns - OP_NS_PER_SECOND;
}

static struct op_error *reset(struct server *server, struct request *request OP_UNUSED)
{
	OP_AUTO(op_error_destroy)
	struct op_error *unclosed = recorder_close_session(server->recorder);

	if (unclosed && unclosed->kind == OP_ERROR_BUSY)
		return op_steal(unclosed);
	recorder_abandon_session(server->recorder);

	struct op_error *error = session_dir_restore(&server->recorder->directory);

	if (!error)
		error = session_dir_reset(&server->recorder->directory,
					  first_use_to_spare(server->recorder));

	return op_error_first(error, recorder_reopen_session(server->recorder));
}

static struct op_error *save(struct server *server, struct request *request)
{
	bool saved = false;

	OP_TRY(session_dir_check_name(request->argument));

	struct op_error *error = recorder_close_session(server->recorder);

	if (!error)
		error = session_dir_save(&server->recorder->directory, request->argument, &saved);
	op_buffer_append_text(&request->answer, saved ? "saved" : "");
	return op_error_first(error, recorder_reopen_session(server->recorder));
}

static struct op_error *shut_down(struct server *server, struct request *request OP_UNUSED)
{
	server->ending = true;
	return recorder_finish(server->recorder);
}

static const struct command {
	const char *name;
	struct op_error *(*carry_out)(struct server *server, struct request *request);
	bool for_anyone;
} commands[] = {
	{ "session-dir", tell_session_dir, true },
	{ "settings", tell_settings, true },
	{ "state", tell_state, true },
	{ "directory-removed", tell_if_directory_removed, true },
	{ "failure", tell_failure, true },
	{ "source", tell_source, true },
	{ "events", tell_events, true },
	{ "dump", dump, true },
	{ "start", start, false },
	{ "stop", stop, false },
	{ "reset", reset, false },
	{ "save", save, false },
	{ "shutdown", shut_down, false },
};

static struct op_error *dispatch(struct server *server, char *text, struct request *request)
{
	const char *name = strsep(&text, " ");

	request->argument = text ? text : "";
	for (const struct command *each = commands; each < commands + OP_COUNT_OF(commands);
	     each++) {
		if (strcmp(each->name, name) != 0)
			continue;
		if (!each->for_anyone && !request->from_root)
			return op_error_create(OP_ERROR_PERMISSION,
					       "--%s needs root while the daemon runs; use sudo",
					       name);
		if (!each->for_anyone)
			cli_log("%s %s", name, request->argument);
		return each->carry_out(server, request);
	}
	return op_error_create(
		OP_ERROR_UNSUPPORTED,
		"the running daemon does not know '%s'; shut it down and start it again", name);
}

static void serve_client(struct server *server)
{
	OP_AUTO_BUFFER struct op_buffer text = { 0 };
	struct request request = { 0 };
	OP_AUTO_CLOSE int client =
		clients_take_request(&server->clients, &request.from_root, &text);

	if (client < 0)
		return;

	OP_AUTO(op_error_destroy) struct op_error *error = dispatch(server, text.bytes, &request);

	channel_answer(client, error, &request.answer);
	op_buffer_deinit(&request.answer);
}

static struct op_error *take_signal(struct server *server, int signals)
{
	struct signalfd_siginfo signal;

	if (read(signals, &signal, sizeof(signal)) != sizeof(signal))
		return NULL;
	cli_log("signal: %s", strsignal((int)signal.ssi_signo));
	if (signal.ssi_signo != SIGHUP) {
		server->ending = true;
		return NULL;
	}
	cli_warn_of(recorder_close_session(server->recorder));
	return recorder_reopen_session(server->recorder);
}

struct op_error *server_run(struct recorder *recorder, int listener, int signals)
{
	struct server server = { .recorder = recorder };
	struct op_error *error = clients_init(&server.clients, listener);

	while (!error && !server.ending) {
		struct pollfd others[] = { { server.clients.epoll, POLLIN, 0 },
					   { signals, POLLIN, 0 } };

		error = recorder_wait(recorder, others, OP_COUNT_OF(others));
		if (!error && others[0].revents)
			serve_client(&server);
		if (!error && others[1].revents)
			error = take_signal(&server, signals);
	}
	clients_deinit(&server.clients);
	return op_error_first(error, recorder_finish(recorder));
}
